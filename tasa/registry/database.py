"""Where MLflow keeps its records: on a server, or in a SQLite file in the home."""

from __future__ import annotations

import logging
import os
import shutil
import sqlite3
import subprocess
import sys
import zlib
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

from mlflow import MlflowClient
from mlflow.entities import Experiment, Param, ViewType
from mlflow.exceptions import MlflowException
from mlflow.version import VERSION

from tasa.core.errors import TasaError
from tasa.core.files import replacing
from tasa.core.progress import log
from tasa.store.home import Home

_THIS_MLFLOW = zlib.crc32(VERSION.encode()) >> 1  # as SQLite's header can hold it


def tracking_uri(home: Home) -> str:
    """The configured server, or a SQLite file in the home, which is created whole or not at all."""
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    if home.settings.mlflow.tracking_uri:
        return home.settings.mlflow.tracking_uri
    database, artifacts = home.mlflow / "mlflow.db", home.mlflow / "artifacts"
    with home.lock("mlflow"):
        if not database.exists():
            with home.scratch() as scratch, replacing(database) as draft:
                _client(scratch / "new.db").search_experiments()
                _stamp(scratch / "new.db")
                _copy(scratch / "new.db", draft)
        _migrate(home, database)
        experiment = _client(database).get_experiment_by_name(home.settings.mlflow.name)
        place = experiment.artifact_location if experiment else ""
        if (
            experiment
            and place.startswith("file:")
            and place.endswith("/mlflow/artifacts")
            and place != artifacts.as_uri()
        ):
            with home.scratch() as scratch:
                _copy(database, draft := scratch / "moved.db")
                outdated = _follow_the_home(_client(draft), home, experiment)
                _copy(draft, database)
            for run_id in outdated:
                shutil.rmtree(artifacts / run_id, ignore_errors=True)
    return _uri(database)


def _migrate(home: Home, database: Path) -> None:
    """Another MLflow may have written the database. A copy is migrated, and takes its place only if that succeeds.

    Left alone, MLflow refuses some older databases, and changes others in place.
    """
    with closing(sqlite3.connect(database, timeout=60)) as connection:
        if connection.execute("PRAGMA user_version").fetchone()[0] == _THIS_MLFLOW:
            return
    with home.scratch() as scratch:
        _copy(database, draft := scratch / "migrated.db")
        try:
            _client(draft)
        except MlflowException:
            command = [sys.executable, "-m", "mlflow", "db", "upgrade", _uri(draft)]
            if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
                raise TasaError(
                    f"{database} could not be migrated, and is unchanged. Did a newer MLflow write it? "
                    + done.stderr.strip().splitlines()[-1]
                ) from None
        _stamp(draft)
        _copy(database, backup := database.with_suffix(".backup.db"))
        _copy(draft, database)
    log.info("MLflow's database is ready for MLflow %s. The old one is kept as %s", VERSION, backup)


def _stamp(database: Path) -> None:
    with closing(sqlite3.connect(database, timeout=60)) as connection:
        connection.execute(f"PRAGMA user_version = {_THIS_MLFLOW}")


def create_experiment(client: MlflowClient, home: Home) -> str:
    artifacts = None if client.tracking_uri.startswith("http") else (home.mlflow / "artifacts").as_uri()
    tags = {"mlflow.experimentKind": "custom_model_development"}
    return client.create_experiment(home.settings.mlflow.name, artifacts, tags)


def _follow_the_home(client: MlflowClient, home: Home, old: Experiment) -> list[str]:
    """Record every run and version again, at the home's new place. Returns the ids that the runs had.

    MLflow stores absolute paths and has no call to change them. After a home is moved or copied, it would go on using
    the old place.
    """
    client.rename_experiment(old.experiment_id, f"{old.name} (before move {old.experiment_id})")
    experiment, new_ids, page = create_experiment(client, home), {}, None
    while True:
        runs = client.search_runs([old.experiment_id], run_view_type=ViewType.ALL, page_token=page)
        for run in runs:
            info, data = run.info, run.data
            new_ids[info.run_id] = new = client.create_run(experiment, info.start_time, data.tags).info.run_id
            metrics = [point for key in data.metrics for point in client.get_metric_history(info.run_id, key)]
            client.log_batch(new, metrics, [Param(key, value) for key, value in data.params.items()])
            client.set_terminated(new, info.status if info.end_time else "KILLED", info.end_time)
            if info.lifecycle_stage == "deleted":
                client.delete_run(new)
            if (files := home.mlflow / "artifacts" / info.run_id).exists():
                shutil.copytree(files, files.with_name(new), copy_function=_link)
        if not (page := runs.token):
            break
    client.delete_experiment(old.experiment_id)
    _register_again(client, old.name, new_ids)
    return list(new_ids)


def _register_again(client: MlflowClient, name: str, new_ids: dict[str, str]) -> None:
    """Each version keeps its number: a deleted one is created and deleted again."""
    if not client.search_registered_models(f"name = '{name}'"):
        return
    model = client.get_registered_model(name)
    versions = {int(version.version): version for version in client.search_model_versions(f"name = '{name}'")}
    following = int(client.create_model_version(name, "none").version)
    client.delete_registered_model(name)
    client.create_registered_model(name, model.tags, model.description)
    for number in range(1, following):
        if (version := versions.get(number)) is None:
            client.delete_model_version(name, client.create_model_version(name, "none").version)
            continue
        run_id = new_ids.get(str(version.run_id))
        source = f"{client.get_run(run_id).info.artifact_uri}/model" if run_id else str(version.source)
        client.create_model_version(
            name, source, run_id or version.run_id, version.tags, description=version.description
        )
    for alias, number in model.aliases.items():
        client.set_registered_model_alias(name, alias, str(number))


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def _copy(source: Path, target: Path) -> None:
    """In one transaction of the target, which may be in use."""
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target, timeout=60)) as new:
        old.backup(new)


def _uri(database: Path) -> str:
    return f"sqlite:///{quote(str(database))}"


def _client(database: Path) -> MlflowClient:
    return MlflowClient(_uri(database), _uri(database))
