"""Embedding events that are passed in. They are read as ingest would read them, and nothing is stored."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from tasa import clock
from tasa.config import DEFAULT_SOURCE, Source, changed
from tasa.db import Database
from tasa.embedding.point_in_time import vectors_at
from tasa.embedding.vectors import Vectors
from tasa.errors import BadFile
from tasa.events.hashes import hashed
from tasa.events.mapping import Mapping
from tasa.reading.open import frame_table
from tasa.reading.table import ROW
from tasa.store.events import CATEGORIES

if TYPE_CHECKING:
    from tasa.embedding.embedder import Embedder

_ORIGIN = "The trail"


def embed_events(
    embedder: Embedder, events: pl.DataFrame, as_of: int, *, cut: bool, strip_personal_data: bool = True
) -> tuple[pl.Series, Vectors]:
    """One vector for each user, in order of appearance. With no `user_id` column, the events are one trail.

    With `cut`, events from `as_of` onwards are left out; without, a trail that runs past it is read at its own end.
    """
    anonymous = frame_table(events, _ORIGIN).find("user_id") is None
    parsed = _parse(events.with_columns(user_id=pl.lit("-")) if anonymous else events, strip_personal_data)
    ends = parsed.group_by("user_id", maintain_order=True).agg(pl.col("timestamp").max() + 1)
    times = np.full(len(ends), as_of) if cut else np.maximum(ends["timestamp"].to_numpy(), as_of)
    with Database() as db:
        db.view("events", hashed(parsed, DEFAULT_SOURCE, 0, ""))
        vectors = vectors_at(db, embedder, ends["user_id"], times)
    return ends["user_id"].clear(len(ends)) if anonymous else ends["user_id"], vectors


def _parse(events: pl.DataFrame, strip_personal_data: bool) -> pl.DataFrame:
    """The columns are those of `tasa export events`."""
    if events.is_empty():
        raise BadFile(_ORIGIN, "it holds no events.")
    events = events.with_columns(pl.lit(None).alias(name) for name in CATEGORIES[1:] if name not in events.columns)
    first = frame_table(events, _ORIGIN).find("category")
    events = events if first else events.with_columns(category=None)
    order = "position" if "position" in events.columns else None
    source = Source(category_column=CATEGORIES, order_column=order, strip_personal_data=strip_personal_data)
    mapping = Mapping(table := frame_table(events, _ORIGIN), DEFAULT_SOURCE, source, clock.latest_event())
    batch = next(table.batches)
    parsed = mapping.events(batch)
    date_order = mapping.times.settle_date_order(_ORIGIN, None, "ISO dates")
    decimal = mapping.numbers.settled(_ORIGIN, "plain numbers")
    if date_order or decimal != ".":
        source = changed(source, date_order=date_order, decimal=decimal)
        parsed = Mapping(table, DEFAULT_SOURCE, source, mapping.latest).events(batch)
    for row, reason in parsed.drop_nulls("reason").select(ROW, "reason").head(1).iter_rows():
        raise BadFile(_ORIGIN, f"event {row}: {reason}.")
    return parsed
