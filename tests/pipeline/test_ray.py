"""A real two-worker Ray cluster.

Ray asks cloud metadata addresses who it runs on, and one training port listens on every interface. So the cluster
gets a home folder that answers the question, and a network namespace that has only loopback.
"""

import json
import os
import secrets
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

ISOLATED = ["unshare", "--map-root-user", "--net"]


def test_ingest_training_and_embedding_on_ray_with_workers_killed(tmp_path):
    if sys.platform != "linux" or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("needs a network namespace")
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    with TemporaryDirectory() as short:  # a socket's path may be only 107 bytes long
        environment = os.environ | {
            "HOME": str(tmp_path),
            "RAY_TMPDIR": short,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "GLOO_SOCKET_IFNAME": "lo",
            "PYTHONUNBUFFERED": "1",
        }
        command = [*ISOLATED, sys.executable, "-m", "tests.pipeline.ray_scenario", tmp_path]
        done = subprocess.run(command, env=environment, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    seen = json.loads((tmp_path / "seen.json").read_text())
    assert seen["ingest"] == [True, True, True]
    assert seen["vocabularies"][0] == seen["vocabularies"][1]
    assert seen["killed"] == [True, True]
    assert (seen["users"], seen["epochs"]) == (900, 6)
    assert seen["difference"] < 1e-5
    assert seen["losses"][1] < 1.05 * seen["losses"][0]  # another order of batches alone moves it by a few percent
    assert seen["remote"]["metrics"]["probe_auc"] == pytest.approx(seen["local"]["metrics"]["probe_auc"], abs=0.02)
    assert seen["default"][1] == pytest.approx(seen["default"][0], abs=0.02)


def test_the_setting_names_a_running_cluster(running):
    assert "ray.address" in running.configure(ray={"address": "local"}).fails("embed")
