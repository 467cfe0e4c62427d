"""What a model is built from. These types are stored with each model, and need no torch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Sizes:
    """The vocabulary's id ranges. Both counts include id 0, the unknown."""

    activities: int
    categories: int = 1
    category_columns: int = 0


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
