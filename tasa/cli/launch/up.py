"""Airflow, MLflow and the embedding service together, on loopback."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from tasa.cli.launch.local_airflow import AIRFLOW, USER, airflow_environment, password
from tasa.cli.launch.processes import LOOPBACK, Processes, fetch, interrupt_on_termination, require_free_port
from tasa.config import Settings
from tasa.store.home import Home


@dataclass(frozen=True)
class Ports:
    airflow: int
    mlflow: int
    service: int


def run_stack(settings: Settings, ports: Ports, say: Callable[[str], None]) -> None:
    from tasa.registry.database import tracking_uri

    home = Home(settings)
    store = tracking_uri(home)
    own_mlflow = not store.startswith("http")
    mlflow_url = f"http://{LOOPBACK}:{ports.mlflow}" if own_mlflow else store
    require_free_port(LOOPBACK, ports.airflow, "--airflow-port")
    require_free_port(LOOPBACK, ports.service, "--port")
    if own_mlflow:
        require_free_port(LOOPBACK, ports.mlflow, "--mlflow-port")
    environment = airflow_environment(settings, ports.airflow)
    environment |= {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_ENABLE_AI_GATEWAY": "false"}
    environment["TASA_MLFLOW__UI_URL"] = mlflow_url
    interrupt_on_termination()

    say("Starting Airflow, MLflow and the embedding service…")
    with suppress(KeyboardInterrupt), Processes(home.root / "logs", environment) as processes:
        processes.run("airflow-migrate", [*AIRFLOW, "db", "migrate"])
        processes.start("airflow-api-server", [*AIRFLOW, "api-server"])
        processes.start("airflow-dag-processor", [*AIRFLOW, "dag-processor"])
        listen = ["--host", LOOPBACK, "--port"]
        processes.start("service", [sys.executable, "-m", "tasa", "serve", *listen, str(ports.service)])
        if own_mlflow:
            storage = ["--backend-store-uri", store, "--artifacts-destination", str(home.mlflow / "artifacts")]
            mlflow = [sys.executable, "-m", "mlflow", "server", "--workers", "1"]
            processes.start("mlflow", [*mlflow, *storage, *listen, str(ports.mlflow)])
        processes.wait_until("Airflow", lambda: fetch(ports.airflow, "/api/v2/monitor/health"))
        # The log server would listen on all interfaces; on one machine, the UI reads the log files itself.
        processes.start("airflow-scheduler", [*AIRFLOW, "scheduler", "--skip-serve-logs"])
        processes.wait_until("Airflow's scheduler", lambda: _is_scheduling(ports.airflow))
        processes.wait_until("The embedding service", lambda: fetch(ports.service, "/health"))
        processes.wait_until("MLflow", lambda: not own_mlflow or fetch(ports.mlflow, "/health"))
        key = "`service.api_key`" if settings.service.api_key else home.root / "secrets" / "api-key"
        say(f"Airflow     http://{LOOPBACK}:{ports.airflow}  user {USER}, password {password(home)}")
        say(f"MLflow      {mlflow_url}/#/experiments?workflowType=machine_learning")
        say(f"Embeddings  http://{LOOPBACK}:{ports.service}/docs  API key in {key}")
        say("Press Ctrl-C to stop.")
        try:
            while True:
                processes.require_alive()
                time.sleep(1)
        finally:
            say("Stopping…")
    say("Stopped.")


def _is_scheduling(port: int) -> bool:
    health = json.loads(fetch(port, "/api/v2/monitor/health") or "{}")
    return all((health.get(part) or {}).get("status") == "healthy" for part in ("scheduler", "dag_processor"))
