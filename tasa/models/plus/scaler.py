"""The last step of a vector: columns of one size, with no long tails."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from tasa.core.trails import Array
from tasa.models.plus.buffers import as_array, store

_MIN_DEVIATION = 0.05  # a column that barely varies is not blown up, and its rounding errors with it


class Scaler(nn.Module):
    """asinh of each column's distance from its median, in deviations, times the column's weight.

    Most users have none of a given taste and a few have a great deal. Without the asinh those few, and bots, steer
    a linear model.
    """

    median: Tensor
    deviation: Tensor
    weight: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("median", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))
        self.register_buffer("weight", torch.ones(width))

    def fit(self, columns: Array, weights: Array) -> None:
        store(self.median, np.median(columns, axis=0))
        store(self.deviation, np.maximum(columns.std(axis=0, dtype=np.float64), _MIN_DEVIATION))
        store(self.weight, weights)

    def standardised(self, columns: Array) -> Array:
        return (columns - as_array(self.median)) / as_array(self.deviation)

    def scaled(self, columns: Array) -> Array:
        return np.arcsinh(self.standardised(columns)) * as_array(self.weight)
