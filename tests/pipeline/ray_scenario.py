"""Run by test_ray.py, inside a network namespace that has only loopback. Writes what it saw as JSON."""

import fcntl
import json
import os
import signal
import socket
import struct
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil

from tasa.cli.launch.processes import LOOPBACK, Processes
from tasa.ingest import merge
from tasa.trails import build
from tasa.trails.vocabulary import Vocabulary
from tests.logs import Site, matrix, rich_log

ADDRESS = f"{LOOPBACK}:6390"
MODEL = {"name": "tasa", "dimensions": 16, "epochs": 6, "learning_rate": 0.02, "negatives": 16, "patience": 6}


def bring_loopback_up():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    with socket.socket() as handle:
        fcntl.ioctl(handle, 0x8914, struct.pack("16sH22x", b"lo", 0x41))  # SIOCSIFFLAGS: up and running


def kill_one_worker(title, when=lambda: True):
    """Only among this process's own descendants. Says whether there was one to kill."""
    for _ in range(20_000):
        for child in psutil.Process().children(recursive=True) if when() else ():
            try:
                if title in " ".join(child.cmdline()[:1]):
                    os.kill(child.pid, signal.SIGKILL)
                    return True
            except psutil.Error:
                continue
        time.sleep(0.02)
    return False


def main(folder):
    bring_loopback_up()
    build.SHARD_EVENTS = 5_000
    local, remote = Site(folder / "local").configure(model=MODEL), Site(folder / "remote")
    merge._TASK_EVENTS = 3_000
    log = rich_log(users=900)
    first = [local.write(part) for part in log.partition_by("category")]
    again = [local.write(log[::2]), local.write(rich_log(users=900, days=61, events=2, seed=3))]
    local.copy_to(remote.folder).configure(model=MODEL, ray={"address": ADDRESS})
    counts = [local.tasa("ingest", *files, "--attributes", "all", "--json").json["stored"] for files in (first, again)]
    seen = {"local": local.tasa("train", "--json").json}
    ray = str(Path(sys.executable).with_name("ray"))
    start = [ray, "start", "--head", "--block", "--num-cpus", "2", "--port", "6390", "--node-ip-address", LOOPBACK]
    start += ["--include-dashboard", "false", "--disable-usage-stats", "--object-store-memory", str(200 << 20)]
    with Processes(folder / "logs", os.environ) as processes, ThreadPoolExecutor() as pool:
        processes.start("ray", start)
        processes.wait_until("Ray", lambda: b"runtime started" in processes.log("ray").read_bytes())
        kill = pool.submit(kill_one_worker, "_write_shard")
        stored = [
            remote.tasa("ingest", *files, "--attributes", "all", "--json").json["stored"] for files in (first, again)
        ]
        seen["ingest"] = [kill.result(), stored == counts, remote.export("events").equals(local.export("events"))]
        checkpoint = remote.home / "checkpoints" / "checkpoint.safetensors"
        kills = [
            pool.submit(kill_one_worker, "RayTrainWorker", checkpoint.exists),
            pool.submit(kill_one_worker, "_embed_shard", (remote.home / "models" / "1").exists),
        ]
        seen["remote"] = remote.tasa("train", "--json").json
        seen["killed"] = [kill.result() for kill in kills]
        seen["vocabularies"] = [Vocabulary.load(site.home / "models/1").version for site in (local, remote)]
        on_ray = remote.export().sort("user_id")
        run = remote.registry().get_model_version("tasa", "1").run_id
        seen["epochs"] = len(remote.registry().get_metric_history(run, "train_loss"))
        seen["losses"] = [
            site.registry().get_run(site.registry().get_model_version("tasa", "1").run_id).data.metrics["held_out_loss"]
            for site in (local, remote)
        ]
        remote.configure(model=MODEL).tasa("embed", "--full")
        seen["users"] = len(on_ray)
        seen["difference"] = float(np.abs(matrix(on_ray) - matrix(remote.export().sort("user_id"))).max())
        seen["default"] = [
            site.tasa("train", "--model", "tasa-plus", "--json").json["metrics"]["probe_auc"]
            for site in (local.configure(), remote.configure(ray={"address": ADDRESS}))
        ]
    (folder / "seen.json").write_text(json.dumps(seen))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
