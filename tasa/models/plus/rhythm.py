"""Rhythm: how much, how often, when and for what amounts a user acts."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from tasa.core.trails import Array, Trails
from tasa.models.plus.buffers import as_array, store
from tasa.models.plus.statistics import statistics
from tasa.models.plus.tokens import Tokens

_CONSTANT = 1e-3  # the deviation below which a statistic is the same for everyone
_SAME = 0.999  # the correlation above which it only repeats another


class Rhythm(nn.Module):
    """The first few `statistics` that tell this log's users apart."""

    time_scale: Tensor  # microseconds
    chosen: Tensor
    width: Tensor  # how many of `chosen` are in use

    def __init__(self, max_width: int) -> None:
        super().__init__()
        self.register_buffer("time_scale", torch.ones((), dtype=torch.float64))
        self.register_buffer("chosen", torch.zeros(max_width, dtype=torch.int64))
        self.register_buffer("width", torch.zeros((), dtype=torch.int64))

    def columns(self, trails: Trails, tokens: Tokens) -> Array:
        return self._table(trails, tokens)[:, as_array(self.chosen)[: int(self.width)]]

    def fit(self, trails: Trails, tokens: Tokens, time_scale: float) -> None:
        store(self.time_scale, time_scale)
        table = self._table(trails, tokens).astype(np.float64)
        deviation = table.std(axis=0)
        standard = (table - table.mean(axis=0)) / np.maximum(deviation, _CONSTANT)
        correlation = np.abs(standard.T @ standard) / len(table)
        chosen: list[int] = []
        for index in np.flatnonzero(deviation > _CONSTANT):
            if len(chosen) < len(self.chosen) and not (correlation[index, chosen] > _SAME).any():
                chosen.append(int(index))
        store(self.chosen[: len(chosen)], np.array(chosen))
        store(self.width, len(chosen))

    def _table(self, trails: Trails, tokens: Tokens) -> Array:
        return np.array(list(statistics(trails, tokens, float(self.time_scale)).values()), np.float32).T
