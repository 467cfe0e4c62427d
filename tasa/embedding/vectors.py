"""Whole vectors as readers get them: one row for each request, with a status in place of a made-up vector."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from tasa.models.idle import IdleCurves
from tasa.models.trails import Array
from tasa.store.embeddings import as_lists

OK = "ok"
UNKNOWN_USER = "unknown_user"  # no events, or none before the time asked for
NO_KNOWN_ACTIVITY = "no_known_activity"  # events, but none that the model can say anything about
STATUSES = (OK, UNKNOWN_USER, NO_KNOWN_ACTIVITY)


@dataclass(frozen=True)
class Vectors:
    values: Array  # NaN rows where there is no vector
    seen: Array  # whether the user has any event
    last_event: Array
    status: Array  # indexes into STATUSES

    @staticmethod
    def at(times: Array | int, blocks: Array, last_event: Array, seen: Array, idle: IdleCurves) -> Vectors:
        """Add the columns that depend on how long each user has been idle at `times`."""
        values = idle.append_to(blocks, np.maximum(times - last_event, 1))
        status = np.where(seen, 2 * np.isnan(blocks[:, 0]), 1)
        if status.any():
            values[status > 0] = np.nan
        return Vectors(values, seen, last_event, status)

    def frame(self, users: pl.Series, model_version: int | None, *, wide: bool = False) -> pl.DataFrame:
        last_event = pl.Series(self.last_event).set(pl.Series(~self.seen), None).cast(pl.Datetime("us", "UTC"))
        return pl.DataFrame([users.alias("user_id"), *vector_columns(self.values, wide=wide)]).with_columns(
            status=pl.Series(STATUSES).gather(self.status),
            model_version=pl.Series([model_version], dtype=pl.Int64).new_from_index(0, len(users)),
            last_event_at=last_event,
        )


def vector_columns(values: Array, *, wide: bool) -> list[pl.Series]:
    if wide:
        return [pl.Series(f"embedding_{i}", column, nan_to_null=True) for i, column in enumerate(values.T.copy())]
    return [pl.Series("embedding", as_lists(values))]
