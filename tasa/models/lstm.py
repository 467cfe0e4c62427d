"""The LSTM of the sequence autoencoders, and the padded tensors that it reads."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from tasa.core.clock import SECOND
from tasa.core.trails import Array, Trails
from tasa.models.batches import padded_index
from tasa.models.devices import recurrent

State = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class Steps:
    """What an LSTM reads, as trails × steps."""

    activity: Tensor
    stop: Tensor  # the stop feature τ
    gap: Tensor  # seconds since the step before
    real: Tensor  # false on padding

    def at(self, step: int, activity: Tensor) -> Steps:
        """One step, with other activities in place of its own."""
        column = slice(step, step + 1)
        return Steps(activity[:, None], self.stop[:, column], self.gap[:, column], self.real[:, column])


@dataclass(frozen=True)
class Batch:
    encoder: Steps  # a_1 … a_L, end; padded on the left
    decoder: Steps  # start, a_1 … a_L; padded on the right
    target: Tensor  # a_1 … a_L, end; aligned with the decoder


def steps_of(trails: Trails, rows: Array, token: int, device: torch.device, *, encoder: bool) -> Steps:
    """The encoder's steps close with `token` (τ = 1); the decoder's open with it (τ = 0)."""
    index, real = padded_index(trails, rows, left=encoder)
    # Time runs from the trail's first event: with Unix times, every τ would be about 1.
    elapsed = trails.time[index] - trails.time[trails.offsets[rows], None]
    duration = elapsed[:, -1:]
    stop = np.where(duration > 0, elapsed / np.maximum(duration, 1), 1.0)
    gap = np.diff(elapsed, axis=1, prepend=0) / SECOND

    def with_token(columns: Array, extra: float, dtype: type) -> Tensor:
        joined: Array = np.full((len(rows), columns.shape[1] + 1), extra, dtype)
        joined[:, slice(-1) if encoder else slice(1, None)] = columns
        return torch.from_numpy(joined).to(device)

    return Steps(
        activity=with_token(trails.activity[index], token, np.int64),
        stop=with_token(stop, 1.0 if encoder else 0.0, np.float32),
        gap=with_token(gap, 0.0, np.float32),
        real=with_token(real, True, np.bool_),
    )


class Lstm(nn.Module):
    """Equations 3 to 8.

    The biases are the weights of an extra input that is 1 on real steps and 0 on padding. A zero state then passes
    unchanged through padding on the left, so trails of unequal length share the fused kernel with no packing.
    """

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.fused = nn.LSTM(inputs + 1, width, bias=False, batch_first=True)
        with torch.no_grad():
            for gate in (*self.input_weights.chunk(4), *self.state_weights.chunk(4)):
                gate.copy_(nn.init.orthogonal_(torch.empty(gate.shape)))
            self.biases.zero_()
            self.biases[width : 2 * width] = 1.0  # the forget gate starts open

    @property
    def input_weights(self) -> Tensor:
        """W, for the gates in the order input, forget, candidate, output."""
        return self.fused.get_parameter("weight_ih_l0")[:, :-1]

    @property
    def state_weights(self) -> Tensor:
        return self.fused.get_parameter("weight_hh_l0")

    @property
    def biases(self) -> Tensor:
        return self.fused.get_parameter("weight_ih_l0")[:, -1]

    def forward(self, inputs: Tensor, steps: Steps, state: State | None = None) -> tuple[Tensor, State]:
        real = steps.real.T[..., None].to(inputs.dtype)
        by_step = torch.cat([inputs.transpose(0, 1), real], dim=2).mul_(real)  # laid out as the kernel reads it
        return recurrent(self.fused, by_step.transpose(0, 1), state)
