"""Order: TASA's sequence encoder, reading the newest events with their gaps and hours."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tasa.models.batches import length_buckets, padded_index
from tasa.models.plus.axes import principal_axes
from tasa.models.plus.statistics import gaps_of, phase
from tasa.models.plus.tokens import Tokens, as_array, store
from tasa.models.trails import DAY, Array, Trails

_INPUTS = 24
_CLOCK_INPUTS = 4
_STATE = 48
_GAP_CLASSES = 8
_STEPS_AT_ONCE = 8192


@dataclass(frozen=True)
class Steps:
    """Trails × steps, padded on the right."""

    symbols: Tensor  # with a last axis for the activity and the categories
    clock: Tensor  # with a last axis for the log gap, whether there is no gap, and the hour as a point on a circle
    real: Tensor


class Order(nn.Module):
    """An LSTM that learns to predict the next symbols and the next gap. Its last and mean states are compressed."""

    gap_scaler: Tensor  # the mean and the deviation of log gaps
    gap_edges: Tensor
    axes: Tensor
    width: Tensor  # how many of the axes are in use

    def __init__(self, tokens: Tokens, max_events: int) -> None:
        super().__init__()
        self.max_events = max_events
        self.symbols = nn.Embedding(tokens.symbols, _INPUTS)
        self.encoder = nn.LSTM(_INPUTS + _CLOCK_INPUTS, _STATE, batch_first=True)
        self.next_symbol = nn.Linear(_STATE, tokens.symbols)
        self.next_gap = nn.Linear(_STATE, _GAP_CLASSES)
        self.register_buffer("gap_scaler", torch.tensor([0.0, 1.0]))
        self.register_buffer("gap_edges", torch.zeros(_GAP_CLASSES - 1))
        self.register_buffer("axes", torch.zeros(2 * _STATE, 2 * _STATE))
        self.register_buffer("width", torch.zeros((), dtype=torch.int64))

    def fit_gaps(self, trails: Trails) -> None:
        gaps = np.log1p(gaps_of(trails.last(self.max_events)))
        gaps = gaps[gaps > 0]
        if len(gaps):
            scaler = np.array([gaps.mean(), max(gaps.std(), 0.1)])
            edges = np.quantile(gaps, np.arange(_GAP_CLASSES - 1) / (_GAP_CLASSES - 1)) * 0.999
            store(self.gap_scaler, scaler)
            store(self.gap_edges, (edges - scaler[0]) / scaler[1])

    @torch.no_grad()
    def take_over(self, earlier: Order) -> None:
        """Symbols keep their ids from one model to the next, though there may be more or fewer of them."""
        old = earlier.state_dict()
        for name, tensor in self.state_dict().items():
            rows = slice(min(len(tensor), len(old[name]))) if tensor.ndim else ...
            tensor[rows] = old[name][rows].to(tensor.device)

    def steps(self, trails: Trails, tokens: Tokens, rows: Array) -> Steps:
        trails = trails.take(rows)
        index, real = padded_index(trails, np.arange(len(rows)), left=False)
        gap, (mean, deviation) = gaps_of(trails), as_array(self.gap_scaler)
        hour = phase(trails.time, DAY)
        clock = np.column_stack(
            [np.where(gap > 0, (np.log1p(gap) - mean) / deviation, 0), gap == 0, np.sin(hour), np.cos(hour)]
        )
        columns = (tokens.symbols_of(trails).take(index, axis=0), clock.take(index, axis=0), real)
        return Steps(*(torch.from_numpy(column).to(self.axes.device) for column in columns))

    def read(self, steps: Steps) -> Tensor:
        return self.encoder(torch.cat([self.symbols(steps.symbols).sum(2), steps.clock], dim=2))[0]

    def loss(self, steps: Steps) -> Tensor:
        followed = steps.real[:, 1:]
        states, clock = self.read(steps)[:, :-1][followed], steps.clock[:, 1:][followed]
        symbols = functional.log_softmax(self.next_symbol(states), dim=1).gather(
            1, steps.symbols[:, 1:][followed].long()
        )
        gap = torch.bucketize(clock[:, 0].contiguous(), self.gap_edges) * (clock[:, 1] == 0)
        return functional.cross_entropy(self.next_gap(states), gap) - symbols.mean()

    @torch.inference_mode()
    def states(self, trails: Trails, tokens: Tokens) -> Array:
        trails = trails.last(self.max_events)
        pooled = np.zeros((len(trails), 2 * _STATE), np.float32)
        size = max(1, _STEPS_AT_ONCE * len(trails) // max(1, len(trails.time)))
        for rows in length_buckets(trails.lengths, size):
            steps = self.steps(trails, tokens, rows)
            states, lengths = self.read(steps), steps.real.sum(1)
            last = states[torch.arange(len(rows), device=states.device), lengths - 1]
            total = torch.bmm(steps.real[:, None].to(states.dtype), states)[:, 0]
            pooled[rows] = as_array(torch.cat([last, total / lengths[:, None].sqrt()], dim=1))
        return pooled

    def columns(self, trails: Trails, tokens: Tokens) -> Array:
        return self.states(trails, tokens) @ as_array(self.axes)[:, : int(self.width)]

    def fit_axes(self, trails: Trails, tokens: Tokens, width: int, rng: np.random.Generator) -> None:
        earlier = as_array(self.axes)[:, : int(self.width)].copy()
        axes = principal_axes(self.states(trails, tokens), width, earlier, rng)
        store(self.axes, np.pad(axes, [(0, 0), (0, 2 * _STATE - axes.shape[1])]))
        store(self.width, axes.shape[1])
