"""Trails as the padded tensors that an autoencoder reads."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tasa.clock import SECOND
from tasa.models.batches import padded_index
from tasa.models.trails import Array, Trails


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
