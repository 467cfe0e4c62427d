"""`tasa-plus` with one part taken out at a time."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import ClassVar

import numpy as np
import polars as pl
from scipy import sparse

from benchmarks.quality import generated
from benchmarks.quality.logs import Trained
from benchmarks.quality.methods import Method, in_process
from benchmarks.quality.results import markdown
from tasa.core.options import Options, Sizes
from tasa.core.trails import Array, Trails
from tasa.models.plus.buffers import as_array, store
from tasa.models.plus.model import TasaPlus
from tasa.models.plus.order import Order, Steps
from tasa.models.plus.scaler import Scaler
from tasa.models.plus.taste import Taste
from tasa.models.plus.temporal import TemporalScore
from tasa.models.plus.tokens import Tokens

_GENERATED_USERS = 1500
_GENERATED_SHAPES = ((24, 24), (200, 24), (24, 200))  # activities, and events to a user


class NoRhythm(TasaPlus):
    rhythm_share = 0.0


class _NoOrder(Order):
    def fit_axes(self, trails: Trails, tokens: Tokens, width: int, rng: np.random.Generator) -> None:
        """No axes, so no columns."""


class NoOrder(TasaPlus):
    order_share = 0.0

    def __init__(self, sizes: Sizes, options: Options) -> None:
        super().__init__(sizes, options)
        self.order = _NoOrder(self.tokens, options.max_events)

    def batches(self, trails: Trails, end: int, rng: np.random.Generator) -> Iterator[Steps]:
        return iter(())


class _EqualScores(TemporalScore):
    def fit(self, trails: Trails, tokens: Tokens, time_scale: float, rng: np.random.Generator) -> None:
        self.influence.zero_()


class NoTemporalScore(TasaPlus):
    def __init__(self, sizes: Sizes, options: Options) -> None:
        super().__init__(sizes, options)
        self.taste.score = _EqualScores(self.tokens.count)


class _Standardiser(Scaler):
    def scaled(self, columns: Array) -> Array:
        return self.standardised(columns)


class NoAsinh(TasaPlus):
    def __init__(self, sizes: Sizes, options: Options) -> None:
        super().__init__(sizes, options)
        self.scaler = _Standardiser(self.width)


class _NoTaste(Taste):
    def fit(self, trails: Trails, tokens: Tokens, width: int, earlier: Array | None, rng: np.random.Generator) -> None:
        """No axes, so no columns."""


class _NoTransitions(Taste):
    def transitions(self, trails: Trails, tokens: Tokens) -> sparse.csr_array:
        return sparse.csr_array((len(trails), tokens.symbols**2), dtype=np.float32)


class _FullTrust(Taste):
    def trust(self, users: Array) -> Array:
        return np.ones(len(users), np.float32)


class _Unrotated(Taste):
    def fit(self, trails: Trails, tokens: Tokens, width: int, earlier: Array | None, rng: np.random.Generator) -> None:
        super().fit(trails, tokens, width, earlier, rng)
        vectors = self.vectors[:, : int(self.width)]
        store(vectors, as_array(vectors) @ np.linalg.eigh(np.cov(self.columns(trails, tokens).T))[1])


class _OtherTaste(TasaPlus):
    kind: ClassVar[type[Taste]]

    def __init__(self, sizes: Sizes, options: Options) -> None:
        super().__init__(sizes, options)
        self.taste = self.kind(self.tokens, self.taste.vectors.shape[1])


class NoTaste(_OtherTaste):
    kind = _NoTaste


class NoTransitions(_OtherTaste):
    kind = _NoTransitions


class NoTrust(_OtherTaste):
    kind = _FullTrust


class NoVarimax(_OtherTaste):
    kind = _Unrotated


VARIANTS: dict[str, type[TasaPlus]] = {
    "whole model": TasaPlus,
    "no rhythm": NoRhythm,
    "no taste": NoTaste,
    "no order encoder": NoOrder,
    "no transitions": NoTransitions,
    "no temporal score": NoTemporalScore,
    "no varimax": NoVarimax,
    "no asinh": NoAsinh,
    "no discount of rare features": NoTrust,
}


def embed(kind: type[TasaPlus], events: pl.DataFrame, seed: int) -> pl.DataFrame:
    return Trained.on(events, kind, seed).embed(events)


def methods() -> dict[str, Method]:
    return {name: partial(in_process, partial(embed, kind)) for name, kind in VARIANTS.items()}


def generated_tables() -> list[str]:
    return [_generated_table(activities, length) for activities, length in _GENERATED_SHAPES]


def _generated_table(activities: int, length: int) -> str:
    """The AUC on each generated log, of a bag of activities and of the variants that bear on order and timing."""
    logs = [
        generated.generate(pattern, _GENERATED_USERS, activities, length, 0) for pattern in generated.PATTERNS.values()
    ]
    rows = {"bag of activities": [generated.auc(generated.bag_of_activities(log), labels) for log, labels in logs]}
    for name in ("whole model", "no order encoder", "no transitions"):
        rows[name] = [
            generated.auc(embed(VARIANTS[name], log, 0)["embedding"].to_numpy(), labels) for log, labels in logs
        ]
    header = [f"AUC, {activities} activities, {length} events", *generated.PATTERNS]
    return markdown(header, [[name, *(f"{x:.3f}" for x in row)] for name, row in rows.items()])
