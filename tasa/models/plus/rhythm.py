"""Rhythm: how much, how often, when and for what amounts a user acts."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from tasa.models.plus.statistics import statistics
from tasa.models.plus.tokens import Tokens, as_array, store
from tasa.models.trails import Array, Trails

MAX_WIDTH = 48
_LIMIT = 6.0  # deviations from the mean, beyond which an outlier is cut back
_SAME = 0.999  # the correlation at which a statistic only repeats another


class Rhythm(nn.Module):
    """The first few `statistics` that tell this log's users apart, standardised."""

    time_scale: Tensor  # microseconds
    chosen: Tensor
    mean: Tensor
    deviation: Tensor
    width: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("time_scale", torch.ones((), dtype=torch.float64))
        self.register_buffer("chosen", torch.zeros(MAX_WIDTH, dtype=torch.int64))
        self.register_buffer("mean", torch.zeros(MAX_WIDTH, dtype=torch.float64))
        self.register_buffer("deviation", torch.ones(MAX_WIDTH, dtype=torch.float64))
        self.register_buffer("width", torch.zeros((), dtype=torch.int64))

    def table(self, trails: Trails, tokens: Tokens) -> Array:
        return np.array(list(statistics(trails, tokens, float(self.time_scale)).values()), np.float64).T

    def columns(self, trails: Trails, tokens: Tokens) -> Array:
        chosen, mean, deviation = (as_array(x)[: int(self.width)] for x in (self.chosen, self.mean, self.deviation))
        return np.clip((self.table(trails, tokens)[:, chosen] - mean) / deviation, -_LIMIT, _LIMIT).astype(np.float32)

    def fit(self, trails: Trails, tokens: Tokens, width: int, time_scale: float) -> None:
        store(self.time_scale, time_scale)
        table = self.table(trails, tokens)
        mean, deviation = table.mean(axis=0), table.std(axis=0)
        standard = (table - mean) / np.maximum(deviation, 1e-9)
        correlation = np.abs(standard.T @ standard) / len(table)
        chosen: list[int] = []
        for index in np.flatnonzero(deviation > 1e-3):
            if len(chosen) < width and not (correlation[index, chosen] > _SAME).any():
                chosen.append(index)
        for buffer, values in (
            (self.chosen, np.array(chosen)),
            (self.mean, mean[chosen]),
            (self.deviation, deviation[chosen]),
        ):
            store(buffer[: len(chosen)], values)
        store(self.width, len(chosen))
