"""`tasa-plus`: rhythm, taste and order side by side, and two columns of idle time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from tasa.models.base import ActivityTable, Earlier, Model
from tasa.models.batches import length_buckets
from tasa.models.idle import IdleCurves
from tasa.models.options import Options, Sizes
from tasa.models.plus.order import Order, Steps
from tasa.models.plus.rhythm import MAX_WIDTH, Rhythm
from tasa.models.plus.sample import sample_users
from tasa.models.plus.taste import Taste
from tasa.models.plus.tokens import Tokens, as_array, earlier_tokens, store
from tasa.models.trails import SECOND, Array, Corpus, Trails

_EVENTS_AT_ONCE = 100_000


class TasaPlus(Model):
    defaults: ClassVar[dict[str, Any]] = {"max_events": 32, "epochs": 20, "learning_rate": 0.01, "max_steps": 3000}
    rhythm_share = 0.34
    order_share = 0.1

    typical_idle: Tensor  # seconds
    centre: Tensor
    scale: Tensor

    def __init__(self, sizes: Sizes, options: Options) -> None:
        super().__init__(sizes, options)
        self.idle_width = 2 if options.dimensions >= 16 else 1
        self.width = options.dimensions - self.idle_width
        self.tokens = Tokens(sizes)
        self.rhythm = Rhythm()
        self.taste = Taste(self.tokens, self.width - round(self.order_share * self.width))
        self.order = Order(self.tokens, options.max_events)
        self.register_buffer("typical_idle", torch.ones((), dtype=torch.float64))
        self.register_buffer("centre", torch.zeros(self.width))
        self.register_buffer("scale", torch.ones(self.width))

    def prepare(self, corpus: Corpus, earlier: Earlier | None) -> None:
        rng = np.random.default_rng(self.options.seed)
        sample = sample_users(corpus, rng)
        if earlier is not None and isinstance(old := earlier.model, TasaPlus):
            ids = earlier_tokens(earlier)
            self.tokens.fit(sample, as_array(old.tokens.symbol)[ids])
            self.order.take_over(old.order)
            store(self.typical_idle, float(old.typical_idle))
            vectors = old.taste.vectors_for(self.tokens, old.tokens, ids)
        else:
            self.tokens.fit(sample, None)
            self.order.fit_gaps(sample)
            store(self.typical_idle, max(1.0, np.median(corpus.end - sample.last_time) / SECOND))
            vectors = None
        time_scale = _time_scale(sample)
        self.rhythm.fit(sample, self.tokens, min(MAX_WIDTH, round(self.rhythm_share * self.width)), time_scale)
        self.taste.score.fit(sample, self.tokens, time_scale, rng)
        self.taste.fit(sample, self.tokens, self.taste.vectors.shape[1] - int(self.rhythm.width), vectors, rng)

    def batches(self, trails: Trails, end: int, rng: np.random.Generator) -> Iterator[Steps]:
        trails = trails.last(self.options.max_events)
        for rows in length_buckets(np.where(trails.lengths > 1, trails.lengths, 0), self.options.batch_size, rng):
            yield self.order.steps(trails, self.tokens, rows)

    def loss(self, batch: Steps) -> Tensor:
        return self.order.loss(batch)

    def finish(self, corpus: Corpus) -> None:
        rng = np.random.default_rng(self.options.seed)
        sample = sample_users(corpus, rng)
        self.order.fit_axes(sample, self.tokens, self.width - int(self.rhythm.width) - int(self.taste.width), rng)
        vectors = self.encode(sample)
        store(self.centre, vectors.mean(axis=0))

    def blocks(self, trails: Trails) -> list[Array]:
        return [part.columns(trails, self.tokens) for part in (self.rhythm, self.taste, self.order)]

    def encode(self, trails: Trails) -> Array:
        vectors = np.full((len(trails), self.width), np.nan, np.float32)
        rows = np.flatnonzero(trails.lengths)
        for chunk in trails.take(rows).chunks(_EVENTS_AT_ONCE):
            columns = np.hstack(self.blocks(chunk))
            columns = np.pad(columns, [(0, 0), (0, self.width - columns.shape[1])])
            vectors[rows[: len(chunk)]] = (columns - as_array(self.centre)) * as_array(self.scale)
            rows = rows[len(chunk) :]
        return vectors

    def idle_curves(self) -> IdleCurves:
        knots = np.linspace(0, 22, 89)
        ratio = np.expm1(knots) / float(self.typical_idle)
        columns = [np.log1p(30 * ratio) / np.log(31) - 1, 2 * ratio / (1 + ratio) - 1]
        return IdleCurves(knots.tolist(), [column.tolist() for column in columns[: self.idle_width]])

    def activity_table(self) -> ActivityTable:
        theta, mu = as_array(self.taste.score.influence)[: self.sizes.activities].T
        return ActivityTable(
            as_array(self.taste.vectors)[: self.sizes.activities, : max(1, int(self.taste.width))], theta, mu
        )


def _time_scale(trails: Trails) -> float:
    """A third of the duration of a longish trail, in microseconds."""
    durations = trails.last_time - trails.time[trails.offsets[:-1]]
    return float(np.quantile(durations[durations > 0], 0.75)) / 3 if durations.any() else SECOND
