"""The activities and categories that a model knows. An id is a row's number from 1; 0 is the unknown."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from tasa.core.options import Sizes
from tasa.core.trails import UNKNOWN, Array
from tasa.store.db import Database

_NO_ACTIVITIES = pa.schema({"activity": pa.string(), "users": pa.int64(), "events": pa.int64()}).empty_table()
_NO_CATEGORIES = pa.schema({"slot": pa.int32(), "category": pa.string(), "users": pa.int64()}).empty_table()


@dataclass(frozen=True)
class Vocabulary:
    activities: pa.Table
    categories: pa.Table

    @staticmethod
    def build(db: Database, *, since: int, until: int, size: int, min_users: int, min_events: int = 1) -> Vocabulary:
        """From the database's `events`."""
        limits = {"since": since, "until": until, "size": size, "min_users": min_users}
        activities = db.table("vocabulary", **limits, min_events=min_events)
        return Vocabulary(activities, db.table("category_vocabulary", **limits))

    @staticmethod
    def empty() -> Vocabulary:
        return Vocabulary(_NO_ACTIVITIES, _NO_CATEGORIES)

    @staticmethod
    def load(folder: Path) -> Vocabulary:
        return Vocabulary(*(pq.ParquetFile(folder / f"{name}.parquet").read() for name in ("activities", "categories")))

    def save(self, folder: Path) -> None:
        pq.write_table(self.activities, folder / "activities.parquet")
        pq.write_table(self.categories, folder / "categories.parquet")

    @cached_property
    def sizes(self) -> Sizes:
        columns = max(self.categories["slot"].to_pylist(), default=0)
        return Sizes(len(self.activities) + 1, len(self.categories) + 1, columns, number_columns=1)

    @property
    def version(self) -> str:
        """Equal for two vocabularies if they give the same ids."""
        entries = [self.activities["activity"].to_pylist(), self.categories.select(["slot", "category"]).to_pydict()]
        return hashlib.sha256(json.dumps(entries).encode()).hexdigest()[:12]

    def attach(self, db: Database) -> None:
        for name, table in (("activities", self.activities), ("categories", self.categories)):
            db.view(name, table.append_column("id", pa.array(np.arange(1, len(table) + 1, dtype=np.int32))))

    def ids_in(self, other: Vocabulary) -> tuple[Array, Array]:
        """For each activity id and each category id here, the id of the same thing in `other`."""

        def ids(mine: pa.Table, theirs: pa.Table, keys: list[str]) -> Array:
            numbered = pl.DataFrame(theirs).with_row_index("id", offset=1)
            found = pl.DataFrame(mine).join(numbered, on=keys, how="left", maintain_order="left")["id"]
            return np.concatenate([[UNKNOWN], found.fill_null(UNKNOWN).to_numpy()]).astype(np.int64)

        return (
            ids(self.activities, other.activities, ["activity"]),
            ids(self.categories, other.categories, ["slot", "category"]),
        )
