"""The sequence encoder: TASA's LSTM, which gets columns only on logs where it improves the forecasts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from scipy.linalg import orthogonal_procrustes
from torch import Tensor, nn
from torch.nn import functional

from tasa.core.clock import DAY
from tasa.core.options import Options
from tasa.core.trails import Array
from tasa.models.adam import Adam
from tasa.models.batches import length_buckets, padded_index, step_buckets
from tasa.models.devices import recurrent, steps_at_once
from tasa.models.plus.axes import principal_axes
from tasa.models.plus.fitted import Fitted, log1p, product
from tasa.models.plus.forecast import MIN_GAIN, Regression, ridge
from tasa.models.plus.levels import MAX_MEASURES, Levels
from tasa.models.plus.rhythm import phase
from tasa.models.plus.tokens import Events, Tokens

_INPUTS = 24
_CLOCK_INPUTS = 4
_STATE = 48
_LATER_WEIGHT = 4.0  # the symbols to come are what makes the state remember, but their gradient is faint
_GAP_CLASSES = 8
_TRIAL_STEPS = 60
_MIN_TRAILS, _MIN_LENGTH = 4_000, 5  # for a trial
_MIN_DEVIATION = 0.01


@dataclass(frozen=True)
class Steps:
    """Trails × steps, padded on the right."""

    symbols: Tensor  # with a last axis for the activity and the categories
    clock: Tensor  # with a last axis for the log gap, whether there is no gap, and the hour as a point on a circle
    measures: Tensor  # with a last axis for the number columns; from 1, and 0 where there is no number
    ranks: Tensor  # of the numbers within those measures
    real: Tensor


class Order(Fitted):
    """An LSTM that learns to predict the next gap, symbols and numbers, and the mix of all later symbols.

    It reads the newest events. Its columns are linear in its last state and the sum of its states.
    """

    def __init__(self, tokens: Tokens, number_columns: int, max_events: int) -> None:
        super().__init__()
        self.max_events = max_events
        measures = 1 + max(MAX_MEASURES, number_columns)
        self.symbols = nn.Embedding(tokens.symbols, _INPUTS)
        self.numbers = nn.Embedding(measures, _INPUTS)
        self.encoder = nn.LSTM(_INPUTS + _CLOCK_INPUTS, _STATE, batch_first=True)
        self.next_symbol = nn.Linear(_STATE, tokens.symbols)
        self.later_symbols = nn.Linear(_STATE, tokens.symbols)
        self.next_gap = nn.Linear(_STATE, _GAP_CLASSES)
        self.next_rank = nn.Linear(_STATE, measures)
        self.gap_scaler: Array = np.array([0, 1], np.float32)  # the mean and the deviation of log gaps
        self.gap_edges: Array = np.zeros(_GAP_CLASSES - 2, np.float32)  # between the classes of gaps; class 0 is none
        self.axes: Array = np.zeros((2 * _STATE, 0), np.float32)

    @property
    def width(self) -> int:
        return int(self.axes.shape[1])

    def has_enough_data(self, events: Events) -> bool:
        return bool(np.count_nonzero(events.trails.lengths >= _MIN_LENGTH) >= _MIN_TRAILS)

    def fit_gaps(self, events: Events) -> None:
        gaps = log1p(events.gap[events.gap > 0])
        if len(gaps):
            mean, deviation = gaps.mean(), max(gaps.std(), 0.1)
            edges = np.quantile(gaps, np.linspace(0, 1, _GAP_CLASSES)[1:-1])
            self.gap_scaler = np.array([mean, deviation], np.float32)
            self.gap_edges = ((edges - mean) / deviation).astype(np.float32)

    @torch.no_grad()
    def take_over(self, earlier: Order) -> None:
        """Symbols keep their ids from one model to the next, though there may be more or fewer of them."""
        self.gap_scaler, self.gap_edges = earlier.gap_scaler, earlier.gap_edges
        for name, weights in self.named_parameters():
            old = earlier.get_parameter(name)
            rows = min(len(weights), len(old))
            weights[:rows] = old[:rows].to(weights.device)

    def batches(self, events: Events, levels: Levels, size: int, rng: np.random.Generator) -> Iterator[Steps]:
        lengths = np.minimum(events.trails.lengths, self.max_events)
        for rows in length_buckets(np.where(lengths > 1, lengths, 0), size, rng):
            yield self.steps(events, levels, rows)

    def steps(self, events: Events, levels: Levels, rows: Array) -> Steps:
        """The newest events of the trails `rows`."""
        starts, stops = events.trails.offsets[rows], events.trails.offsets[rows + 1]
        newest = events.of(events.trails.spans(np.maximum(starts, stops - self.max_events), stops))
        index, real = padded_index(newest.trails, np.arange(len(rows)), left=False)
        gap, (mean, deviation), hour = newest.gap, self.gap_scaler, phase(newest.trails.local_time, DAY)
        clock = np.column_stack(
            [np.where(gap > 0, (log1p(gap) - mean) / deviation, 0), gap == 0, np.sin(hour), np.cos(hour)]
        )
        measures, ranks = np.zeros(newest.trails.value.shape, np.int64), np.zeros_like(newest.trails.value)
        for measure, own, _, ranked in levels.ranked(newest):  # a token's measure follows its column's, and replaces it
            measures[own, levels.number[measure]], ranks[own, levels.number[measure]] = 1 + measure, ranked
        columns = [column.take(index, axis=0) for column in (newest.symbols, clock, measures, ranks)]
        return Steps(*(torch.from_numpy(column).to(self.symbols.weight.device) for column in (*columns, real)))

    def read(self, steps: Steps) -> Tensor:
        inputs = self.symbols(steps.symbols).sum(2) + (self.numbers(steps.measures) * steps.ranks[..., None]).sum(2)
        return recurrent(self.encoder, torch.cat([inputs, steps.clock], dim=2))[0]

    def loss(self, steps: Steps) -> Tensor:
        followed = steps.real[:, 1:]
        states, clock = self.read(steps)[:, :-1][followed], steps.clock[:, 1:][followed]
        edges = torch.from_numpy(self.gap_edges).to(clock.device)
        gap = (1 + torch.bucketize(clock[:, 0].contiguous(), edges)) * (clock[:, 1] == 0)
        symbols = steps.symbols[:, 1:].long()
        share = (followed[..., None] / symbols.shape[2]).expand(symbols.shape)
        coming = share.new_zeros(*followed.shape, self.symbols.num_embeddings).scatter_add_(2, symbols, share)
        later = coming.flip(1).cumsum(1).flip(1)[followed]
        measures = steps.measures[:, 1:][followed]
        misses = (self.next_rank(states).gather(1, measures) - steps.ranks[:, 1:][followed]) * (measures > 0)
        return (
            functional.cross_entropy(self.next_gap(states), gap)
            - functional.log_softmax(self.next_symbol(states), dim=1).gather(1, symbols[followed]).mean()
            + _LATER_WEIGHT * functional.cross_entropy(self.later_symbols(states), later / later.sum(1, keepdim=True))
            + misses.square().sum() / (measures > 0).sum().clamp(min=1)
        )

    def train_briefly(self, events: Events, levels: Levels, options: Options, rng: np.random.Generator) -> None:
        """The trial, after which `fit_axes` tells whether more training is worth its time."""
        optimiser = Adam(list(self.parameters()), options.learning_rate)
        batches = self.batches(events, levels, options.batch_size, rng)
        for batch in islice(batches, min(_TRIAL_STEPS, options.max_steps)):
            self.loss(batch).backward()
            optimiser.step()

    @torch.inference_mode()
    def states(self, events: Events, levels: Levels) -> Array:
        read = np.minimum(events.trails.lengths, self.max_events)
        pooled = np.zeros((len(events), 2 * _STATE), np.float32)
        for rows in step_buckets(read, steps_at_once(self.symbols.weight.device)):
            steps = self.steps(events, levels, rows)
            states, lengths = self.read(steps), steps.real.sum(1)
            last = states[torch.arange(len(rows), device=states.device), lengths - 1]
            total = torch.bmm(steps.real[:, None].to(states.dtype), states)[:, 0]
            pooled[rows] = torch.cat([last, total / lengths[:, None].sqrt()], dim=1).cpu().numpy()
        return pooled

    def fit_axes(
        self, forecast: Regression, levels: Levels, width: int, earlier: Array | None, rng: np.random.Generator
    ) -> None:
        """A column for each direction among the outcomes in which the states improve the forecast of the test users."""
        states = forecast.cuts.past.each(lambda some: self.states(some, levels))
        deviation = np.maximum(states.std(axis=0), _MIN_DEVIATION)
        better = Regression(forecast.cuts, np.hstack([forecast.inputs, states / deviation]))
        directions = principal_axes(better.predicted - forecast.predicted, width, rng)[0]
        directions = directions[:, better.gain_over(forecast.test_errors, directions) > MIN_GAIN]
        self.axes = ridge(states / deviation, better.predicted @ directions) / deviation[:, None]
        if earlier is not None and earlier.size and earlier.shape == self.axes.shape:
            centred = states - states.mean(axis=0)
            self.axes = self.axes @ orthogonal_procrustes(centred @ self.axes, centred @ earlier)[0]

    def columns(self, events: Events, levels: Levels) -> Array:
        if not self.width:
            return np.zeros((len(events), 0), np.float32)
        return product(self.states(events, levels), self.axes)
