"""Trails from the events table, one user-hash shard at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from tasa.core.clock import EARLIEST, LATEST
from tasa.core.schema import BUCKETS, STANDARD_ATTRIBUTES, Kind
from tasa.core.trails import MAX_SAMPLED_EVENTS, Array, Trails, split_by_size
from tasa.store.db import Database, quoted
from tasa.store.hashes import buckets_of
from tasa.trails.vocabulary import Vocabulary

SHARD_EVENTS = 4_000_000
_FEW_USERS = 50  # more than this have some bucket in every part of a file
HELD_OUT_STRIDE = 10
"""The users of every tenth bucket are held out: the same users in every run, whatever the model."""


@dataclass(frozen=True)
class UserTrails:
    users: pa.Array
    buckets: Array
    trails: Trails


@dataclass(frozen=True)
class Selection:
    """Which of the database's `events` to read."""

    since: int = EARLIEST
    until: int = LATEST
    users: pa.Array | None = None
    stride: int = 1
    view: str = "events"  # or a view of some of them

    def bind(self, db: Database) -> dict[str, Any]:
        users = pl.Series([] if self.users is None else self.users, dtype=pl.String)
        buckets = buckets_of(users)
        db.view("wanted", pl.DataFrame({"user_id": users, "bucket": buckets}).to_arrow())
        who = {"everyone": self.users is None, "few": buckets.tolist() if 0 < len(users) <= _FEW_USERS else None}
        return {"since": self.since, "until": self.until, "stride": self.stride, **who}


def shards(db: Database, selection: Selection) -> list[range]:
    """Ranges of buckets that hold at most about `SHARD_EVENTS` selected events each."""
    return _as_shards(db.table("bucket_sizes", **selection.bind(db)))


def _as_shards(sizes: pa.Table) -> list[range]:
    buckets = sizes["bucket"].to_numpy()
    parts = split_by_size(sizes["events"].to_numpy(), SHARD_EVENTS)
    return [range(buckets[part.start], buckets[part.stop - 1] + 1) for part in parts]


def read_shard(db: Database, vocabulary: Vocabulary, selection: Selection, shard: range = range(BUCKETS)) -> UserTrails:
    vocabulary.attach(db)
    limits = {"first_bucket": shard.start, "end_bucket": shard.stop}
    rows = db.table("trails", {**_attribute_sql(vocabulary), "view": selection.view}, **selection.bind(db), **limits)
    users = rows["user_id"]
    is_first = np.concatenate([[True], pc.not_equal(users[1:], users[:-1]).to_numpy()])[: len(rows)]

    def matrix(kind: Kind, dtype: type) -> Array:
        values: Array = np.empty((len(rows), len(columns := vocabulary.columns(kind))), dtype)
        for place, column in enumerate(columns):
            values[:, place] = rows[column].to_numpy()
        return values

    trails = Trails.of(
        np.append(np.flatnonzero(is_first), len(rows)),
        rows["activity"].to_numpy(),
        rows["time"].to_numpy(),
        category=matrix("category", np.int32),
        value=matrix("number", np.float32),
        utc_offset=utc_offsets(rows, vocabulary.timezones),
    )
    trails = with_words(trails, db, vocabulary, rows)
    firsts = rows.select(["user_id", "bucket"]).filter(is_first)
    return UserTrails(firsts["user_id"].combine_chunks(), firsts["bucket"].to_numpy(), trails)


def with_words(trails: Trails, db: Database, vocabulary: Vocabulary, rows: pa.Table) -> Trails:
    """`rows` holds the text columns of the trails' events."""
    if not (columns := vocabulary.columns("text")):
        return trails
    texts = pa.chunked_array([chunk for column in columns for chunk in rows[column].chunks], pa.string())
    distinct = texts.unique().drop_null()
    text = pc.index_in(texts, distinct).fill_null(-1).to_numpy().reshape(len(columns), len(rows)).T + 1
    return replace(trails, text=np.ascontiguousarray(text), words=vocabulary.words_of(db, distinct))


def _attribute_sql(vocabulary: Vocabulary) -> dict[str, str]:
    """The parts of trails.sql that depend on which attributes there are."""
    columns, joins = {}, ""
    for slot, column in enumerate(vocabulary.columns("category"), 1):
        columns[column] = f"coalesce(c{slot}.id, 0)"
        joins += f" LEFT JOIN (FROM categories WHERE slot = {slot}) c{slot} ON c{slot}.category = e.{quoted(column)}"
    for column in vocabulary.columns("number"):
        number = f"e.{quoted(column)}"
        columns[column] = (
            f"(CASE WHEN {number} IS NULL THEN 'NaN' ELSE greatest(least({number}, 1e30), -1e30) END)::FLOAT"
        )
    columns |= {column: f"e.{quoted(column)}" for column in vocabulary.columns("text")}
    if len(set(vocabulary.timezones.values())) > 1:
        columns["source"] = "e.source"
    unhashed = [sql for column, sql in columns.items() if column not in STANDARD_ATTRIBUTES]
    return {
        "columns": "".join(f", {sql} AS {quoted(column)}" for column, sql in columns.items()),
        "joins": joins,
        "last_ties": f", hash({', '.join(unhashed)})" if unhashed else "",
    }


def utc_offsets(rows: pa.Table, timezones: dict[str, str]) -> Array:
    """In seconds, for each event, by the zone of its source."""
    offsets = np.zeros(len(rows), np.int32)
    for zone in set(timezones.values()) - {"UTC"}:
        sources = pa.array([source for source, own in timezones.items() if own == zone])
        mine = pc.is_in(rows["source"], sources).to_numpy() if len(set(timezones.values())) > 1 else slice(None)
        times = pl.Series(rows["time"].to_numpy()[mine]).cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone)
        offsets[mine] = (times.dt.base_utc_offset() + times.dt.dst_offset()).dt.total_seconds()
    return offsets


def read_trails(db: Database, vocabulary: Vocabulary, selection: Selection) -> Iterator[UserTrails]:
    for shard in shards(db, selection):
        yield read_shard(db, vocabulary, selection, shard)


@dataclass(frozen=True)
class Sample:
    """The users of the first buckets, who are a random sample of all."""

    selection: Selection
    shards: list[range]

    @staticmethod
    def draw(db: Database, selection: Selection, events: int) -> Sample:
        """Users who have about `events` events between them. A bot's bucket counts as little more than a usual one."""
        sizes = db.table("bucket_sizes", **selection.bind(db))
        counts = sizes["events"].to_numpy()
        bounded = np.minimum(counts, MAX_SAMPLED_EVENTS + (np.median(counts) if len(counts) > _FEW_USERS else 0))
        return Sample(selection, _as_shards(sizes[: next(split_by_size(bounded, events), slice(0)).stop]))

    @property
    def end_bucket(self) -> int:
        return self.shards[-1].stop if self.shards else 0

    def read(self, db: Database, vocabulary: Vocabulary) -> Trails:
        parts = (read_shard(db, vocabulary, self.selection, shard).trails for shard in self.shards or [range(0)])
        return Trails.concatenate([trails.last(MAX_SAMPLED_EVENTS) for trails in parts])
