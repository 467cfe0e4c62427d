"""The embedding models, by name. Importing this package does not import torch."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from tasa.core.options import MODELS

if TYPE_CHECKING:
    from tasa.models.base import Model


def model_class(name: str) -> type[Model]:
    return resolve_name(f"{__name__}.{MODELS[name]}")
