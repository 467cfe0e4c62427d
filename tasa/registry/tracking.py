"""MLflow: runs, the model registry, and the `champion` alias. No user id is ever passed to it."""

from __future__ import annotations

import os
import re
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tasa.core.errors import TasaError
from tasa.registry.database import create_experiment

# MLflow's own defaults spend minutes on a server that is down, and draw bars in the logs.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "1")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")

from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from tasa.core.errors import TrackingFailed
from tasa.core.progress import log
from tasa.registry.database import tracking_uri
from tasa.registry.packaging import MODEL_FILES, pack
from tasa.store.home import Home

CHAMPION = "champion"
_PACKAGING = "packaging"  # a tag on the registered model


def metric_name(*parts: str) -> str:
    """MLflow allows few characters in a name, and 250 of them. Signs are spelled out, to keep names apart."""
    spelled = (part.replace("+", "plus").replace("<", " under ").replace(">", " over ") for part in parts)
    return "/".join(re.sub(r"[^\w-]+", "_", part).strip("_")[:150] or "_" for part in spelled)


@contextmanager
def best_effort(what: str) -> Iterator[None]:
    """For records of work that is already published, which MLflow being down must not undo or fail."""
    try:
        yield
    except TrackingFailed as error:
        log.warning("%s was not recorded. %s", what, error)


class Tracker:
    def __init__(self, home: Home) -> None:
        self.name = home.settings.mlflow.name
        self._where = urlsplit(home.settings.mlflow.tracking_uri or "").netloc.rpartition("@")[2] or str(home.mlflow)
        with self._errors():
            uri = tracking_uri(home)
            self._client = MlflowClient(uri, uri)
            with home.lock("mlflow"):
                experiment = self._client.get_experiment_by_name(self.name)
                self._experiment = experiment.experiment_id if experiment else create_experiment(self._client, home)
                self._repack_older_versions(home)

    def start(self, step: str, name: str, params: Mapping[str, Any]) -> str:
        with self._errors():
            run_id = self._client.create_run(self._experiment, tags={"step": step}, run_name=name).info.run_id
            self._client.log_batch(run_id, params=[Param(key, str(value)) for key, value in params.items()])
        return run_id

    def log(
        self, run_id: str, metrics: Mapping[str, float | Sequence[float | None] | None], files: Sequence[Path] = ()
    ) -> None:
        """A sequence is a curve, with its first point at step 1."""
        now = int(time.time() * 1000)
        points = [
            Metric(key, float(value), now, step)
            for key, values in metrics.items()
            for step, value in (enumerate(values, 1) if isinstance(values, Sequence) else [(0, values)])
            if value is not None
        ]
        with self._errors():
            self._client.log_batch(run_id, metrics=points)
            for path in files:
                self._client.log_artifact(run_id, str(path))

    def finish(self, run_id: str, status: str = "FINISHED", name: str | None = None, note: str | None = None) -> None:
        with self._errors():
            if note:
                self._client.set_tag(run_id, "mlflow.note.content", note)
            self._client.update_run(run_id, name=name)
            self._client.set_terminated(run_id, status)

    def record(
        self, step: str, name: str, params: Mapping[str, Any], metrics: Mapping[str, Any], files: Sequence[Path] = ()
    ) -> str:
        """A whole run at once."""
        run_id = self.start(step, name, params)
        self.log(run_id, metrics, files)
        self.finish(run_id)
        return run_id

    def register(self, run_id: str, model: Path, scratch: Path) -> int:
        """A run gets one version, however often it is resumed."""
        with self._errors():
            if not self._client.search_registered_models(f"name = '{self.name}'"):
                self._client.create_registered_model(
                    self.name, {_PACKAGING: "2"}, "One vector per user, from event logs."
                )
            self._upload(run_id, model, scratch)
            if versions := self._client.search_model_versions(f"run_id = '{run_id}'"):
                return int(versions[0].version)
            source = f"{self._client.get_run(run_id).info.artifact_uri}/model"
            return int(self._client.create_model_version(self.name, source, run_id).version)

    def describe(self, version: int, description: str, tags: Mapping[str, str]) -> None:
        with self._errors():
            self._client.update_model_version(self.name, str(version), description)
        self.tag(version, tags)

    def tag(self, version: int, tags: Mapping[str, str]) -> None:
        with self._errors():
            for key, value in tags.items():
                self._client.set_model_version_tag(self.name, str(version), key, value)

    def set_champion(self, version: int) -> None:
        """If that version was deleted, the alias is removed, so that it never names another."""
        with self._errors():
            if not self.was_deleted(version):
                return self._client.set_registered_model_alias(self.name, CHAMPION, str(version))
            self._client.delete_registered_model_alias(self.name, CHAMPION)
        log.warning(
            "The published version %s was deleted in MLflow, so no version has the alias until the next.", version
        )

    def was_deleted(self, version: int) -> bool:
        with self._errors():
            self._client.get_registered_model(self.name)  # a registry that lacks the whole model is a failure
            try:
                self._client.get_model_version(self.name, str(version))
            except MlflowException as error:
                if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                    raise
                return True
        return False

    def champion(self) -> int:
        with self._errors():
            return int(self._client.get_model_version_by_alias(self.name, CHAMPION).version)

    def run_of(self, version: int) -> str:
        with self._errors():
            return str(self._client.get_model_version(self.name, str(version)).run_id)

    def download(self, version: int, folder: Path) -> Path:
        with self._errors():
            return Path(self._client.download_artifacts(self.run_of(version), f"model/{MODEL_FILES}", str(folder)))

    def _upload(self, run_id: str, model: Path, scratch: Path) -> None:
        """The file that names all the others goes last, so a version that is being repacked always loads."""
        manifest = (packed := pack(model, scratch)).joinpath("MLmodel").replace(scratch / "MLmodel")
        self._client.log_artifacts(run_id, str(packed), "model")
        self._client.log_artifact(run_id, str(manifest), "model")

    def _repack_older_versions(self, home: Home) -> None:
        """Versions of 0.2.0 import modules that no longer exist. Their weights get today's entry point, once."""
        registered = self._client.search_registered_models(f"name = '{self.name}'")
        if not registered or _PACKAGING in registered[0].tags:
            return
        for version in self._client.search_model_versions(f"name = '{self.name}'"):
            try:
                with home.scratch() as scratch:
                    self._upload(str(version.run_id), self.download(int(version.version), scratch), scratch)
            except (TasaError, OSError) as error:  # if MLflow is down, the tag cannot be set either
                log.warning("Version %s could not be repacked. %s", version.version, error)
        self._client.set_registered_model_tag(self.name, _PACKAGING, "2")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (MlflowException, SQLAlchemyError, sqlite3.Error) as error:
            cause = (
                "it does not answer" if "Max retries" in str(error) else str(error).splitlines()[0][:200].rstrip(".")
            )
            raise TrackingFailed(f"MLflow at {self._where} failed: {cause}.") from None
