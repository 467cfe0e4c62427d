"""Each user's trail, and vector, as it stood at a given time: from the events before that time, and no others."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
import pyarrow.compute as pc

from tasa.db import Database
from tasa.embedding.vectors import Vectors
from tasa.models.trails import Array, Trails, split_by_size
from tasa.trails.build import Selection, read_trails
from tasa.trails.vocabulary import Vocabulary

if TYPE_CHECKING:
    from tasa.embedding.embedder import Embedder

_EVENTS_AT_ONCE = 2_000_000


def trails_at(db: Database, vocabulary: Vocabulary, users: pl.Series, times: Array) -> Iterator[tuple[Array, Trails]]:
    """Groups of requests, by their row, with their trails. Requests that have no events are left out."""
    if users.is_empty():
        return
    requested = users.to_arrow()
    selection = Selection(until=int(times.max()), users=users.unique().drop_nulls().to_arrow())
    for part in read_trails(db, vocabulary, selection):
        trail = pc.index_in(requested, part.users.cast(requested.type)).fill_null(-1).to_numpy()
        rows = np.flatnonzero(trail >= 0)
        starts, stops = part.trails.offsets[trail[rows]], part.trails.cut(trail[rows], times[rows])
        rows, starts, stops = (column[stops > starts] for column in (rows, starts, stops))
        for group in split_by_size(stops - starts, _EVENTS_AT_ONCE):
            yield rows[group], part.trails.spans(starts[group], stops[group])


def vectors_at(db: Database, embedder: Embedder, users: pl.Series, times: Array) -> Vectors:
    blocks = np.full((len(users), embedder.stored_dimensions), np.nan, np.float32)
    last_event, seen = np.zeros(len(users), np.int64), np.zeros(len(users), bool)
    for rows, trails in trails_at(db, embedder.vocabulary, users, times):
        blocks[rows], last_event[rows], seen[rows] = embedder.encode(trails), trails.last_time, True
    return Vectors.at(times, blocks, last_event, seen, embedder.card.idle)
