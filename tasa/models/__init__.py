"""The embedding models, by name. Importing this package does not import torch."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tasa.models.base import Model

MODELS = {
    "tasa-plus": "tasa.models.plus.model:TasaPlus",
    "tasa": "tasa.models.tasa:Tasa",
}
DEFAULT_MODEL = "tasa-plus"


def model_class(name: str) -> type[Model]:
    return resolve_name(MODELS[name])
