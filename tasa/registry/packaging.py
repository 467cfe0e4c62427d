"""Packing a model as an MLflow pyfunc that carries its own code, with no pickle in it."""

from __future__ import annotations

import shutil
import warnings
from importlib.metadata import version
from pathlib import Path

import mlflow.pyfunc

import tasa
import tasa.sql

MODEL_FILES = "artifacts/model"
_REQUIREMENTS = (
    "chardet duckdb deltalake filelock mlflow numpy pandas polars pyarrow pydantic-settings python-calamine pyyaml "
    "rich safetensors scipy torch xxhash"
)


def pack(model: Path, folder: Path) -> Path:
    """`model` must be a folder called `model`. Returns the pyfunc's folder."""
    sources = shutil.ignore_patterns("__pycache__", "dags", "plugins")
    code = shutil.copytree(Path(tasa.__file__).parent, folder / "code" / "tasa", ignore=sources)
    shutil.copytree(Path(tasa.sql.__file__).parent, code / "sql", ignore=sources, dirs_exist_ok=True)
    # MLflow warns that it cannot derive a signature. None is wanted: ingest's own reader judges the input.
    with warnings.catch_warnings(record=True):
        mlflow.pyfunc.save_model(
            str(folder / "pyfunc"),
            python_model=str(code / "registry" / "pyfunc.py"),
            artifacts={"model": model.as_uri()},
            code_paths=[str(code)],
            pip_requirements=[f"{name}=={version(name).split('+')[0]}" for name in _REQUIREMENTS.split()],
        )
    return folder / "pyfunc"
