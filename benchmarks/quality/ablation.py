"""`tasa-plus` with one part taken out at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import polars as pl

from benchmarks.quality import generated
from benchmarks.quality.logs import Trained
from benchmarks.quality.methods import Method, in_process
from benchmarks.quality.results import markdown
from tasa.models.plus import axes, blocks, order
from tasa.models.plus.fitted import Scaler
from tasa.models.plus.levels import Levels
from tasa.models.plus.model import TasaPlus
from tasa.models.plus.taste import Recency, Taste
from tasa.models.plus.temporal import TemporalScore

_GENERATED_USERS = 1500
_GENERATED_SHAPES = ((24, 24), (200, 24), (24, 200))  # activities, and events to a user
_OF_ORDER = ("whole model", "no recency", "no transitions")

Variant = Callable[[], AbstractContextManager[Any]]


def changed(*changes: tuple[object, str, object]) -> Variant:
    """The model with each (owner, attribute, value) in place."""

    @contextmanager
    def variant() -> Iterator[None]:
        with ExitStack() as stack:
            for change in changes:
                stack.enter_context(patch.object(*change))
            yield

    return variant


VARIANTS: dict[str, Variant] = {
    "whole model": nullcontext,
    "no taste": changed((Taste, "blocks", lambda *_: [])),
    "no levels": changed((Levels, "blocks", lambda *_: [])),
    "no recency": changed((Recency, "blocks", lambda *_: [])),
    "no transitions": changed((Taste, "_choose_pairs", lambda *_: None)),
    "no forecasts": changed((TasaPlus, "forecast_share", 0.0)),
    "no temporal score": changed((TemporalScore, "fit", lambda self, *_: self.influence.fill(0))),
    "no weight for rarity": changed((Taste, "rarity", lambda self, users, everyone: np.ones(len(users)))),
    "no discount of what is known": changed((blocks, "_novelty", lambda unexplained: np.ones(len(unexplained)))),
    "no shrinkage of weak axes": changed((axes, "_EQUAL_AXES", 1000)),
    "no varimax": changed((axes, "varimax", lambda loadings: loadings)),
    "no asinh": changed((Scaler, "scaled", Scaler.standardised)),
    "encoder always trained": changed(
        (order, "MIN_GAIN", -np.inf),
        (order, "_MIN_TRAILS", 0),
        (TasaPlus, "defaults", {**TasaPlus.defaults, "max_steps": 1000}),
    ),
}


def embed(variant: Variant, events: pl.DataFrame, seed: int) -> pl.DataFrame:
    with variant():
        return Trained.on(events, TasaPlus, seed).embed(events)


def methods() -> dict[str, Method]:
    return {name: partial(in_process, partial(embed, variant)) for name, variant in VARIANTS.items()}


def generated_tables() -> list[str]:
    return [_generated_table(activities, length) for activities, length in _GENERATED_SHAPES]


def _generated_table(activities: int, length: int) -> str:
    """The AUC on each generated log, of a bag of activities and of the variants that bear on order and timing."""
    logs = [
        generated.generate(pattern, _GENERATED_USERS, activities, length, 0) for pattern in generated.PATTERNS.values()
    ]
    rows = {"bag of activities": [generated.auc(generated.bag_of_activities(log), labels) for log, labels in logs]}
    for name in _OF_ORDER:
        rows[name] = [
            generated.auc(embed(VARIANTS[name], log, 0)["embedding"].to_numpy(), labels) for log, labels in logs
        ]
    header = [f"AUC, {activities} activities, {length} events", *generated.PATTERNS]
    return markdown(header, [[name, *(f"{x:.3f}" for x in row)] for name, row in rows.items()])
