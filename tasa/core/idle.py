"""The columns that are computed from idle time when a vector is read, so that idle users cost nothing to keep."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tasa.core.clock import SECOND
from tasa.core.trails import Array


@dataclass(frozen=True)
class IdleCurves:
    """Each column is piecewise linear in log(1 + idle seconds), and flat beyond the outermost knots."""

    knots: list[float] = field(default_factory=list)
    columns: list[list[float]] = field(default_factory=list)

    @cached_property
    def _table(self) -> Array:
        return np.array([self.knots, *self.columns])

    def append_to(self, stored: Array, idle: Array) -> Array:
        """Whole vectors, from stored blocks and the microseconds since each user's last event."""
        if not self.columns:
            return stored
        position = np.log1p(idle / SECOND)
        vectors = np.empty((len(stored), stored.shape[1] + len(self.columns)), np.float32)
        vectors[:, : stored.shape[1]] = stored
        for index, column in enumerate(self._table[1:], stored.shape[1]):
            vectors[:, index] = np.interp(position, self._table[0], column)
        return vectors
