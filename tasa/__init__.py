"""Time-aware user embeddings as a service."""

import logging
import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tasa.core.errors import NothingPublished, SpaceChanged, TasaError, TransientError

if TYPE_CHECKING:
    from tasa.estimator import Embedder
    from tasa.pipeline.interface import Pipeline
    from tasa.serving.client import Client

__all__ = ["Client", "Embedder", "NothingPublished", "Pipeline", "SpaceChanged", "TasaError", "TransientError"]
_MODULES = {"Client": ".serving.client", "Embedder": ".estimator", "Pipeline": ".pipeline.interface"}

# MLflow and Great Expectations report usage unless told otherwise before they are imported.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")
os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
# By default an idle OpenMP thread spins for milliseconds. On a machine that is also running anything else,
# that makes PyTorch and XGBoost tens of times slower.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")
logging.getLogger("faiss.loader").setLevel(logging.WARNING)  # it fills a task's log with what it tried to load


def __getattr__(name: str) -> Any:
    if name in _MODULES:  # imported on demand, so that parsing a DAG or printing help stays quick
        return getattr(import_module(_MODULES[name], __name__), name)
    raise AttributeError(f"module 'tasa' has no attribute {name!r}")
