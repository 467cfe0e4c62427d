"""The base class of the parts that are fitted with NumPy, and the scaler that ends every vector."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import nn

from tasa.core.trails import Array

_MIN_DEVIATION = 0.05  # a column that barely varies is not blown up, and its rounding errors with it


class Fitted(nn.Module):
    """A module whose NumPy attributes belong to its state dict. They stay on the CPU, and may have any shape."""

    def _arrays(self) -> dict[str, Array]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        for name, array in self._arrays().items():
            destination[prefix + name] = torch.from_numpy(np.array(array, order="C"))

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *arguments: Any, **named: Any) -> None:
        for name in self._arrays():
            setattr(self, name, state_dict.pop(prefix + name).cpu().numpy().copy())
        super()._load_from_state_dict(state_dict, prefix, *arguments, **named)


class Scaler(Fitted):
    """asinh of each column's distance from its median, in units of its deviation.

    Most users have none of a given taste and a few have a great deal. Without the asinh those few, and bots, steer
    a linear model.
    """

    def __init__(self, width: int = 0) -> None:
        super().__init__()
        self.median: Array = np.zeros(width, np.float32)
        self.deviation: Array = np.ones(width, np.float32)
        self.weight: Array = np.ones(width, np.float32)  # 1, but in weights of format 1

    def fit(self, columns: Array, units: Array | float = 1.0) -> None:
        """`units` is how many deviations make one unit of each column."""
        self.median = np.median(np.ascontiguousarray(columns.T), axis=1).astype(np.float32)
        self.deviation = (units * np.maximum(columns.std(axis=0, dtype=np.float64), _MIN_DEVIATION)).astype(np.float32)
        self.weight = np.ones(columns.shape[1], np.float32)

    def standardised(self, columns: Array) -> Array:
        return (columns - self.median) / self.deviation

    def scaled(self, columns: Array) -> Array:
        size = np.abs(standard := self.standardised(columns))
        return np.copysign(np.log(size + np.sqrt(size * size + 1)), standard) * self.weight  # see `log1p`


def product(left: Array, right: Array) -> Array:
    """A matrix product in double precision, so that a row's result does not depend on the other rows.

    It is PyTorch's, because NumPy's own threads would compete with those that share out the trails.
    """
    return (torch.from_numpy(left).double() @ torch.from_numpy(right).double()).float().numpy()


def log1p(values: Array) -> Array:
    """On most processors NumPy's `log` is six times as fast as its `log1p` or `arcsinh`, and exact enough here."""
    return np.log(1 + values)


def signed_log(values: Array) -> Array:
    return np.copysign(log1p(np.abs(values)), values)
