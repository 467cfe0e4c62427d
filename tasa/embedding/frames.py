"""Embedding events that are passed in. They are read as ingest would read them, and nothing is stored."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from tasa.config import DEFAULT_SOURCE, Source, changed
from tasa.core import clock
from tasa.core.errors import BadFile
from tasa.core.schema import CATEGORIES
from tasa.embedding.vectors import Vectors, vectors_at
from tasa.ingest.frames import frame_table
from tasa.ingest.ids import as_text
from tasa.ingest.mapping import Mapping, hashed
from tasa.ingest.personal_data import strip_column
from tasa.ingest.table import ROW
from tasa.store.db import Database
from tasa.trails.vocabulary import Vocabulary

if TYPE_CHECKING:
    from tasa.embedding.fitted import FittedModel

_ORIGIN = "The trail"


def embed_events(
    fitted: FittedModel, events: pl.DataFrame, as_of: int, *, cut: bool, stripped: dict[str, bool] | None = None
) -> tuple[pl.Series, Vectors]:
    """One vector for each user, in order of appearance. With no `user_id` column, the events are one trail.

    With `cut`, events from `as_of` onwards are left out; without, a trail that runs past it is read at its own end.
    `stripped` says which sources are stripped of personal data, for those that the model has no record of.
    """
    given = frame_table(events, _ORIGIN)
    anonymous = given.find("user_id") is None
    parsed = _parse(events.with_columns(user_id=pl.lit("-")) if anonymous else events)
    has_ties = parsed["user_id", "timestamp"].is_duplicated().any()
    needed = dict.fromkeys(fitted.attributes + fitted.metadata.tie_breakers * has_ties)
    if missing := [name for name in needed if given.find(name) is None]:
        raise BadFile(_ORIGIN, f"it lacks columns that the model reads: {', '.join(missing)}. They may hold nulls.")
    parsed = _stripped(parsed, fitted.vocabulary, (stripped or {}) | fitted.metadata.recipe.stripped)
    ends = parsed.group_by("user_id", maintain_order=True).agg(pl.col("timestamp").max() + 1)
    times = np.full(len(ends), as_of) if cut else np.maximum(ends["timestamp"].to_numpy(), as_of)
    with Database() as db:
        db.view("events", hashed(parsed, DEFAULT_SOURCE, 0, ""))
        vectors = vectors_at(db, fitted, ends["user_id"], times)
    return ends["user_id"].clear(len(ends)) if anonymous else ends["user_id"], vectors


def _parse(events: pl.DataFrame) -> pl.DataFrame:
    """The columns are those of `tasa export events`."""
    if events.is_empty():
        raise BadFile(_ORIGIN, "it holds no events.")
    given = frame_table(events, _ORIGIN)
    absent = [name for name in (*CATEGORIES, "position", "source") if given.find(name) is None]
    events = events.with_columns(pl.lit(None).alias(name) for name in absent)
    source = Source(category_column=CATEGORIES, order_column="position", strip_personal_data=False)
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
    return parsed.with_columns(source=as_text(batch[given.find("source") or "source"]))


def _stripped(events: pl.DataFrame, vocabulary: Vocabulary, by_source: dict[str, bool]) -> pl.DataFrame:
    """Strip the rows whose source is stripped. A text that the model knows is in its stored form already."""
    choices = set(by_source.values()) or {True}
    usual = choices.pop() if len(choices) == 1 else None
    wanted = events["source"].replace_strict(by_source, default=usual, return_dtype=pl.Boolean)
    for name in ("activity", *CATEGORIES):
        texts, stripped = events[name], strip_column(events[name])
        if not (changes := texts.ne_missing(stripped)).any():
            continue
        known = vocabulary.activities["activity"] if name == "activity" else vocabulary.categories["category"]
        changes &= ~texts.is_in(pl.Series(known).implode()) & wanted
        if changes.has_nulls():
            names = ", ".join(by_source)
            raise BadFile(_ORIGIN, f"only some sources are stripped of personal data. Give each `source`: {names}.")
        events = events.with_columns(stripped.zip_with(changes, texts).alias(name))
    return events
