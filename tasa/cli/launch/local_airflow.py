"""An Airflow of the home's own: SQLite, the local executor, loopback, and a login."""

from __future__ import annotations

import json
import os
import sys
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

from tasa.cli.launch.processes import LOOPBACK
from tasa.config import Settings
from tasa.core.errors import TasaError
from tasa.core.files import write_private
from tasa.store.home import Home

AIRFLOW = [sys.executable, "-m", "airflow"]
USER = "admin"


def password(home: Home) -> str:
    return home.secret("airflow-password")[:20]


def airflow_environment(settings: Settings, port: int = 8080) -> dict[str, str]:
    """The environment under which Airflow runs the DAGs on this home."""
    if find_spec("airflow") is None:
        raise TasaError("This needs Airflow. Install tasa with its `airflow` extra.")
    home = Home(settings)
    home.airflow.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_private(passwords := home.airflow / "passwords.json", json.dumps({USER: password(home)}))
    options = {
        "CORE__DAGS_FOLDER": files("tasa.dags"),
        "CORE__PLUGINS_FOLDER": files("tasa.plugins"),
        "CORE__LOAD_EXAMPLES": False,
        "CORE__DAGS_ARE_PAUSED_AT_CREATION": False,
        "CORE__PARALLELISM": 3,
        "CORE__SIMPLE_AUTH_MANAGER_USERS": f"{USER}:admin",
        "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": passwords,
        "CORE__EXECUTION_API_SERVER_URL": f"http://{LOOPBACK}:{port}/execution/",
        "API__HOST": LOOPBACK,
        "API__PORT": port,
        "API__BASE_URL": f"http://{LOOPBACK}:{port}",
        "API__WORKERS": 1,
        "API__INSTANCE_NAME": "tasa",
        "API_AUTH__JWT_SECRET": home.secret("airflow-jwt"),
        "DAG_PROCESSOR__PARSING_PROCESSES": 1,
        "DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": 300,
        "WORKERS__MIN_HEARTBEAT_INTERVAL": 1,  # or a finished task holds its slot for five seconds
    }
    # Another Airflow's settings in this shell must not reach this one, which would then migrate its database.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
    return {
        **inherited,
        **{f"AIRFLOW__{name}": str(value) for name, value in options.items()},
        **({"TASA_CONFIG": settings.file} if settings.file else {}),
        "AIRFLOW_HOME": str(home.airflow),
        "TASA_HOME": str(home.root),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")]),
    }
