"""Real servers on loopback, for as long as a block lasts."""

import socket
import sys
from contextlib import contextmanager

import httpx

from tasa.cli.launch.processes import LOOPBACK, Processes, fetch


def free_ports(count):
    sockets = [socket.create_server((LOOPBACK, 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in sockets]
    for listener in sockets:
        listener.close()
    return ports


@contextmanager
def service(site, environment):
    (port,) = free_ports(1)
    with Processes(site.folder / "logs", environment) as processes:
        processes.start(
            "service", [sys.executable, "-m", "tasa", "serve", "--home", str(site.home), "--port", str(port)]
        )
        processes.wait_until("The service", lambda: fetch(port, "/health"))
        key = (site.home / "secrets" / "api-key").read_text()
        headers = {"Authorization": f"Bearer {key}"}
        with httpx.Client(base_url=f"http://{LOOPBACK}:{port}", headers=headers, timeout=60, trust_env=False) as http:
            yield http
