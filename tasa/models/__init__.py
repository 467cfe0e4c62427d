"""The embedding models, by name. Importing this package does not import torch."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tasa.models.base import Model

MODELS = {
    "tasa-plus": "tasa.models.plus.model:TasaPlus",
    "tasa": "tasa.models.tasa:Tasa",
    "ae": "tasa.models.ae:Ae",
    "seq2seq": "tasa.models.seq2seq:Seq2Seq",
    "ta-seq2seq": "tasa.models.ta_seq2seq:TaSeq2Seq",
    "isa": "tasa.models.isa:Isa",
    "cbow": "tasa.models.cbow:Cbow",
}
DEFAULT_MODEL = "tasa-plus"


def model_class(name: str) -> type[Model]:
    return resolve_name(MODELS[name])
