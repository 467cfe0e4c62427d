"""`tasa-plus`: rhythm, taste and order side by side, and then idle time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from tasa.core.clock import SECOND
from tasa.core.idle import IdleCurves
from tasa.core.options import Options, Sizes
from tasa.core.trails import Array, Corpus, Trails
from tasa.models.base import ActivityTable, Earlier, Model
from tasa.models.batches import length_buckets
from tasa.models.devices import each_trail
from tasa.models.plus.buffers import as_array, store
from tasa.models.plus.order import Order, Steps
from tasa.models.plus.rhythm import Rhythm
from tasa.models.plus.sample import sample_users
from tasa.models.plus.scaler import Scaler
from tasa.models.plus.taste import Taste
from tasa.models.plus.tokens import Tokens, earlier_tokens

_OTHER_WEIGHT = 0.5  # of rhythm and order against taste, so that lookalikes are first of all alike in what they do
_WARM_RATE = 0.1  # at the full rate the encoder's states wander, and the order columns change their meaning
_IDLE_KNOTS = np.linspace(0, 22, 89)  # log(1 + seconds), up to a century


class TasaPlus(Model):
    """Rhythm and taste are fitted to a sample of the users in `prepare`. The loop trains the order encoder.

    Rhythm takes at most its share of the columns, and order at least its own. Taste takes the others, and leaves
    to order those that a small vocabulary cannot fill. Any that are still left are zero.
    """

    defaults: ClassVar[dict[str, Any]] = {
        "max_events": 64,
        "epochs": 15,
        "batch_size": 32,
        "learning_rate": 0.02,
        "patience": 5,
        "max_steps": 5000,
    }
    training_cores = 1  # a second gains little, and on a busy machine each would keep waiting for the other
    rhythm_share: ClassVar[float] = 1 / 3
    order_share: ClassVar[float] = 1 / 10

    typical_idle: Tensor  # seconds

    def __init__(self, sizes: Sizes, options: Options) -> None:
        super().__init__(sizes, options)
        self.idle_width = min(3, 1 + options.dimensions // 16)
        self.width = options.dimensions - self.idle_width
        self.tokens = Tokens(sizes)
        self.rhythm = Rhythm(math.ceil(self.rhythm_share * self.width))
        self.taste = Taste(self.tokens, self.width - round(self.order_share * self.width))
        self.order = Order(self.tokens, options.max_events)
        self.scaler = Scaler(self.width)
        self.register_buffer("typical_idle", torch.ones((), dtype=torch.float64))

    def prepare(self, corpus: Corpus, earlier: Earlier | None) -> None:
        rng = np.random.default_rng(self.options.seed)
        sample = sample_users(corpus, rng)
        time_scale = _time_scale(sample)
        self.tokens.fit(sample)
        self.rhythm.fit(sample, self.tokens, time_scale)
        self.taste.score.fit(sample, self.tokens, time_scale, rng)
        store(self.typical_idle, max(1.0, float(np.median(corpus.end - sample.last_time)) / SECOND))
        vectors = None if earlier is None else self._take_over(earlier)
        self.taste.fit(sample, self.tokens, self.taste.vectors.shape[1] - int(self.rhythm.width), vectors, rng)
        self.order.fit_gaps(sample)

    def _take_over(self, earlier: Earlier) -> Array:
        """Keep what can be kept, and give the earlier taste vectors in this vocabulary's rows."""
        old, ids = earlier.model, earlier_tokens(earlier)
        assert isinstance(old, TasaPlus)
        self.tokens.keep_symbols(as_array(old.tokens.symbol)[ids])
        self.taste.score.average_with(old.taste.score, ids)
        self.order.take_over(old.order)
        self.options = replace(self.options, learning_rate=self.options.learning_rate * _WARM_RATE)
        self.typical_idle.copy_(old.typical_idle)  # no alignment reaches the idle columns, so they must not move
        return old.taste.vectors_for(self.tokens, old.tokens, ids)

    def batches(self, trails: Trails, end: int, rng: np.random.Generator) -> Iterator[Steps]:
        lengths = np.minimum(trails.lengths, self.options.max_events)
        for rows in length_buckets(np.where(lengths > 1, lengths, 0), self.options.batch_size, rng):
            yield self.order.steps(trails, self.tokens, rows)

    def loss(self, batch: Steps) -> Tensor:
        return self.order.loss(batch)

    def finish(self, corpus: Corpus) -> None:
        rng = np.random.default_rng(self.options.seed)
        sample = sample_users(corpus, rng)
        rhythm, taste = int(self.rhythm.width), int(self.taste.width)
        self.order.fit_axes(sample, self.tokens, self.width - rhythm - taste, rng)
        weights = np.full(self.width, _OTHER_WEIGHT)
        weights[rhythm : rhythm + taste] = 1.0
        self.scaler.fit(each_trail(self._unscaled, sample, self.width, self.device), weights)

    def encode(self, trails: Trails) -> Array:
        vectors = np.full((len(trails), self.width), np.nan, np.float32)
        filled = trails.lengths > 0
        if filled.any():
            vectors[filled] = self.scaler.scaled(self._unscaled(trails.take(np.flatnonzero(filled))))
        return vectors

    def _unscaled(self, trails: Trails) -> Array:
        """No trail may be empty."""
        columns = np.hstack([part.columns(trails, self.tokens) for part in (self.rhythm, self.taste, self.order)])
        return np.pad(columns, [(0, 0), (0, self.width - columns.shape[1])])

    def idle_curves(self) -> IdleCurves:
        """Idle time as a logarithm, and as two curves that level off late and early. All are 0 for a typical user."""
        idle = np.expm1(_IDLE_KNOTS) / float(self.typical_idle)
        columns = [np.log((1 + 30 * idle) / 31) / 2, 4 * (idle / (idle + 8) - 1 / 9), 2 * (idle / (idle + 1) - 1 / 2)]
        return IdleCurves(_IDLE_KNOTS.tolist(), [column.tolist() for column in columns[: self.idle_width]])

    def activity_table(self) -> ActivityTable:
        activities = slice(self.sizes.activities)
        theta, mu = as_array(self.taste.score.influence[activities]).T
        return ActivityTable(as_array(self.taste.vectors[activities, : max(1, int(self.taste.width))]), theta, mu)


def _time_scale(trails: Trails) -> float:
    """The age, in microseconds, at which an event stops being recent: a third of the duration of a longish trail."""
    durations = trails.last_time - trails.time[trails.offsets[:-1]]
    return float(np.quantile(durations[durations > 0], 0.75)) / 3 if durations.any() else SECOND
