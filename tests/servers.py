"""Real servers on loopback, for as long as a block lasts."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from tasa.cli.launch.processes import LOOPBACK, Processes, fetch

POSTGRES = next(iter(sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))), None) or shutil.which("initdb")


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


@contextmanager
def postgres(folder, port, password):
    """A server with the user `tasa`. Yields the address of its database `postgres`."""
    programs = Path(POSTGRES).resolve().parent
    with TemporaryDirectory() as data, Processes(folder / "logs", os.environ) as processes:
        Path(data, "password").write_text(password)
        as_owner = ["env", "--chdir", data]
        if os.geteuid() == 0:  # PostgreSQL will not run as root
            shutil.chown(data, "nobody")
            as_owner += ["setpriv", "--reuid", "nobody", "--regid", "nogroup", "--clear-groups"]
        options = "-D db -U tasa --pwfile password -A scram-sha-256 -E UTF8 --no-sync"
        processes.run("initdb", [*as_owner, str(programs / "initdb"), *options.split()])
        listen = ["-h", LOOPBACK, "-p", str(port), "-k", data]
        processes.start("postgres", [*as_owner, str(programs / "postgres"), "-D", "db", *listen])
        ready = [programs / "pg_isready", "-q", *listen[:4]]
        processes.wait_until("PostgreSQL", lambda: subprocess.run(ready).returncode == 0)
        yield f"postgresql://tasa:{password}@{LOOPBACK}:{port}/postgres"
