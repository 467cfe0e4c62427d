"""The home's own copy of each model version, so that embedding and reading never depend on MLflow being up."""

from __future__ import annotations

import shutil
import uuid
from collections.abc import Collection
from pathlib import Path

from tasa.store.files import flush
from tasa.store.home import Home


def model_folder(home: Home, version: int) -> Path:
    return home.models / str(version)


def keep_model(home: Home, version: int, source: Path) -> None:
    draft = shutil.copytree(source, home.models / f".{uuid.uuid4().hex}")
    for path in draft.iterdir():
        flush(path)
    shutil.rmtree(model_folder(home, version), ignore_errors=True)
    draft.rename(model_folder(home, version))


def drop_models(home: Home, keep: Collection[int]) -> None:
    """Drop the copies that are older than all of `keep`. The registry still has them."""
    for folder in home.models.glob("[0-9]*"):
        if int(folder.name) < min(keep):
            shutil.rmtree(folder)
