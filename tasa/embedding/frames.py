"""Vectors for frames that are passed in: events, which are read as ingest reads them, and rows to join."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from tasa.config import DEFAULT_SOURCE, FileFormat, Source
from tasa.core import clock
from tasa.core.errors import BadFile, TasaError
from tasa.core.schema import CATEGORIES, STANDARD_ATTRIBUTES, TIME, attributes_in, kind_of, public_names, schema_with
from tasa.core.trails import Array
from tasa.embedding.few_events import FEW, as_stored, as_trails
from tasa.embedding.vectors import Vectors, vectors_at, vectors_of
from tasa.ingest.frames import Frame, FrameInput, append_columns, to_polars
from tasa.ingest.ids import as_text, user_ids
from tasa.ingest.lists import read_times
from tasa.ingest.mapping import Mapping, hashed
from tasa.ingest.parsing import Parser, read_settled
from tasa.ingest.personal_data import strip_column
from tasa.ingest.table import ROW, Table
from tasa.store.db import Database
from tasa.store.delta import conform
from tasa.store.events import Events
from tasa.store.hashes import buckets_of
from tasa.trails.vocabulary import Vocabulary

if TYPE_CHECKING:
    from tasa.embedding.fitted import FittedModel

_ORIGIN = "The trail"
_CURES = {"date_order": "ISO dates", "decimal": "plain numbers"}


def embed_events(
    fitted: FittedModel,
    events: Frame,
    as_of: int,
    *,
    cut: bool,
    stripped: Callable[[], dict[str, bool]] = dict,
    history: Events | None = None,
) -> tuple[pl.Series, Vectors]:
    """One vector for each user, in order of appearance. With no `user_id` column, the events are one trail.

    With `cut`, events from `as_of` onwards are left out; without, a trail that runs past it is read at its own end.
    `stripped` says which sources are stripped of personal data, for those that the model has no record of.
    """
    rows, anonymous = _read(events, fitted, stripped)
    users = rows["user_id"].unique()
    owner, ends = pc.index_in(rows["user_id"], users).to_numpy(), rows["timestamp"].cast(pa.int64()).to_numpy() + 1
    times = np.full(len(users), as_of)
    if history is not None:
        if anonymous:
            raise BadFile(_ORIGIN, "to be added to a user's history, it needs the column `user_id`.")
        rows = _with_history(rows, history.of_users(users.to_pylist(), rows.column_names), fitted)
        times[:] = as_of if cut else max(as_of, history.end + 1, ends.max())  # the next run's cut-off
    elif not cut:
        np.maximum.at(times, owner, ends)
    if cut or history is not None:
        rows = rows.filter(pc.less(rows["timestamp"], pa.scalar(int(times[0]), TIME)))
    ids = pl.Series("user_id", users)
    if (built := as_trails(rows, users, fitted.vocabulary)) is not None:
        vectors = vectors_of(fitted, [built] * bool(len(rows)), times)
    else:
        with Database() as db:
            buckets = pa.array(buckets_of(rows["user_id"]))
            db.view("events", rows.append_column("bucket", buckets))
            vectors = vectors_at(db, fitted, ids, times)
    return ids.clear(len(ids)) if anonymous else ids, vectors


def _read(events: Frame, fitted: FittedModel, stripped: Callable[[], dict[str, bool]]) -> tuple[pa.Table, bool]:
    """The events as they would be stored, in the columns that trails are made of; and whether they name no user."""
    kept = [
        "user_id",
        "timestamp",
        "activity",
        "source",
        "event_id",
        "position",
        "content_hash",
        *fitted.vocabulary.attributes,
    ]
    if isinstance(events, list | pl.DataFrame) and 0 < len(events) <= FEW:
        if isinstance(events, list):
            columns = {key: [event.get(key) for event in events] for key in dict.fromkeys(chain.from_iterable(events))}
        else:
            columns = events.to_dict(as_series=False)
        rows = as_stored({"user_id": ["-"] * len(events), **columns}, fitted.vocabulary)
        if rows is not None:
            names = public_names([*STANDARD_ATTRIBUTES, *kept])
            _require_columns(rows, fitted, {column for column, name in names.items() if name in columns})
            return rows.select(kept), "user_id" not in columns
    frame = to_polars(events)
    anonymous = FrameInput(frame).open().find("user_id") is None
    parsed, found = _parse(frame.with_columns(user_id=pl.lit("-")) if anonymous else frame, fitted)
    parsed = _stripped(parsed, fitted.vocabulary, stripped() | fitted.metadata.recipe.stripped)
    rows = conform(hashed(parsed, DEFAULT_SOURCE, ""), schema_with(kept))
    _require_columns(rows, fitted, found)
    return rows.select(kept), anonymous


def _require_columns(rows: pa.Table, fitted: FittedModel, found: set[str]) -> None:
    needed = fitted.attributes + ["source"] * (len(set(fitted.vocabulary.timezones.values())) > 1)
    if (
        set(fitted.metadata.tie_breakers) - found
        and pl.DataFrame(rows.select(["user_id", "timestamp"])).is_duplicated().any()
    ):
        needed += fitted.metadata.tie_breakers
    if missing := [column for column in dict.fromkeys(needed) if column not in found]:
        names = public_names([*STANDARD_ATTRIBUTES, *fitted.vocabulary.attributes, "position", "source"])
        lacking = ", ".join(names[column] for column in missing)
        raise BadFile(_ORIGIN, f"it lacks columns that the model reads: {lacking}. They may hold nulls.")


def _with_history(passed: pa.Table, stored: pa.Table, fitted: FittedModel) -> pa.Table:
    """As in an ingest, an event that is stored already counts once, and one with a stored event's id corrects it."""

    def keys(rows: pa.Table, *columns: str) -> list[tuple[Any, ...]]:
        values = (rows[name].cast(pa.int64()) if name == "timestamp" else rows[name] for name in ("user_id", *columns))
        return list(zip(*(column.to_pylist() for column in values), strict=True))

    if passed["event_id"].null_count < len(passed):
        mine, theirs = keys(passed, "event_id"), keys(stored, "event_id")
        uses, corrected = Counter(theirs), {key for key in mine if key[1] is not None}
        stored = stored.filter(pa.array([key not in corrected or uses[key] > 1 for key in theirs], pa.bool_()))
    content = ("timestamp", "activity", *fitted.attributes)
    held = Counter(keys(stored.filter(pc.is_in(stored["timestamp"], passed["timestamp"].unique())), *content))
    is_new = []
    for key in keys(passed, *content):
        held[key] -= 1
        is_new.append(held[key] < 0)
    return pa.concat_tables([stored, passed.filter(is_new)])


def _parse(events: pl.DataFrame, fitted: FittedModel) -> tuple[pl.DataFrame, set[str]]:
    """The columns are those of `tasa export events`. It also returns those that were there."""
    if events.is_empty():
        raise BadFile(_ORIGIN, "it holds no events.")
    given, vocabulary = FrameInput(events, _ORIGIN).open(), fitted.vocabulary
    names = public_names([*STANDARD_ATTRIBUTES, *vocabulary.attributes, "position", "source", "event_id"])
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
    return parsed, {column for column, name in found.items() if name}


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
