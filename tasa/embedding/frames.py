"""Vectors for frames that are passed in: events, which are read as ingest reads them, and rows to join."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from tasa.config import DEFAULT_SOURCE, FileFormat, Source
from tasa.core import clock
from tasa.core.errors import BadFile, TasaError
from tasa.core.schema import CATEGORIES, STANDARD_ATTRIBUTES, attributes_in, kind_of, public_names
from tasa.core.trails import Array
from tasa.embedding.vectors import Vectors, vectors_at
from tasa.ingest.frames import Frame, FrameInput, append_columns, to_polars
from tasa.ingest.ids import as_text, user_ids
from tasa.ingest.lists import read_times
from tasa.ingest.mapping import Mapping, hashed
from tasa.ingest.parsing import Parser, read_settled
from tasa.ingest.personal_data import strip_column
from tasa.ingest.table import ROW, Table
from tasa.store.db import Database
from tasa.trails.vocabulary import Vocabulary

if TYPE_CHECKING:
    from tasa.embedding.fitted import FittedModel

_ORIGIN = "The trail"
_CURES = {"date_order": "ISO dates", "decimal": "plain numbers"}


def embed_events(
    fitted: FittedModel, events: pl.DataFrame, as_of: int, *, cut: bool, stripped: dict[str, bool] | None = None
) -> tuple[pl.Series, Vectors]:
    """One vector for each user, in order of appearance. With no `user_id` column, the events are one trail.

    With `cut`, events from `as_of` onwards are left out; without, a trail that runs past it is read at its own end.
    `stripped` says which sources are stripped of personal data, for those that the model has no record of.
    """
    anonymous = FrameInput(events).open().find("user_id") is None
    parsed = _parse(events.with_columns(user_id=pl.lit("-")) if anonymous else events, fitted)
    parsed = _stripped(parsed, fitted.vocabulary, (stripped or {}) | fitted.metadata.recipe.stripped)
    ends = parsed.group_by("user_id", maintain_order=True).agg(pl.col("timestamp").max() + 1)
    times = np.full(len(ends), as_of) if cut else np.maximum(ends["timestamp"].to_numpy(), as_of)
    with Database() as db:
        db.view("events", hashed(parsed, DEFAULT_SOURCE, ""))
        vectors = vectors_at(db, fitted, ends["user_id"], times)
    return ends["user_id"].clear(len(ends)) if anonymous else ends["user_id"], vectors


def _parse(events: pl.DataFrame, fitted: FittedModel) -> pl.DataFrame:
    """The columns are those of `tasa export events`."""
    if events.is_empty():
        raise BadFile(_ORIGIN, "it holds no events.")
    given, vocabulary = FrameInput(events, _ORIGIN).open(), fitted.vocabulary
    names = public_names([*STANDARD_ATTRIBUTES, *vocabulary.attributes, "position", "source"])
    found = {column: given.find(column) or given.find(name) for column, name in names.items()}
    required = (given.require(name, "that name") for name in ("user_id", "timestamp", "activity"))
    columns = [pl.lit(events[name] if name else None).alias(column) for column, name in found.items()]
    frame = FrameInput(events.select(*(events[name] for name in required), *columns), _ORIGIN)

    zones = set(vocabulary.timezones.values())
    source = Source(
        category_column=CATEGORIES,
        attributes={column: kind_of(column) for column in vocabulary.attributes if column not in STANDARD_ATTRIBUTES},
        order_column="position",
        timezone=min(zones) if len(zones) == 1 else "UTC",
        strip_personal_data=False,
    )

    def read(form: Source, parser: Parser) -> pl.DataFrame:
        mapping = Mapping(table := frame.open(), form, parser, lambda name: _CURES.get(name, name), identifies=False)
        rows = pl.concat(mapping.events(batch).with_columns(as_text(batch["source"])) for batch in table.batches)
        if unreadable := list(mapping.findings.blanked):
            raise BadFile(_ORIGIN, f"the column {names[unreadable[0]]!r} holds a value that cannot be read.")
        return rows

    parsed = read_settled(read, source, _ORIGIN, _CURES.__getitem__)
    for row, reason in parsed.drop_nulls("reason").select(ROW, "reason").head(1).iter_rows():
        raise BadFile(_ORIGIN, f"event {row}: {reason}.")
    has_ties = parsed["user_id", "timestamp"].is_duplicated().any()
    needed = fitted.attributes + fitted.metadata.tie_breakers * has_ties + ["source"] * (len(zones) > 1)
    if missing := [names[column] for column in dict.fromkeys(needed) if not found[column]]:
        raise BadFile(_ORIGIN, f"it lacks columns that the model reads: {', '.join(missing)}. They may hold nulls.")
    return parsed


def _stripped(events: pl.DataFrame, vocabulary: Vocabulary, by_source: dict[str, bool]) -> pl.DataFrame:
    """Strip the rows whose source is stripped. A text that the model knows is in its stored form already."""
    choices = set(by_source.values()) or {True}
    usual = choices.pop() if len(choices) == 1 else None
    wanted = events["source"].replace_strict(by_source, default=usual, return_dtype=pl.Boolean)
    known = pl.concat([pl.Series(vocabulary.activities["activity"]), pl.Series(vocabulary.categories["category"])])
    for name in ("activity", *(column for column in attributes_in(events.columns) if kind_of(column) != "number")):
        texts, stripped = events[name], strip_column(events[name])
        if not (changes := texts.ne_missing(stripped)).any():
            continue
        changes &= ~texts.is_in(known.implode()) & wanted
        if changes.has_nulls():
            names = ", ".join(by_source)
            raise BadFile(_ORIGIN, f"only some sources are stripped of personal data. Give each `source`: {names}.")
        events = events.with_columns(stripped.zip_with(changes, texts).alias(name))
    return events


def join_vectors(
    frame: Frame,
    user_column: str,
    time_column: str,
    form: FileFormat,
    vectors: Callable[[pl.Series, Array], pl.DataFrame],
) -> Frame:
    """The frame, with the columns that `vectors` gives for each row's user and time."""
    if not hasattr(frame, "columns"):
        raise TasaError(f"Expected a Polars or pandas DataFrame, not {type(frame).__name__}.")
    table = Table("The frame", [str(name) for name in frame.columns], iter(()), typed=True)
    names = [table.require(user_column, "`user_column`"), table.require(time_column, "`time_column`")]
    users, times = to_polars(frame, names)
    instants = read_times(times, table.path, form)
    answer = vectors(pl.Series(user_ids(users), dtype=pl.String), instants.fill_null(clock.EARLIEST).to_numpy())
    status = pl.when(instants.is_null()).then(pl.lit("no_time")).otherwise("status")
    return append_columns(frame, answer.with_columns(status=status).drop("user_id"))
