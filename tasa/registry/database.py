"""Where MLflow keeps its records: on a server, or in a SQLite file in the home."""

from __future__ import annotations

import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

from mlflow import MlflowClient

from tasa.config import Settings
from tasa.core.files import replacing
from tasa.store.home import Home

_PATH_COLUMNS = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]


def local_uri(database: Path) -> str:
    return f"sqlite:///{quote(str(database))}"


def tracking_uri(settings: Settings) -> str:
    """The configured server, or a SQLite file in the home, which is created whole or not at all."""
    if settings.mlflow.tracking_uri:
        return settings.mlflow.tracking_uri
    home = Home(settings.home)
    database = home.mlflow / "mlflow.db"
    with home.lock("mlflow"):
        if not database.exists():
            with home.scratch() as scratch, replacing(database) as draft:
                MlflowClient(local_uri(scratch / "new.db")).search_experiments()
                with closing(sqlite3.connect(scratch / "new.db")) as new, closing(sqlite3.connect(draft)) as copy:
                    new.backup(copy)
        _follow_the_home(database, (home.mlflow / "artifacts").as_uri())
    return local_uri(database)


def _follow_the_home(database: Path, artifacts: str) -> None:
    """MLflow records absolute paths. After the home is moved or copied, it would go on using the old place."""
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        others = "SELECT DISTINCT artifact_location AS place FROM experiments WHERE place GLOB ? AND place <> ?"
        for (old,) in connection.execute(others, ("file:*/mlflow/artifacts", artifacts)).fetchall():
            for table, column in _PATH_COLUMNS:
                connection.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, artifacts))
