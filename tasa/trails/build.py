"""Trails from the events table, one user-hash shard at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from tasa.core.clock import EARLIEST, LATEST
from tasa.core.schema import BUCKETS
from tasa.core.trails import Array, Trails, split_by_size
from tasa.store.db import Database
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

    def bind(self, db: Database) -> dict[str, Any]:
        users = pl.Series([] if self.users is None else self.users, dtype=pl.String)
        buckets = buckets_of(users)
        db.view("wanted", pl.DataFrame({"user_id": users, "bucket": buckets}).to_arrow())
        who = {"everyone": self.users is None, "few": buckets.tolist() if 0 < len(users) <= _FEW_USERS else None}
        return {"since": self.since, "until": self.until, "stride": self.stride, **who}


def shards(db: Database, selection: Selection, events: int | None = None) -> list[range]:
    """Ranges of buckets that hold at most about `events` selected events each. Each is a random sample of the users."""
    sizes = db.table("bucket_sizes", **selection.bind(db))
    buckets = sizes["bucket"].to_numpy()
    parts = split_by_size(sizes["events"].to_numpy(), events or SHARD_EVENTS)
    return [range(buckets[part.start], buckets[part.stop - 1] + 1) for part in parts]


def read_shard(db: Database, vocabulary: Vocabulary, selection: Selection, shard: range = range(BUCKETS)) -> UserTrails:
    vocabulary.attach(db)
    rows = db.table("trails", **selection.bind(db), first_bucket=shard.start, end_bucket=shard.stop)
    users = rows["user_id"]
    is_first = np.concatenate([[True], pc.not_equal(users[1:], users[:-1]).to_numpy()])[: len(rows)]
    category = np.empty((len(rows), vocabulary.sizes.category_columns), np.int32)
    for column in range(category.shape[1]):
        category[:, column] = rows[f"category_{column + 1}"].to_numpy()
    activity, time, value = (rows[name].to_numpy() for name in ("activity", "time", "value"))
    offsets = np.append(np.flatnonzero(is_first), len(rows))
    trails = Trails.of(offsets, activity, time, category=category, value=value[:, None])
    firsts = rows.select(["user_id", "bucket"]).filter(is_first)
    return UserTrails(firsts["user_id"].combine_chunks(), firsts["bucket"].to_numpy(), trails)


def read_trails(db: Database, vocabulary: Vocabulary, selection: Selection) -> Iterator[UserTrails]:
    for shard in shards(db, selection):
        yield read_shard(db, vocabulary, selection, shard)


def sample_shard(db: Database, selection: Selection, events: int) -> range:
    """The buckets of a sample of users who have about `events` events between them."""
    return next(iter(shards(db, selection, events)), range(0))
