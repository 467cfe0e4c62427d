"""Order: TASA's sequence encoder, reading the newest events with their gaps and hours."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tasa.core.clock import DAY
from tasa.core.trails import Array, Trails
from tasa.models.batches import padded_index, step_buckets
from tasa.models.devices import each_trail, steps_at_once
from tasa.models.plus.axes import principal_axes
from tasa.models.plus.buffers import as_array, store
from tasa.models.plus.statistics import gaps_of, phase
from tasa.models.plus.tokens import Tokens

_INPUTS = 24
_CLOCK_INPUTS = 4
_STATE = 48
_LATER_WEIGHT = 4.0  # the symbols to come are what makes the state remember, but their gradient is faint
_GAP_CLASSES = 8


@dataclass(frozen=True)
class Steps:
    """Trails × steps, padded on the right."""

    symbols: Tensor  # with a last axis for the activity and the categories
    clock: Tensor  # with a last axis for the log gap, whether there is no gap, and the hour as a point on a circle
    real: Tensor


class Order(nn.Module):
    """An LSTM that learns to predict the next gap, the next symbols, and the mix of all later ones.

    The columns are the principal components of its last state and the sum of its states.
    """

    gap_scaler: Tensor  # the mean and the deviation of log gaps
    gap_edges: Tensor  # between the classes of the next gap; class 0 is no gap
    axes: Tensor
    width: Tensor  # how many of the axes are in use

    def __init__(self, tokens: Tokens, max_events: int) -> None:
        super().__init__()
        self.max_events = max_events
        self.symbols = nn.Embedding(tokens.symbols, _INPUTS)
        self.encoder = nn.LSTM(_INPUTS + _CLOCK_INPUTS, _STATE, batch_first=True)
        self.next_symbol = nn.Linear(_STATE, tokens.symbols)
        self.later_symbols = nn.Linear(_STATE, tokens.symbols)
        self.next_gap = nn.Linear(_STATE, _GAP_CLASSES)
        self.register_buffer("gap_scaler", torch.tensor([0.0, 1.0]))
        self.register_buffer("gap_edges", torch.zeros(_GAP_CLASSES - 2))
        self.register_buffer("axes", torch.zeros(2 * _STATE, 2 * _STATE))
        self.register_buffer("width", torch.zeros((), dtype=torch.int64))

    def fit_gaps(self, trails: Trails) -> None:
        gaps = np.log1p(gaps_of(trails.last(self.max_events)))
        gaps = gaps[gaps > 0]
        if len(gaps):
            mean, deviation = gaps.mean(), max(gaps.std(), 0.1)
            store(self.gap_scaler, np.array([mean, deviation]))
            store(self.gap_edges, (np.quantile(gaps, np.linspace(0, 1, _GAP_CLASSES)[1:-1]) - mean) / deviation)

    @torch.no_grad()
    def take_over(self, earlier: Order) -> None:
        """Symbols keep their ids from one model to the next, though there may be more or fewer of them."""
        old = earlier.state_dict()
        for name, tensor in self.state_dict().items():
            rows = slice(min(len(tensor), len(old[name]))) if tensor.ndim else ...
            tensor[rows] = old[name][rows].to(tensor.device)

    def steps(self, trails: Trails, tokens: Tokens, rows: Array) -> Steps:
        """The newest events of the trails `rows`."""
        stops = trails.offsets[rows + 1]
        trails = trails.spans(np.maximum(trails.offsets[rows], stops - self.max_events), stops)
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
        gap = (1 + torch.bucketize(clock[:, 0].contiguous(), self.gap_edges)) * (clock[:, 1] == 0)
        symbols = steps.symbols[:, 1:].long()
        share = (followed[..., None] / symbols.shape[2]).expand(symbols.shape)
        coming = share.new_zeros(*followed.shape, self.symbols.num_embeddings).scatter_add_(2, symbols, share)
        later = coming.flip(1).cumsum(1).flip(1)[followed]
        return (
            functional.cross_entropy(self.next_gap(states), gap)
            - functional.log_softmax(self.next_symbol(states), dim=1).gather(1, symbols[followed]).mean()
            + _LATER_WEIGHT * functional.cross_entropy(self.later_symbols(states), later / later.sum(1, keepdim=True))
        )

    @torch.inference_mode()
    def states(self, trails: Trails, tokens: Tokens) -> Array:
        read = np.minimum(trails.lengths, self.max_events)
        pooled = np.zeros((len(trails), 2 * _STATE), np.float32)
        for rows in step_buckets(read, steps_at_once(self.axes.device)):
            steps = self.steps(trails, tokens, rows)
            states, lengths = self.read(steps), steps.real.sum(1)
            last = states[torch.arange(len(rows), device=states.device), lengths - 1]
            total = torch.bmm(steps.real[:, None].to(states.dtype), states)[:, 0]
            pooled[rows] = as_array(torch.cat([last, total / lengths[:, None].sqrt()], dim=1))
        return pooled

    def columns(self, trails: Trails, tokens: Tokens) -> Array:
        # Not by numpy, whose own threads would then spin on the cores that the LSTM needs.
        return as_array(torch.from_numpy(self.states(trails, tokens)) @ self.axes[:, : int(self.width)].cpu())

    def fit_axes(self, trails: Trails, tokens: Tokens, width: int, rng: np.random.Generator) -> None:
        earlier = as_array(self.axes)[:, : int(self.width)].copy()
        states = each_trail(lambda some: self.states(some, tokens), trails, 2 * _STATE, self.axes.device)
        axes = principal_axes(states, width, earlier, rng)
        store(self.axes, np.pad(axes, [(0, 0), (0, 2 * _STATE - axes.shape[1])]))
        store(self.width, axes.shape[1])
