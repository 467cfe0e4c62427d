"""What a model is built from. These types are stored with each model, and need no torch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

MODELS = {  # each model's module and class, within the `models` package
    "tasa-plus": "plus.model:TasaPlus",
    "tasa": "tasa:Tasa",
    "ae": "baselines.ae:Ae",
    "seq2seq": "baselines.seq2seq:Seq2Seq",
    "ta-seq2seq": "baselines.seq2seq:TaSeq2Seq",
    "isa": "baselines.seq2seq:Isa",
    "cbow": "baselines.cbow:Cbow",
}
DEFAULT_MODEL = "tasa-plus"


@dataclass(frozen=True)
class Sizes:
    """The vocabulary's id ranges, each with id 0 for the unknown, and the number of attributes of each kind."""

    activities: int
    categories: int = 1
    category_columns: int = 0
    number_columns: int = 0
    words: int = 1
    text_columns: int = 0


@dataclass(frozen=True)
class Names:
    """Display strings for what `Sizes` counts. The first three lists are indexed by id, the others by column."""

    activities: list[str]
    categories: list[str]
    words: list[str]
    category_columns: list[str]
    number_columns: list[str]
    text_columns: list[str]


@dataclass(frozen=True)
class Dimension:
    """What one column of a vector means."""

    name: str  # distinct among a model's columns
    part: str
    terms: list[str]  # what weighs most in the column, heaviest first

    def negated(self) -> Dimension:
        return Dimension(f"minus ({self.name})", self.part, self.terms) if self.terms else self


@dataclass(frozen=True)
class Options:
    """The defaults are the paper's. A model overrides some of them in its `defaults`."""

    dimensions: int = 100
    max_events: int = 100
    epochs: int = 10
    batch_size: int = 64
    learning_rate: float = 0.001
    negatives: int = 512
    loss: Literal["sampled", "exact", "equation-13"] = "sampled"
    patience: int = 3
    max_steps: int = 100_000
    max_minutes: float | None = None
    seed: int = 0
