"""What a model knows of a log: its activities, attributes, categories and words, and the time zones of its sources.

An id is a row's number from 1, and 0 is the unknown.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tasa.core.files import read_json, write_json
from tasa.core.options import Names, Sizes
from tasa.core.schema import ACTIVITY_NAME, BUCKETS, CATEGORIES, Kind, attributes_in, public_names
from tasa.core.trails import UNKNOWN, Array, Words, offsets_of
from tasa.store.db import Database, ShardMap, map_here, quoted
from tasa.store.events import filled_columns

_TABLES = {
    "activities": pa.schema({"activity": pa.string(), "users": pa.int64(), "events": pa.int64()}).empty_table(),
    "categories": pa.schema({"slot": pa.int32(), "category": pa.string(), "users": pa.int64()}).empty_table(),
    "words": pa.schema({"word": pa.string(), "users": pa.int64()}).empty_table(),
}
_COLUMNS = "columns.json"
_CLUSTER_SHARDS = 64
# A word is a run of letters and digits, or one Chinese character. The first 64 of a text count.
_SPLITTING = {"word": r"\p{Han}|(?:[^\P{L}\p{Han}]|[\pN\pM])+", "most": 64}


@dataclass(frozen=True)
class Vocabulary:
    activities: pa.Table  # with a `name` too, if the source gives them
    categories: pa.Table  # `slot` numbers the category columns from 1
    words: pa.Table
    attributes: list[str] = field(default_factory=list)  # the columns of the events that trails are given
    timezones: dict[str, str] = field(default_factory=dict)  # by source

    @staticmethod
    def build(
        db: Database,
        *,
        since: int,
        until: int,
        size: int,
        min_users: int,
        min_events: int = 1,
        filled: list[str] | None = None,
        map_shards: ShardMap = map_here,
    ) -> Vocabulary:
        """From the database's `events`. Whatever fewer than `min_users` users have is left out."""
        filled = filled_columns(db, since, until) if filled is None else filled
        texts, category_columns = attributes_in(filled, "text"), attributes_in(filled, "category")
        wanted = {column: ("value_counts", quoted(column)) for column in ("activity", *category_columns)}
        if ACTIVITY_NAME in filled:
            wanted["names"] = ("value_counts", f"{{activity: activity, name: {ACTIVITY_NAME}}}")
        if texts:
            wanted["words"] = ("word_counts", ", ".join(map(quoted, texts)))
        counts = _counted(db, wanted, {"since": since, "until": until}, min_users, map_shards)

        activities = counts["activity"].filter(pl.col("events") >= min_events).rename({"value": "activity"})
        activities = activities.sort("users", "events", "activity", descending=[True, True, False]).head(size)
        if "names" in counts:
            names = counts["names"].unnest("value").drop_nulls().sort("users", "name", descending=[True, False])
            names = names.unique("activity", keep="first").select("activity", "name")
            activities = activities.join(names, "activity", "left", maintain_order="left")

        category_columns = [column for column in category_columns if len(counts[column])]
        slots = (
            counts[column].select(slot=pl.lit(slot, pl.Int32), category="value", users="users")
            for slot, column in enumerate(category_columns, 1)
        )
        categories = pl.concat([pl.DataFrame(_TABLES["categories"]), *slots])
        categories = categories.sort("users", "slot", "category", descending=[True, False, False]).head(size)
        words = counts["words"].select(word="value", users="users") if texts else pl.DataFrame(_TABLES["words"])
        words = words.sort("users", "word", descending=[True, False]).head(size)
        attributes = attributes_in([*attributes_in(filled, "number"), *category_columns, *texts * bool(len(words))])
        return Vocabulary(_as_arrow(activities), _as_arrow(categories), _as_arrow(words), attributes)

    @staticmethod
    def of(activities: pa.Table = _TABLES["activities"]) -> Vocabulary:
        """With no attributes."""
        return Vocabulary(activities, _TABLES["categories"], _TABLES["words"])

    @staticmethod
    def load(folder: Path) -> Vocabulary:
        activities, categories = (pq.ParquetFile(folder / f"{name}.parquet").read() for name in list(_TABLES)[:2])
        if (columns := read_json(folder / _COLUMNS, None)) is None:  # format 1 had only the standard attributes
            slots = max(categories["slot"].to_pylist(), default=0)
            return Vocabulary(activities, categories, _TABLES["words"], [*CATEGORIES[:slots], "value"])
        return Vocabulary(activities, categories, pq.ParquetFile(folder / "words.parquet").read(), **columns)

    def save(self, folder: Path) -> None:
        for name in _TABLES:
            pq.write_table(getattr(self, name), folder / f"{name}.parquet")
        write_json(folder / _COLUMNS, {"attributes": self.attributes, "timezones": self.timezones})

    @property
    def events(self) -> int:
        """How many events of its activities it was built from."""
        return pc.sum(self.activities["events"], min_count=0).as_py()

    def columns(self, kind: Kind) -> list[str]:
        return attributes_in(self.attributes, kind)

    @cached_property
    def sizes(self) -> Sizes:
        return Sizes(
            activities=len(self.activities) + 1,
            categories=len(self.categories) + 1,
            category_columns=len(self.columns("category")),
            number_columns=len(self.columns("number")),
            words=len(self.words) + 1,
            text_columns=len(self.columns("text")),
        )

    @cached_property
    def activity_names(self) -> pa.ChunkedArray:
        """What people are shown for each activity."""
        codes = self.activities["activity"]
        return pc.coalesce(self.activities["name"], codes) if "name" in self.activities.column_names else codes

    def names(self) -> Names:
        public = public_names(self.attributes)
        listed = (self.activity_names, self.categories["category"], self.words["word"])
        kinds: tuple[Kind, ...] = ("category", "number", "text")
        return Names(
            *(["unknown", *column.to_pylist()] for column in listed),
            *([public[column] for column in self.columns(kind)] for kind in kinds),
        )

    @property
    def version(self) -> str:
        """Equal for two vocabularies if they give the same ids."""
        entries = [
            self.activities["activity"],
            self.categories["slot"],
            self.categories["category"],
            self.words["word"],
        ]
        return hashlib.sha256(json.dumps([self.attributes, *(e.to_pylist() for e in entries)]).encode()).hexdigest()[
            :12
        ]

    @cached_property
    def ids(self) -> dict[str, dict[str | None, int]]:
        """By column, for looking up a few."""
        columns = self.columns("category")
        ids: dict[str, dict[str | None, int]] = {column: {} for column in columns}
        for number, (slot, value) in enumerate(
            zip(*self.categories.select(["slot", "category"]).to_pydict().values(), strict=True), 1
        ):
            ids[columns[slot - 1]][value] = number
        return {"activity": {name: number for number, name in enumerate(self.activities[0].to_pylist(), 1)}, **ids}

    def attach(self, db: Database, names: Iterable[str] = _TABLES) -> None:
        for name in names:
            table = getattr(self, name)
            db.view(name, table.append_column("id", pa.array(np.arange(1, len(table) + 1, dtype=np.int32))))

    def words_of(self, db: Database, texts: pa.Array) -> Words:
        """Row 0 is the empty text, and the given ones follow. The vocabulary must be attached."""
        db.view("texts", pa.table({"text": texts, "row": np.arange(1, len(texts) + 1)}))
        found = db.table("words_of_texts", **_SPLITTING)
        return Words(offsets_of(np.bincount(found["row"].to_numpy(), minlength=len(texts) + 1)), found["id"].to_numpy())

    def ids_in(self, other: Vocabulary) -> tuple[Array, Array, Array, Array]:
        """Where each activity, category, word and number column of this vocabulary stands in `other`."""

        def ids(mine: pl.DataFrame, theirs: pl.DataFrame) -> Array:
            found = mine.join(theirs.with_row_index("id", offset=1), mine.columns, "left", maintain_order="left")["id"]
            return np.concatenate([[UNKNOWN], found.fill_null(UNKNOWN).to_numpy()]).astype(np.int64)

        activity, category, word = map(ids, self._entries(), other._entries())
        numbers = {column: place for place, column in enumerate(other.columns("number"))}
        return activity, category, word, np.array([numbers.get(c, -1) for c in self.columns("number")], np.int64)

    def _entries(self) -> list[pl.DataFrame]:
        """What identifies each activity, category and word."""
        categories = pl.DataFrame(self.categories)
        column = pl.Series(self.columns("category"), dtype=pl.String).gather(categories["slot"] - 1)
        return [
            pl.DataFrame(self.activities.select(["activity"])),
            categories.select("category", column=column),
            pl.DataFrame(self.words.select(["word"])),
        ]


def _counted(
    db: Database, wanted: dict[str, tuple[str, str]], period: dict[str, int], min_users: int, map_shards: ShardMap
) -> dict[str, pl.DataFrame]:
    """For each name, its query's `value`, `users` and `events`. One machine counts all users at once."""
    if map_shards is map_here:
        return _count_shard(db, range(BUCKETS), wanted, period, min_users)
    step, totals = BUCKETS // _CLUSTER_SHARDS, dict[str, pl.DataFrame]()
    for part in map_shards(_count_shard, db, [range(b, b + step) for b in range(0, BUCKETS, step)], wanted, period, 1):
        totals = {
            name: pl.concat([totals.get(name, rows[:0]), rows]).group_by("value").sum() for name, rows in part.items()
        }
    return {name: rows.filter(pl.col("users") >= min_users) for name, rows in totals.items()}


def _count_shard(
    db: Database, shard: range, wanted: dict[str, tuple[str, str]], period: dict[str, int], min_users: int
) -> dict[str, pl.DataFrame]:
    limits = {**period, "first_bucket": shard.start, "end_bucket": shard.stop, "min_users": min_users}
    return {
        name: pl.DataFrame(db.table(query, {"value": value}, **limits, **(_SPLITTING if name == "words" else {})))
        for name, (query, value) in wanted.items()
    }


def _as_arrow(frame: pl.DataFrame) -> pa.Table:
    table = frame.to_arrow()
    return table.cast(pa.schema((f.name, pa.string() if f.type == pa.large_string() else f.type) for f in table.schema))
