"""Child processes that log to files, and that all end when the block that started them does."""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import psutil

from tasa.core.errors import TasaError

LOOPBACK = "127.0.0.1"
_START_SECONDS = 180
_STOP_SECONDS = 20


def require_free_port(host: str, port: int, option: str) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise TasaError(f"Cannot listen on {host}:{port} ({error.strerror}). Choose another with {option}.") from None


def interrupt_on_termination() -> None:
    """Treat `kill` and a closed terminal as Ctrl-C, so that the children are ended too."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


def fetch(port: int, path: str) -> bytes | None:
    """The body of a good answer from a server on this machine, or None."""
    connection = HTTPConnection(LOOPBACK, port, timeout=5)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.read() if response.status == 200 else None
    except (OSError, HTTPException):
        return None
    finally:
        connection.close()


class Processes:
    def __init__(self, logs: Path, environment: Mapping[str, str]) -> None:
        self._logs = logs
        self._environment = environment
        self._children: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Processes:
        self._logs.mkdir(parents=True, exist_ok=True)
        return self

    def __exit__(self, *error: object) -> None:
        """The children get time to shut down. Airflow's tasks leave their groups and ignore SIGTERM, so get none."""
        groups = {child.pid for child in self._children.values()}
        started = self._alive([])
        try:
            for process in started:
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(process.pid, signal.SIGTERM if os.getpgid(process.pid) in groups else signal.SIGKILL)
            deadline = time.monotonic() + _STOP_SECONDS
            for child in self._children.values():
                with suppress(subprocess.TimeoutExpired):
                    child.wait(max(0, deadline - time.monotonic()))
        finally:
            deadline = time.monotonic() + _STOP_SECONDS
            while started := self._alive(started):
                if time.monotonic() > deadline:
                    raise TasaError(f"These processes did not stop: {', '.join(str(p.pid) for p in started)}")
                for process in started:
                    with suppress(psutil.Error):
                        process.kill()
                time.sleep(0.05)

    def start(self, name: str, command: Sequence[str]) -> None:
        """Each leads a session of its own, so that its workers can be ended with it."""
        with self.log(name).open("ab") as log:
            self._children[name] = subprocess.Popen(
                command, env=self._environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )

    def run(self, name: str, command: Sequence[str]) -> None:
        self.start(name, command)
        if self._children[name].wait():
            raise TasaError(f"{name} failed. Its log is {self.log(name)}")
        del self._children[name]

    def wait_until(self, what: str, ready: Callable[[], object]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not ready():
            self.require_alive()
            if time.monotonic() > deadline:
                raise TasaError(f"{what} did not start in {_START_SECONDS} seconds. The logs are in {self._logs}")
            time.sleep(0.3)

    def require_alive(self) -> None:
        for name, child in self._children.items():
            if child.poll() is not None:
                raise TasaError(f"{name} stopped by itself. Its log is {self.log(name)}")

    def log(self, name: str) -> Path:
        return self._logs / f"{name}.log"

    def _alive(self, known: list[psutil.Process]) -> list[psutil.Process]:
        """Of `known`, the members of the children's sessions (orphans too) and their descendants, those that run."""
        sessions, found = {child.pid for child in self._children.values()}, set()
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                if process in known or (process.pid and os.getsid(process.pid) in sessions):
                    found |= {p for p in (process, *process.children(True)) if _runs(p)}
        return list(found)


def _runs(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
