"""The folder that holds all state: its layout, its format version, its locks and its copies of the models."""

from __future__ import annotations

import secrets
import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from tasa.config import Settings
from tasa.core import resources
from tasa.core.errors import TasaError
from tasa.core.files import flush, locate, read_json, write_json, write_private
from tasa.core.progress import log

FORMAT = 2


class Home:
    """A step opens the home once and passes it down, with the settings that it was found by."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        resources.use(**settings.resources.model_dump())
        self.root = Path(settings.home).absolute()
        self.models = self.root / "models"
        self.sources = self.root / "sources"
        self.forgotten = self.root / "forgotten.json"
        self.data_docs = self.root / "checks" / "data_docs" / "index.html"
        self.checkpoints = self.root / "checkpoints"
        self.reports = self.root / "reports"
        self.evaluations = self.reports / "evaluations"
        self.last_evaluation = self.reports / "evaluation.json"
        self.evaluation_failure = self.reports / "evaluation-failure.json"
        self.served_scores = self.reports / "served.json"
        self.last_training = self.reports / "training.json"
        self.last_ingest = self.reports / "ingest.json"
        self.mlflow = self.root / "mlflow"
        self.airflow = self.root / "airflow"
        self._format = self.root / "format.json"
        self._scratch = self.root / "scratch"
        marker = read_json(self._format, {"format": FORMAT})
        if (found := marker["format"]) > FORMAT:
            raise TasaError(
                f"{self.root} was written in format {found} by a newer tasa; this one reads up to {FORMAT}. "
                "Upgrade tasa."
            )
        self._tables: str | None = marker.get("tables")

    @property
    def events(self) -> Path:
        return locate(self._tables or str(self.root)) / "events"

    @property
    def embeddings(self) -> Path:
        return self.events.with_name("embeddings")

    def place_tables(self) -> None:
        """The first ingest settles where the tables are. The home remembers it, so readers need no setting."""
        location, self._tables = self.settings.tables, read_json(self._format, {}).get("tables")
        if location in (None, self._tables):
            return
        if any(self.events.glob("_delta_log/*.json")):
            raise TasaError(f"The tables of this home are in {self.events.parent}, so `tables` cannot be {location}.")
        if any(locate(str(location)).glob("events/_delta_log/*.json")):
            raise TasaError(f"{location} already holds the tables of another home. Set `tables` to a place of its own.")
        write_json(self._format, {"format": FORMAT, "tables": location})
        self._tables = location

    @contextmanager
    def lock(self, name: str = "write") -> Iterator[None]:
        """The operating system releases the lock of a process that dies. Readers take none."""
        lock = FileLock(self.root / "locks" / name)
        try:
            lock.acquire(timeout=2)
        except Timeout:
            log.info("Waiting for another tasa run to finish (%s lock)", name)
            lock.acquire()
        try:
            # Format 2 only adds columns and fields, so a home of format 1 is migrated by saying so before a write.
            marker = read_json(self._format, {})
            if not marker or (name == "write" and marker["format"] < FORMAT):
                write_json(self._format, {**marker, "format": FORMAT})
            yield
        finally:
            lock.release()

    def secret(self, name: str) -> str:
        """A random key that is made once, and that only the home's owner can read."""
        path = self.root / "secrets" / name
        if not path.exists():
            with self.lock("secrets"):
                if not path.exists():
                    write_private(path, secrets.token_hex(32))
        return path.read_text("utf-8").strip()

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder that lasts as long as the block. What killed runs left behind is cleared first."""
        folder = self._scratch / uuid.uuid4().hex
        in_use = FileLock(folder / "in-use")
        with self.lock("scratch"):
            for other in self._scratch.glob("*"):
                with suppress(Timeout), FileLock(other / "in-use", timeout=0):
                    shutil.rmtree(other, ignore_errors=True)
            in_use.acquire()
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            in_use.release()


def model_folder(home: Home, version: int) -> Path:
    return home.models / str(version)


def keep_model(home: Home, version: int, source: Path) -> None:
    draft = shutil.copytree(source, home.models / f".{uuid.uuid4().hex}")
    for path in draft.iterdir():
        flush(path)
    shutil.rmtree(model_folder(home, version), ignore_errors=True)
    draft.rename(model_folder(home, version))


def drop_models(home: Home, before: int, keep: Collection[int]) -> None:
    """Drop the copies of the versions before this one, except those in `keep`. The registry still has them."""
    for folder in home.models.glob("[0-9]*"):
        if int(folder.name) < before and int(folder.name) not in keep:
            shutil.rmtree(folder)
