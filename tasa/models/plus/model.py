"""`tasa-plus`: rhythm, taste, recency, levels, forecasts and the sequence encoder side by side, and then idle time."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from tasa.core.idle import IdleCurves
from tasa.core.options import Dimension, Names, Options, Sizes
from tasa.core.resources import in_parallel
from tasa.core.trails import Array, Corpus, Trails
from tasa.models.base import ActivityTable, Earlier, Model
from tasa.models.devices import using_cores
from tasa.models.plus.blocks import Projection, fit_projections
from tasa.models.plus.features import Namer, earlier_weights, with_distinct_names
from tasa.models.plus.fitted import Scaler
from tasa.models.plus.forecast import Cuts, Forecast, Regression
from tasa.models.plus.format_1 import converted, is_format_1
from tasa.models.plus.levels import Levels
from tasa.models.plus.order import Order, Steps
from tasa.models.plus.rhythm import Rhythm, statistics_table
from tasa.models.plus.sampling import sample_users
from tasa.models.plus.taste import Recency, Taste
from tasa.models.plus.tokens import Events, Tokens, earlier_tokens

_ESSENTIAL_STATISTICS = 12  # a short vector gives them up to a third of its columns
_OTHER_UNIT = 2.0  # deviations, against 1 for taste, so that lookalikes are first of all alike in what they do
_WARM_RATE = 0.1  # at the full rate the encoder's states wander, and its columns change their meaning


@dataclass(frozen=True)
class _Sample:
    """What `prepare` leaves for `finish`."""

    events: Events
    inputs: Array
    forecast: Regression | None
    earlier: TasaPlus | None


class TasaPlus(Model):
    """`prepare` fits all but the sequence encoder to a sample of the users, and gives the encoder a trial.

    The loop trains the encoder only if it passes. The blocks of taste, recency and levels compete for the columns
    outside the shares of rhythm and the forecasts. Rhythm gives up the encoder's columns, and takes whatever the
    others leave. Any that are still left are zero.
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
    rhythm_share: ClassVar[float] = 0.14
    forecast_share: ClassVar[float] = 0.075
    order_share: ClassVar[float] = 0.06

    def __init__(self, sizes: Sizes, options: Options) -> None:
        super().__init__(sizes, options)
        self.idle_width = min(3, 1 + options.dimensions // 16)
        self.width = options.dimensions - self.idle_width
        self.tokens = Tokens(sizes)
        self.rhythm = Rhythm()
        self.taste = Taste(sizes, self.tokens)
        self.recency = Recency()
        self.levels = Levels()
        self.forecast = Forecast()
        self.order = Order(self.tokens, sizes.number_columns, options.max_events)
        self.scaler = Scaler(self.width)
        self._sample: _Sample | None = None

    @property
    def projections(self) -> list[Projection]:
        return [self.taste, self.recency, self.levels]

    @property
    def longest_trail(self) -> int:
        return int(self.tokens.longest_trail)

    def read(self, trails: Trails) -> Events:
        return Events(trails, self.tokens, float(self.rhythm.time_scale))

    def prepare(self, corpus: Corpus, earlier: Earlier | None) -> None:
        rng = np.random.default_rng(self.options.seed)
        trails = sample_users(corpus, self.tokens.count + self.sizes.words, rng)
        events = self._fit_features(trails, corpus.end, earlier, rng)
        cuts = Cuts.of(events, self.levels, corpus.end, rng)
        forecasts = int(self.forecast_share * self.width) if cuts else 0
        inputs = self._fit_projections(events, self.width - forecasts, earlier, rng)
        old, regression = _model_of(earlier) if earlier else None, None
        if cuts:
            start = None
            if earlier and old:
                start = earlier_weights(cuts.table, earlier, old.forecast.table, old.forecast.vectors)
            regression = self.forecast.fit(cuts, cuts.past.each(self._inputs), forecasts, start, rng)
            self._try_encoder(events, regression, old, rng)
        self._sample = _Sample(events, inputs, regression, old)

    def _fit_features(self, trails: Trails, end: int, earlier: Earlier | None, rng: np.random.Generator) -> Events:
        """Learn what the features of a trail are, keeping what can be kept of an earlier model's."""
        self.rhythm.fit_scales(trails, end)
        self.tokens.fit(trails)
        if earlier:
            self.tokens.take_over(_model_of(earlier).tokens, earlier_tokens(earlier))
        events = self.read(trails)
        in_parallel(lambda part, own_rng: part.fit(events, own_rng), (self.taste, self.levels), rng.spawn(2))
        if earlier:
            old = _model_of(earlier)
            self.taste.score.average_with(old.taste.score, earlier_tokens(earlier))
            self.rhythm.typical_idle = old.rhythm.typical_idle  # no alignment reaches the idle columns
        return events

    def _fit_projections(self, events: Events, width: int, earlier: Earlier | None, rng: np.random.Generator) -> Array:
        """Fill the columns of `width` that rhythm leaves, and return the sample's `_inputs`."""
        statistics = events.each(statistics_table)
        essential = min(_ESSENTIAL_STATISTICS, self.width / 3)
        self.rhythm.choose(statistics, math.ceil(max(self.rhythm_share * self.width, essential)))
        starts: list[Array | None] = [None] * len(self.projections)
        if earlier:
            old = _model_of(earlier)
            starts = [
                earlier_weights(part.table(self.tokens), earlier, before.table(old.tokens), before.vectors)
                for part, before in zip(self.projections, old.projections, strict=True)
            ]
        given = statistics[:, self.rhythm.chosen]
        projected = fit_projections(self.projections, events, width - given.shape[1], given, starts, rng)
        self.taste.drop_unused_pairs()
        return np.hstack([statistics, *projected])

    def _try_encoder(
        self, events: Events, forecast: Regression, old: TasaPlus | None, rng: np.random.Generator
    ) -> None:
        width = int(self.order_share * self.width)
        if not width or not self.order.has_enough_data(events):
            return
        if old and old.order.width:
            self.order.take_over(old.order)
            self.options = replace(self.options, learning_rate=self.options.learning_rate * _WARM_RATE)
        else:
            self.order.fit_gaps(events)
        with using_cores(self.training_cores):
            self.order.train_briefly(events, self.levels, self.options, rng)
        self.order.fit_axes(forecast, self.levels, width, None, rng)

    def batches(self, trails: Trails, end: int, rng: np.random.Generator) -> Iterator[Steps]:
        if self.order.width:
            yield from self.order.batches(self.read(trails), self.levels, self.options.batch_size, rng)

    def loss(self, batch: Steps) -> Tensor:
        return self.order.loss(batch)

    def finish(self, corpus: Corpus) -> None:
        sample, self._sample = self._sample, None
        assert sample is not None
        old = sample.earlier
        if sample.forecast and self.order.width:
            width, rng = int(self.order_share * self.width), np.random.default_rng(self.options.seed)
            self.order.fit_axes(sample.forecast, self.levels, width, old.order.axes if old else None, rng)
        statistics, projected = self._split(sample.inputs)
        spare = self.width - projected.shape[1] - self.forecast.width - self.order.width
        self.rhythm.choose(statistics, spare, old.rhythm.chosen if old else None)
        units = np.full(self.width, _OTHER_UNIT)
        units[len(self.rhythm.chosen) :][: self.taste.width] = 1.0
        self.scaler.fit(self._unscaled(sample.events, sample.inputs), units)

    def encode(self, trails: Trails) -> Array:
        vectors = np.full((len(trails), self.width), np.nan, np.float32)
        filled = trails.lengths > 0
        if filled.any():
            trails = trails if filled.all() else trails.take(np.flatnonzero(filled))
            events = self.read(
                trails if trails.lengths.max() <= self.longest_trail else trails.last(self.longest_trail)
            )
            vectors[filled] = self.scaler.scaled(self._unscaled(events, self._inputs(events)))
        return vectors

    def _inputs(self, events: Events) -> Array:
        """What the forecasts read: every statistic, then the columns of the projections."""
        return np.hstack([statistics_table(events), *(part.columns(events) for part in self.projections)])

    def _split(self, inputs: Array) -> list[Array]:
        return np.hsplit(inputs, [inputs.shape[1] - sum(part.width for part in self.projections)])

    def _unscaled(self, events: Events, inputs: Array) -> Array:
        statistics, projected = self._split(inputs)
        learned = self.forecast.columns(inputs), self.order.columns(events, self.levels)
        columns = np.hstack([statistics[:, self.rhythm.chosen], projected, *learned])
        return np.pad(columns, [(0, 0), (0, self.width - columns.shape[1])])

    def idle_curves(self) -> IdleCurves:
        return self.rhythm.idle_curves(self.idle_width)

    def describe(self, names: Names) -> list[Dimension]:
        namer, anyone = Namer(names, self.tokens), Trails.of(np.arange(2), np.zeros(1, np.int32), np.zeros(1, np.int64))
        dimensions = self.rhythm.describe(self.read(anyone), names)
        for part in self.projections:
            dimensions += namer.columns(part.table(self.tokens), part.vectors)
        dimensions += namer.columns(self.forecast.table, self.forecast.vectors, "forecast")
        dimensions += [Dimension(f"sequence pattern {n + 1}", "sequence", []) for n in range(self.order.width)]
        dimensions += [Dimension(f"unused {n + 1}", "unused", []) for n in range(self.width - len(dimensions))]
        return with_distinct_names(dimensions + self.rhythm.describe_idle(self.idle_width))

    def activity_table(self) -> ActivityTable:
        """Each activity's weights in the columns that activities have."""
        vectors = self.taste.vectors[: self.sizes.activities]
        theta, mu = self.taste.score.influence[: self.sizes.activities].T
        used = vectors.any(axis=0)
        return ActivityTable(vectors[:, used] if used.any() else np.zeros((len(theta), 1), np.float32), theta, mu)

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        tensors = converted(state_dict, self.state_dict()) if is_format_1(state_dict) else state_dict
        return super().load_state_dict(tensors, strict, assign)


def _model_of(earlier: Earlier) -> TasaPlus:
    assert isinstance(earlier.model, TasaPlus)
    return earlier.model
