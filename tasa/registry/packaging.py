"""Packing a model as an MLflow pyfunc that carries its own code, with no pickle in it.

The code is a copy of tasa's lower layers under a package name of its own. So it never meets an installed tasa, or the
copy in a version from another release.
"""

from __future__ import annotations

import hashlib
import re
import warnings
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

import mlflow.pyfunc
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, DataType, Schema
from mlflow.types.schema import AnyType, Array

from tasa.core.schema import EVENTS, public_names
from tasa.trails.vocabulary import Vocabulary

MODEL_FILES = "artifacts/model"
_BUNDLED = ("core", "models", "store", "ingest", "trails", "embedding", "sql")
_REQUIREMENTS = (
    "chardet duckdb deltalake filelock mlflow numpy pandas polars pyarrow pydantic-settings python-calamine pyyaml "
    "psutil rich safetensors scipy torch xxhash"
)
_ENTRY_POINT = """\
import sys

from mlflow.models import set_model
from mlflow.pyfunc import PythonModel


class EmbedEvents(PythonModel):
    def load_context(self, context):
        sys.path.append(context.artifacts["bundle"])
        from {package}.registry.pyfunc import load

        self.embed = load(context.artifacts["model"])

    def predict(self, context, model_input, params=None):
        return self.embed(model_input)


set_model(EmbedEvents())
"""


def pack(model: Path, folder: Path) -> Path:
    """`model` must be a folder called `model`. Returns the pyfunc's folder."""
    package = _bundle(folder / "bundle")
    (entry := folder / "tasa_model.py").write_text(_ENTRY_POINT.format(package=package), "utf-8")
    with warnings.catch_warnings(record=True):
        mlflow.pyfunc.save_model(
            str(folder / "pyfunc"),
            python_model=str(entry),
            artifacts={"model": model.as_uri(), "bundle": (folder / "bundle").as_uri()},
            signature=_signature(Vocabulary.load(model)),
            pip_requirements=[f"{name}=={version(name).split('+')[0]}" for name in _REQUIREMENTS.split()],
        )
    return folder / "pyfunc"


def _bundle(folder: Path) -> str:
    """Write the code, and return the name of its package."""
    root = Path(str(files("tasa")))
    paths = {name: root / name for name in ("__init__.py", "config.py", "registry/__init__.py", "registry/pyfunc.py")}
    for layer in _BUNDLED:
        top = Path(str(files(f"tasa.{layer}")))
        paths |= {f"{layer}/{p.relative_to(top)}": p for p in top.rglob("*") if p.suffix in (".py", ".sql")}
    texts = {name: path.read_text("utf-8") for name, path in sorted(paths.items())}
    package = f"tasa_{hashlib.sha256(repr(texts).encode()).hexdigest()[:12]}"
    for name, text in texts.items():
        (target := folder / package / name).parent.mkdir(parents=True, exist_ok=True)
        target.write_text(re.sub(r"(?m)^( *from )tasa\b", rf"\1{package}", text), "utf-8")
    return package


def _signature(vocabulary: Vocabulary) -> ModelSignature:
    """The inputs take any type, since they are read as ingest reads a file: an id may be a number, and a time text."""
    names = public_names([*EVENTS.names, *vocabulary.attributes])
    columns = dict.fromkeys([*names.values(), *names, "as_of"])
    inputs = [ColSpec(AnyType(), name, required=name in ("timestamp", "activity")) for name in columns]
    outputs = [
        ColSpec(DataType.string, "user_id"),
        ColSpec(Array(DataType.float), "embedding"),
        ColSpec(DataType.string, "status"),
        ColSpec(DataType.datetime, "last_event_at"),
    ]
    return ModelSignature(Schema(list(inputs)), Schema(list(outputs)))
