"""docker-compose.yaml's own commands, settings and health checks, run as local processes on a real PostgreSQL."""

import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
import psycopg
import pytest
import yaml

from tasa.cli.launch.processes import Processes
from tests.deployment.airflow_api import AirflowApi
from tests.logs import QUICK, events_of
from tests.servers import POSTGRES, free_ports, postgres

ROOT = Path(__file__).parents[2]
TEXT = (ROOT / "docker-compose.yaml").read_text()


@pytest.fixture
def secrets(tmp_path):
    subprocess.run(["make", "--file", ROOT / "Makefile", ".env", f"PYTHON={sys.executable}"], cwd=tmp_path, check=True)
    assert (tmp_path / ".env").stat().st_mode & 0o077 == 0
    return dict(line.split("=") for line in (tmp_path / ".env").read_text().split())


def test_it_is_private_by_default(secrets):
    assert set(re.findall(r"\$\{(\w+)(?=:\?)", TEXT)) == set(re.findall(r"\$\{(\w+)", TEXT)) == set(secrets)
    for name, service in yaml.safe_load(TEXT)["services"].items():
        assert re.search(r":\d+\.\d+", service["image"])
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        assert "healthcheck" in service or name == "airflow-init"
    assert [name for name, one in yaml.safe_load(TEXT)["services"].items() if "build" in one] == ["airflow-init"]
    assert re.search(r"^USER [1-9]", (ROOT / "Dockerfile").read_text(), re.MULTILINE)


def on_this_machine(folder, secrets, ports):
    """The file, with its hosts, ports and volumes moved to loopback and into `folder`."""
    text = re.sub(
        r"\b(?:postgres|mlflow|airflow-api-server):(?=\d{4})|0\.0\.0\.0",
        lambda m: "127.0.0.1" + ":" * (":" in m[0]),
        TEXT,
    )
    text = re.sub(r"\b(5432|8080|5000|8000)\b", lambda found: str(ports[found[0]]), text)
    text = text.replace("/data", f"{folder}/data").replace("/var/lib/tasa", str(folder)).replace("/opt/tasa", str(ROOT))
    text = (
        text.replace("$$", "$")
        .replace("admin:admin", "admin:admin,guest:viewer")
        .replace("'{\"admin", '\'{"guest": "guest", "admin')
    )
    return yaml.safe_load(re.sub(r"\$\{(\w+):\?[^}]*}", lambda found: secrets[found[1]], text))


@pytest.mark.skipif(not POSTGRES, reason="needs PostgreSQL")
def test_the_scheduler_runs_the_weekly_evaluation_and_daily_dags(tmp_path, secrets, log):
    ports = dict(zip(("5432", "8080", "5000", "8000"), free_ports(4), strict=True))
    compose = on_this_machine(tmp_path, secrets, ports)
    for name in ("data/feed", "home", "airflow", "mlflow"):
        (tmp_path / name).mkdir(parents=True)
    settings = {
        "sources": {"shop": {"paths": "feed"}},
        "schedules": {"daily": "* * * * *"},
        "evaluation": {"tasks": {"t": {"category": "shelf-0", "days": 9}}},
    }
    (tmp_path / "data/tasa.yaml").write_text(yaml.safe_dump(QUICK | settings))
    log.write_csv(tmp_path / "data/feed/history.csv")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"

    def command(name, words):
        service = compose["services"][name]
        variables = [f"{key}={value}" for key, value in service["environment"].items()]
        variables += ["AIRFLOW__CORE__AUTH_MANAGER=tests.deployment.restricted.Restricted", f"PYTHONPATH={ROOT}"]
        return ["env", "--chdir", service.get("working_dir", str(tmp_path)), *variables, *words]

    with (
        postgres(tmp_path, ports["5432"], secrets["POSTGRES_PASSWORD"]) as url,
        Processes(tmp_path / "logs", os.environ | {"PATH": path}) as processes,
    ):
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("CREATE DATABASE airflow")
            connection.execute(compose["configs"]["databases"]["content"])

        processes.run("airflow-init", command("airflow-init", compose["services"]["airflow-init"]["command"]))
        for group in (["mlflow", "airflow-api-server", "embeddings", "airflow-dag-processor"], ["airflow-scheduler"]):
            for name in group:
                processes.start(name, command(name, compose["services"][name]["command"]))
            for name in group:
                check = command(name, [f"PATH={path}", *compose["services"][name]["healthcheck"]["test"][1:]])
                processes.wait_until(
                    name, lambda check=check: subprocess.run(check, capture_output=True).returncode == 0
                )
            if "mlflow" in group:
                (airflow := AirflowApi(ports["8080"], secrets["AIRFLOW_PASSWORD"])).wait_for_dags()
                airflow.pause("tasa_daily_embed")

        airflow.trigger("tasa_weekly_retrain")
        assert airflow.outcome("tasa_weekly_retrain")["state"] == "success"
        events_of(("new", 61, "item-0-0")).write_csv(tmp_path / "data/feed/today.csv")
        airflow.pause("tasa_daily_embed", False)
        assert airflow.outcome("tasa_daily_embed", scheduled=True)["state"] == "success"
        airflow.pause("tasa_daily_embed")
        evaluation = airflow.outcome("tasa_evaluate")
        assert (evaluation["run_type"], evaluation["state"]) == ("asset_triggered", "success")

        with httpx.Client(trust_env=False) as http:
            champion = (
                f"http://127.0.0.1:{ports['5000']}/api/2.0/mlflow/registered-models/alias?name=tasa&alias=champion"
            )
            assert http.get(champion).status_code == 401
            assert (
                http.get(champion, auth=("admin", secrets["MLFLOW_PASSWORD"])).json()["model_version"]["version"] == "1"
            )
            found = http.get(
                f"http://127.0.0.1:{ports['8000']}/v1/embeddings/new", headers={"X-API-Key": secrets["TASA_API_KEY"]}
            )
            assert found.json()["rows"][0]["status"] == "ok"
        assert "Version 1" in airflow.http.get("/tasa/").text

        guest = AirflowApi(ports["8080"], "guest", "guest").http
        assert guest.get("/api/v2/dags/tasa_evaluate").status_code == 200
        assert {guest.get(page).status_code for page in ("/tasa/", "/tasa/data-docs/index.html")} == {403}
        locked_out = command(
            "embeddings", ["MLFLOW_TRACKING_PASSWORD=not-the-password", f"PATH={path}", "tasa", "train"]
        )
        refused = subprocess.run(locked_out, capture_output=True, text=True)
        assert (refused.returncode, "MLflow at 127.0.0.1" in refused.stderr) == (1, True)
        assert "not-the-password" not in refused.stderr
