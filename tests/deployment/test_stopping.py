"""Nothing that tasa started outlives it."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tasa.cli.launch.local_airflow import password
from tasa.cli.launch.processes import Processes
from tasa.store.home import Home
from tests.deployment.airflow_api import AirflowApi, eventually
from tests.servers import free_ports

PARENT = """
import os, signal, time
if not os.fork():
    {leave}
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    print(os.getpid(), flush=True)
    time.sleep(60)
time.sleep({seconds})
"""


def survivors(processes):
    """Ends them too, so that a failed test leaves nothing behind."""
    alive = [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]
    for process in alive:
        process.kill()
    return alive


@pytest.mark.parametrize(("leave", "seconds"), [("os.setpgid(0, 0)", 60), ("os.setpgid(0, 0)", 0), ("os.setsid()", 60)])
def test_a_grandchild_that_left_its_group_is_ended(tmp_path, leave, seconds):
    with Processes(tmp_path, os.environ) as processes:
        processes.start("parent", [sys.executable, "-c", PARENT.format(leave=leave, seconds=seconds)])
        while not (pid := processes.log("parent").read_text()):
            time.sleep(0.05)
        grandchild = psutil.Process(int(pid))
    assert survivors([grandchild]) == []


def test_ctrl_c_ends_a_running_task(running):
    home, ports = Home(running.settings), free_ports(3)
    options = [f"--{name}={port}" for name, port in zip(("airflow-port", "mlflow-port", "port"), ports, strict=True)]
    command = [sys.executable, "-m", "tasa", "up", "--home", running.home, *options]
    with home.lock("train"), subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as up:
        try:
            assert "Press Ctrl-C to stop.\n" in up.stdout
            api = AirflowApi(ports[0], password(home))
            api.wait_for_dags()
            api.trigger("tasa_weekly_retrain")
            logs = "logs/*/*/task_id=train/*"
            eventually(lambda: any("Waiting for another" in log.read_text() for log in home.airflow.glob(logs)), 180)
            children = psutil.Process(up.pid).children(recursive=True)
        finally:
            up.send_signal(signal.SIGINT)
        assert (up.wait(60), up.stdout.read()) == (0, "Stopping…\nStopped.\n")
        assert survivors(children) == []
