"""The embeddings table. One commit publishes a run: a full run replaces every row, and a daily run appends."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from tasa.core.errors import NothingPublished
from tasa.core.idle import IdleCurves
from tasa.core.schema import TIME
from tasa.core.trails import Array
from tasa.store.delta import Snapshot, conform, open_parquet, read_row_groups
from tasa.store.home import Home

SCHEMA = pa.schema(
    {
        "user_id": pa.string(),
        "bucket": pa.int32(),
        "block": pa.list_(pa.float32()),  # null where the model can say nothing
        "last_event_at": TIME,
        "run": pa.int64(),  # a user's row of the highest run is the current one
    }
)
_MAX_APPENDS = 16
_OUT_OF_STEP = -1  # matches no state of the events, so the next run embeds everyone


@dataclass(frozen=True)
class Publication:
    """The note on each commit: all that a reader needs beside the rows."""

    model_version: int
    model_name: str
    space: str
    stored_dimensions: int
    idle: IdleCurves
    trained_until: int
    as_of: int
    reason: str  # why this model is the champion
    earlier_champions: list[int] = field(default_factory=list)  # oldest first
    training_ends: dict[str, int] = field(default_factory=dict)  # of those champions, by version
    earlier_spaces: dict[str, int] = field(default_factory=dict)  # those still served, with their last champions
    chosen_as_of: int | None = None  # the last cut-off that was asked for by name
    run: int = 0
    events_version: int = 0
    events_batch: int = 0
    events_rewrites: int = 0
    published_at: int = 0
    appends: int = 0  # daily runs since the table was last written whole
    statistics: dict[str, Any] = field(default_factory=dict)

    @staticmethod
    def from_note(note: dict[str, Any]) -> Publication:
        return Publication(**{**note, "idle": IdleCurves(**note["idle"])})

    @property
    def dimensions(self) -> int:
        return self.stored_dimensions + len(self.idle.columns)


@dataclass(frozen=True)
class Blocks:
    """The stored blocks of some users. A row is NaN where the model can say nothing."""

    users: pa.Array
    buckets: Array
    blocks: Array
    last_event: Array

    def to_table(self, run: int) -> pa.Table:
        columns = [self.users, self.buckets, as_lists(self.blocks), pa.array(self.last_event, TIME)]
        return pa.table([*columns, np.full(len(self.users), run)], names=SCHEMA.names)

    @staticmethod
    def from_table(table: pa.Table, width: int) -> Blocks:
        present = table["block"].is_valid().to_numpy()
        blocks = values = pc.list_flatten(table["block"]).to_numpy().reshape(-1, width)
        if not present.all():
            blocks = np.full((len(table), width), np.nan, np.float32)
            blocks[present] = values
        last_event = table["last_event_at"].cast(pa.int64()).to_numpy()
        return Blocks(table["user_id"].combine_chunks(), table["bucket"].to_numpy(), blocks, last_event)


def as_lists(vectors: Array) -> pa.Array:
    """A matrix as a column of lists, with nulls for the NaN rows."""
    missing = np.isnan(vectors[:, 0])
    offsets = np.concatenate([[0], np.cumsum(~missing) * vectors.shape[1]])
    values = vectors[~missing] if missing.any() else vectors
    return pa.LargeListArray.from_arrays(offsets, values.ravel(), mask=pa.array(missing))


class Embeddings:
    """The table as it stood when this object was made."""

    def __init__(self, home: Home) -> None:
        self._home = home.root
        self._snapshot = Snapshot(home.embeddings, SCHEMA, row_group=1 << 13)
        self.publication = Publication.from_note(self._snapshot.note) if self._snapshot.note else None
        if self.publication and self._snapshot.outside_changes:
            self.publication = replace(self.publication, events_rewrites=_OUT_OF_STEP, appends=_MAX_APPENDS)
        self.rows, self.files = self._snapshot.rows, self._snapshot.files
        self.is_current = self._snapshot.is_current
        self.vacuum, self.purge_log = self._snapshot.vacuum, self._snapshot.purge_log

    @property
    def published(self) -> Publication:
        if self.publication is None:
            raise NothingPublished(self._home)
        return self.publication

    def recent_runs(self, count: int) -> list[Publication]:
        """Newest first. Upkeep repeats a run's note, so each is taken once."""
        runs = groupby(self._snapshot.notes(), key=lambda note: note["run"])
        return [Publication.from_note(next(notes)) for _, notes in islice(runs, count)]

    def only(self, files: Collection[Path]) -> Embeddings:
        """For reading the rows of these files alone."""
        part = copy.copy(self)
        part.files = sorted(files)
        part.__dict__.pop("_keys", None)
        return part

    def count(self) -> int:
        return self._keys["user_id"].n_unique() if self.published.appends else self._snapshot.rows

    def scan(self, users: pa.Array | None = None) -> Iterator[Blocks]:
        """Each user's current block, or only those of `users`, a part at a time."""
        for table in self._current_rows(users):
            yield Blocks.from_table(table, self.published.stored_dimensions)

    def read(self, users: pa.Array | None = None) -> Blocks:
        table = pa.concat_tables([SCHEMA.empty_table(), *self._current_rows(users)])
        return Blocks.from_table(table, self.published.stored_dimensions)

    def write(self, blocks: Blocks, run: int) -> list[Path]:
        return self._snapshot.write([blocks.to_table(run)])

    def publish(self, publication: Publication, files: list[Path], *, full: bool) -> None:
        appends = 0 if full else self.published.appends + bool(files)
        self._snapshot.commit(asdict(replace(publication, appends=appends)), files, self._snapshot.files * full)

    def delete_users(self, users: pa.Array) -> None:
        if found := self._snapshot.find(lambda ids: pc.is_in(ids, users), "user_id"):
            note = asdict(self.publication) if self.publication else {}
            self._snapshot.commit(note, self._snapshot.copy_without(found), list(found))

    def compact(self) -> bool:
        """Drop the rows that later runs replaced, once many runs have been appended."""
        if self.publication is None or self.publication.appends < _MAX_APPENDS:
            return False
        self.publish(self.publication, self._snapshot.write(self._current_rows(None)), full=True)
        return True

    @cached_property
    def _keys(self) -> pl.DataFrame:
        keys = SCHEMA.empty_table().select(["user_id", "run"])
        parts = (open_parquet(path).read(keys.column_names).cast(keys.schema) for path in self.files)
        return pl.DataFrame(pa.concat_tables([keys, *parts])).with_row_index()

    def _current_rows(self, users: pa.Array | None) -> Iterator[pa.Table]:
        """The narrow columns say which rows are current and wanted; only the row groups that hold any are read."""
        keys = self._keys
        wanted = np.zeros(len(keys), bool)
        if users is not None:
            keys = keys.filter(pl.col("user_id").is_in(pl.Series(users).implode()))
        if self.published.appends:
            keys = keys.sort("run").unique("user_id", keep="last")
        wanted[keys["index"].to_numpy()] = True
        for path in self.files:
            with open_parquet(path) as file:
                sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
            *keeps, wanted = np.split(wanted, np.cumsum(sizes))
            groups = [group for group, keep in enumerate(keeps) if keep.any()]
            for group, rows in zip(groups, read_row_groups(path, groups), strict=True):
                rows = conform(rows, SCHEMA)
                yield rows if keeps[group].all() else rows.filter(keeps[group])
