"""Vectors as readers get them, and each user's trail and vector as of a given time."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from tasa.core.idle import IdleCurves
from tasa.core.schema import TIME
from tasa.core.trails import Array, Trails, split_by_size
from tasa.store.db import Database
from tasa.store.embeddings import as_lists
from tasa.trails.build import Selection, UserTrails, read_trails
from tasa.trails.vocabulary import Vocabulary

if TYPE_CHECKING:
    from tasa.embedding.fitted import FittedModel

OK = "ok"
UNKNOWN_USER = "unknown_user"  # no events, or none before the time asked for
NO_KNOWN_ACTIVITY = "no_known_activity"  # events, but none that the model can say anything about
STATUSES = (OK, UNKNOWN_USER, NO_KNOWN_ACTIVITY)
_EVENTS_AT_ONCE = 2_000_000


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
        """The columns are made by Arrow, since each call of Polars takes longer than a small answer's own work."""
        others = {
            "status": pa.array(STATUSES).take(self.status),
            "model_version": pa.repeat(pa.scalar(model_version, pa.int64()), len(users)),
            "last_event_at": pa.array(self.last_event, TIME, mask=~self.seen),
        }
        columns = [users.alias("user_id"), *vector_columns(self.values, wide=wide)]
        return pl.DataFrame([*columns, *(pl.Series(name, values) for name, values in others.items())])


def vector_columns(values: Array, *, wide: bool) -> list[pl.Series]:
    if wide:
        return [pl.Series(f"embedding_{i}", column, nan_to_null=True) for i, column in enumerate(values.T.copy())]
    return [pl.Series("embedding", as_lists(values))]


def trails_at(
    db: Database,
    vocabulary: Vocabulary,
    users: pl.Series,
    times: Array,
    view: str = "events",
    longest: int = sys.maxsize,
) -> Iterator[tuple[Array, Trails]]:
    """Groups of requests, by their row, with their trails. Requests that have no events are left out."""
    if not users.is_empty():
        selection = Selection(until=int(times.max()), users=users.unique().drop_nulls().to_arrow(), view=view)
        yield from _requested(read_trails(db, vocabulary, selection), users, times, longest)


def _requested(
    parts: Iterable[UserTrails], users: pl.Series, times: Array, longest: int
) -> Iterator[tuple[Array, Trails]]:
    requested = users.to_arrow()
    for part in parts:
        trail = pc.index_in(requested, part.users.cast(requested.type)).fill_null(-1).to_numpy()
        rows = np.flatnonzero(trail >= 0)
        rows = rows[np.argsort(trail[rows], kind="stable")]
        starts, stops = part.trails.offsets[trail[rows]], part.trails.cut(trail[rows], times[rows])
        starts = stops - np.minimum(stops - starts, longest)
        rows, starts, stops = (column[stops > starts] for column in (rows, starts, stops))
        if np.array_equal(starts, part.trails.offsets[:-1]) and np.array_equal(stops, part.trails.offsets[1:]):
            yield rows, part.trails
            continue
        for group in split_by_size(stops - starts, _EVENTS_AT_ONCE):
            yield rows[group], part.trails.spans(starts[group], stops[group])


def vectors_at(
    db: Database, fitted: FittedModel, users: pl.Series, times: Array, built: Iterable[UserTrails] | None = None
) -> Vectors:
    """`built` are the users' trails, if they have been read already."""
    longest = fitted.model.longest_trail
    if built is None:
        return vectors_of(fitted, trails_at(db, fitted.vocabulary, users, times, longest=longest), times)
    return vectors_of(fitted, _requested(built, users, times, longest), times)


def vectors_of(fitted: FittedModel, groups: Iterable[tuple[Array, Trails]], times: Array) -> Vectors:
    """A vector for each of `times`. Each group gives some rows their trails."""
    blocks = np.full((len(times), fitted.stored_dimensions), np.nan, np.float32)
    last_event, seen = np.zeros(len(times), np.int64), np.zeros(len(times), bool)
    for rows, trails in groups:
        blocks[rows], last_event[rows], seen[rows] = fitted.encode(trails), trails.last_time, True
    return Vectors.at(times, blocks, last_event, seen, fitted.metadata.idle)
