"""What a model knows of a log: its activities, attributes, categories and words, and the time zones of its sources.

An id is a row's number from 1, and 0 is the unknown.
"""

from __future__ import annotations

import hashlib
import json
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
from tasa.core.schema import ACTIVITY_NAME, CATEGORIES, Kind, attributes_in, public_names
from tasa.core.trails import UNKNOWN, Array, Words, offsets_of
from tasa.store.db import Database, quoted
from tasa.store.events import filled_columns

_TABLES = {
    "activities": pa.schema({"activity": pa.string(), "users": pa.int64(), "events": pa.int64()}).empty_table(),
    "categories": pa.schema({"slot": pa.int32(), "category": pa.string(), "users": pa.int64()}).empty_table(),
    "words": pa.schema({"word": pa.string(), "users": pa.int64()}).empty_table(),
}
_COLUMNS = "columns.json"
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
    def build(db: Database, *, since: int, until: int, size: int, min_users: int, min_events: int = 1) -> Vocabulary:
        """From the database's `events`. Whatever fewer than `min_users` users have is left out."""
        floor = {"since": since, "until": until, "min_users": min_users}
        filled = filled_columns(db, since, until)
        activities = db.table("vocabulary", **floor, size=size, min_events=min_events)
        if ACTIVITY_NAME in filled:
            names = db.table("activity_names", **floor)
            activities = activities.append_column("name", names["name"].take(pc.index_in(activities[0], names[0])))

        attributes, categories = attributes_in(filled, "number"), [_TABLES["categories"]]
        for column in attributes_in(filled, "category"):
            if len(values := db.table("category_vocabulary", {"column": quoted(column)}, **floor, size=size)):
                categories.append(
                    values.add_column(0, "slot", pa.repeat(pa.scalar(len(categories), pa.int32()), len(values)))
                )
                attributes.append(column)
        widest = pa.concat_tables(categories).sort_by(
            [("users", "descending"), ("slot", "ascending"), ("category", "ascending")]
        )

        words = _TABLES["words"]
        if texts := attributes_in(filled, "text"):
            columns = {"columns": ", ".join(map(quoted, texts))}
            words = db.table("word_vocabulary", columns, **floor, size=size, **_SPLITTING)
        return Vocabulary(activities, widest[:size], words, attributes_in(attributes + texts * bool(len(words))))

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

    def attach(self, db: Database) -> None:
        for name in _TABLES:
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
