"""A short cut for a few passed-in events that need no parsing, as a service gets them.

Polars and DuckDB take a hundred times as long to start on them as there is work to do. Each function here gives None
where it has any doubt, and the general way is then taken. The tests hold the two to the same vectors.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tasa.core.schema import ACTIVITY_NAME, STANDARD_ATTRIBUTES, kind_of, public_names, schema_with
from tasa.core.trails import UNKNOWN, Array, Trails, offsets_of
from tasa.ingest.personal_data import SUSPECT
from tasa.store.db import Database
from tasa.store.delta import conform
from tasa.store.hashes import content_hashes
from tasa.trails.build import utc_offsets, with_words
from tasa.trails.vocabulary import Vocabulary

FEW = 2_000
_INSTANT = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,6})?(?:Z|[+-]\d\d:\d\d)", re.ASCII)
_TIDY = re.compile(r"(?!-?\d+\.0$|\\N$|\S*[eE]\+\d\d$)[!-~](?:[^\ud800-\udfff]{0,900}[!-~])?")
_SUSPECT = re.compile(SUSPECT)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def as_stored(columns: Mapping[str, Sequence[Any]], vocabulary: Vocabulary) -> pa.Table | None:
    """The events in the table's columns, if each value is in its stored form already."""
    stored = ["user_id", "timestamp", "activity", "source", "event_id", "position", ACTIVITY_NAME]
    names = {
        name: column for column, name in public_names([*stored, *STANDARD_ATTRIBUTES, *vocabulary.attributes]).items()
    }
    if not {"user_id", "timestamp", "activity"} <= set(columns) <= set(names):
        return None
    schema, arrays = schema_with(names.values()), {}
    for name, values in columns.items():
        column, given = names[name], [value for value in values if value is not None]
        if column == "timestamp":
            values = [_instant(value) for value in values]
            is_plain = None not in values
        elif column == "position" or kind_of(column) == "number":
            kinds = (int,) if column == "position" else (int, float)
            is_plain = all(type(value) in kinds and abs(value) < 2**53 and math.isfinite(value) for value in given)
            values = [0 if value == 0 else value for value in values]  # -0.0 is stored as 0
        else:
            known, is_stripped = vocabulary.ids.get(column, {}), column == "activity" or kind_of(column)
            is_plain = all(type(text) is str for text in given) and all(
                _TIDY.fullmatch(text) and (not is_stripped or text in known or not _SUSPECT.search(text))
                for text in set(given)
            )
            is_plain &= column not in ("user_id", "activity") or len(given) == len(values)
            is_plain &= column != "event_id" or all(len(text) > 7 or text.isdigit() for text in given if is_plain)
        if not is_plain:
            return None
        arrays[column] = pa.array(values, schema.field(column).type)
    events = conform(pa.table(arrays), schema)
    return events.set_column(schema.names.index("content_hash"), "content_hash", pa.array(content_hashes(events)))


def _instant(value: object) -> datetime | None:
    try:
        time = datetime.fromisoformat(value) if isinstance(value, str) and _INSTANT.fullmatch(value) else value
    except ValueError:
        return None
    if type(time) is not datetime or time.tzinfo is None or not _EPOCH <= time <= datetime.now(UTC):
        return None
    return time.astimezone(UTC)


def as_trails(events: pa.Table, users: pa.Array, vocabulary: Vocabulary) -> tuple[Array, Trails] | None:
    """The places of the users who have events, and their trails, in the order of trails.sql."""
    if len(events) > 10 * FEW:
        return None
    ids = {
        column: np.array([known.get(v, UNKNOWN) for v in events[column].to_pylist()], np.int32)
        for column, known in vocabulary.ids.items()
    }
    owner, time = pc.index_in(events["user_id"], users).to_numpy(), events["timestamp"].cast(pa.int64()).to_numpy()
    keys = [
        ids["activity"],
        events["content_hash"].to_numpy(),
        events["position"].fill_null(2**63 - 1).to_numpy(),
        time,
        owner,
    ]
    order = np.lexsort(keys)
    others = [column for column in vocabulary.attributes if column not in STANDARD_ATTRIBUTES]
    if others:
        tied = np.flatnonzero(np.all([np.diff(key[order]) == 0 for key in keys], axis=0))
        if not events.select(others).take(order[tied]).equals(events.select(others).take(order[tied + 1])):
            return None

    def matrix(columns: list[Array], dtype: type) -> Array:
        return np.array(columns, dtype).reshape(len(columns), len(events)).T[order]

    rows, lengths = np.unique(owner, return_counts=True)
    trails = Trails.of(
        offsets_of(lengths),
        ids["activity"][order],
        time[order],
        category=matrix([ids[column] for column in vocabulary.columns("category")], np.int32),
        value=matrix(
            [events[column].to_numpy().clip(-1e30, 1e30) for column in vocabulary.columns("number")], np.float32
        ),
        utc_offset=utc_offsets(pa.table({"time": time, "source": events["source"]}), vocabulary.timezones)[order],
    )
    if vocabulary.columns("text"):
        with Database() as db:
            vocabulary.attach(db, ["words"])
            trails = with_words(trails, db, vocabulary, events.take(order))
    return rows, trails
