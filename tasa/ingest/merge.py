"""Deduplication: which staged rows are new events, which repeat stored ones, and which correct them.

Rows are the same event if they share an event id that names one event, or if they are equal in every column. Equal rows
in one export are real repeats. Unmapped columns can be compared only between files of one layout; across layouts, rows
are paired by what both have. Of the rows of one event, the latest delivery's wins.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from polars import col

from tasa.core.resources import prepared_ahead
from tasa.core.schema import ACTIVITY_NAME, BUCKETS, attributes_in, schema_with
from tasa.core.trails import split_by_size
from tasa.ingest.delivery import TAIL, Delivery
from tasa.ingest.personal_data import strip_column
from tasa.store.db import Database, ShardMap, map_here, spooled
from tasa.store.delta import Writer, conform
from tasa.store.events import Events
from tasa.store.hashes import content_hashes, layout_hash

_ROWS_AT_ONCE = 2_000_000
_TASK_EVENTS, _MAX_TASKS = 4_000_000, 1024
_PLACE = {"file_index": pl.UInt64, "file_row_number": pl.Int64}
_STORED = col("export") < 0


@dataclass(frozen=True)
class Mirror:
    """The stored events of a source, from these batches and times. Those that no staged row repeats are deleted."""

    source: str
    batches: list[int]
    oldest: int
    newest: int


@dataclass
class Outcome:
    outdated: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=_PLACE))  # stored rows that give way
    corrected: int = 0  # rows that changed an event
    deleted: int = 0  # stored rows that their table no longer holds
    taken_back: int = 0  # stored rows that were the torn end of a file
    moved: bool = False  # whether a stored event left its time


class Merge:
    """Compares the accepted deliveries with the database's `events`. `torn` are stored rows from cut-off lines."""

    def __init__(
        self, db: Database, deliveries: Mapping[int, Delivery], torn: Sequence[dict[str, Any]], replacing: str | None
    ) -> None:
        self._db = db
        self.accepted = accepted = {n: d for n, d in deliveries.items() if d.refusal is None}
        self._deliveries = pl.DataFrame(
            [(number, d.export, d.layout, d.is_repeat, d.is_partition) for number, d in accepted.items()],
            {
                "delivery": pl.Int32,
                "export": pl.Int32,
                "layout": pl.Int32,
                "is_repeat": pl.Boolean,
                "is_partition": pl.Boolean,
            },
            orient="row",
        ).with_columns(col("layout").min().over("export"))
        db.view("deliveries", self._deliveries.to_arrow())
        db.view("torn", pl.DataFrame(torn, TAIL).unique().cast({"timestamp": pl.Datetime("us", "UTC")}).to_arrow())
        self.schema = schema_with({*db.columns("events"), *(c for d in accepted.values() for c in d.stored_columns)})
        staged = pa.schema([*self.schema, ("delivery", pa.int32()), ("row", pa.int64())])
        db.view_parts("staged", [part for delivery in accepted.values() for part in delivery.staged], staged)
        span = db.row("staged_span")
        compare_moments = span.pop("several_exports") or db.count("events") > 0
        db.view_query("candidates", **span, replacing=replacing, torn=[row["batch"] for row in torn])
        db.keep("contested", compare_moments=compare_moments, any_ids=span["any_ids"])
        db.keep("in_doubt", any_contested=db.count("contested") > 0)
        db.keep("shared_ids")
        for row in db.table("id_conflicts").to_pylist():
            accepted[row["delivery"]].id_conflicts = row["conflicts"]

    def run(self, folder: Path | None, batch: int, mirrors: Sequence[Mirror] = ()) -> Outcome:
        """What the deliveries do to the stored rows. Afterwards, `new_events` gives the rows to write."""
        outcome, parts = Outcome(), []
        unmatched = pl.concat(
            [outcome.outdated, *(pl.DataFrame(self._db.table("mirrored", **vars(m))) for m in mirrors)]
        )
        for rows in self._rows_in_doubt(batch):
            rows = _pair_layouts(_group(rows))
            unmatched = unmatched.join(rows.filter(~_STORED.all().over("event")), list(_PLACE), "anti")
            parts.append(spooled(conform(_resolve(rows, outcome).to_arrow(), self.schema), folder))
        outcome.outdated, outcome.deleted = pl.concat([outcome.outdated, unmatched]), len(unmatched)
        outcome.moved |= outcome.deleted > 0
        self._db.view_parts("merged", parts, self.schema)
        return outcome

    def write(self, events: Events, folder: Path, batch: int, map_shards: ShardMap = map_here) -> list[Path]:
        """Put the new events into files of the table, to be committed. A cluster shares out ranges of users."""
        ranges = [range(BUCKETS)]
        if map_shards is not map_here:
            for name in ("contested", "deliveries"):
                self._db.move_to_file(name, folder)
            count = int(
                np.clip(sum(delivery.events for delivery in self.accepted.values()) // _TASK_EVENTS, 1, _MAX_TASKS)
            )
            ranges = [range(*ends) for ends in pairwise(np.linspace(0, BUCKETS, count + 1, dtype=int).tolist())]
        written = map_shards(_write_shard, self._db, ranges, events.writer(self.schema), batch)
        return [path for paths in written for path in paths]

    def _rows_in_doubt(self, batch: int) -> Iterator[pl.DataFrame]:
        """Whole users at a time."""
        sizes = self._db.table("doubt_sizes")
        if not len(sizes):
            return
        # A restamped export's unmapped columns compare with no other's, which is what a layout of its own means.
        own = {export: layout_hash(batch, export) for export in self._db.table("restamped")["export"].to_pylist()}
        layout = col("export").replace_strict(own, default=col("layout"), return_dtype=pl.Int32) if own else "layout"
        deliveries = self._deliveries.select("delivery", "is_repeat", offered_layout=layout)
        buckets = sizes["bucket"].to_pylist()
        for part in split_by_size(sizes["events"].to_numpy(), _ROWS_AT_ONCE):
            limits = {"first_bucket": buckets[part.start], "end_bucket": buckets[part.stop - 1] + 1}
            rows = pl.DataFrame(self._db.table("rows_to_merge", **limits)).join(deliveries, "delivery", "left")
            yield rows.with_columns(layout=pl.coalesce("offered_layout", "layout"))


def new_events(db: Database, batch: int, shard: range = range(BUCKETS)) -> pa.RecordBatchReader:
    return db.stream("new_events", batch=batch, first_bucket=shard.start, end_bucket=shard.stop)


def _write_shard(db: Database, shard: range, writer: Writer, batch: int) -> list[Path]:
    return writer.write(prepared_ahead(iter(new_events(db, batch, shard))))


def _group(rows: pl.DataFrame) -> pl.DataFrame:
    """Sort the rows from the strongest claim to the weakest, and give those with one id or equal values one `event`.

    A file that is read again does not undo what came after it, and a torn row loses to anything.
    """
    rows = rows.with_columns(torn=col("torn") & pl.struct(*TAIL).is_first_distinct())
    claim = pl.when("torn").then(3).when(_STORED).then(1).when("is_repeat").then(2).otherwise(0)
    rows = rows.sort(claim, -col("export"), "timestamp", -col("delivery"), -col("row")).with_row_index("rank")
    values = pl.struct("moment", "content_hash", "extra_hash", "event_id").hash()
    rows = rows.with_columns(key=pl.when(col("id").is_null()).then(values).otherwise("id"))
    copy = pl.when(col("id").is_null()).then(col("rank").cum_count().over("key", "export"))
    return rows.with_columns(copy=copy).with_columns(event=col("rank").min().over("key", "copy"))


def _pair_layouts(rows: pl.DataFrame) -> pl.DataFrame:
    """Join each event that is not stored yet to one that only files of other layouts have shown, if there is one."""
    rows = rows.with_columns(col("layout").fill_null(-1))  # not known: from format 1, or filled in from two files
    layouts = rows.sort("export")["layout"].unique(maintain_order=True).to_list()
    for later in rows.filter(~_STORED).sort("export")["layout"].unique(maintain_order=True):
        for earlier in layouts:
            is_later = (col("layout") == later) & ~_STORED
            is_earlier = (col("layout") == earlier) & ~col("torn")
            new = rows.filter(is_later & ~(_STORED | is_earlier).any().over("event")).unique("event")
            if earlier == later or new.is_empty():
                continue
            old = rows.filter(is_earlier & ~is_later.any().over("event")).unique("event")
            if len(pairs := _pairs(new, old)):
                rows = rows.with_columns(col("event").replace(pairs["event"], pairs["event_right"]))
    return rows


def _pairs(new: pl.DataFrame, old: pl.DataFrame) -> pl.DataFrame:
    """Equal in the attributes that both sides have, and in text from which any rule for personal data took the same."""
    shared = ["activity", *(name for name in attributes_in(new.columns) if new[name].count() and old[name].count())]

    def keyed(rows: pl.DataFrame) -> pl.DataFrame:
        bare = (strip_column(rows[name], strict=True) if rows[name].dtype == pl.String else name for name in shared)
        rows = rows.with_columns(key=rows.select("moment", *bare).hash_rows())
        return rows.sort("content_hash", "extra_hash", "event_id").select("event", "key", "event_id")

    # Two different ids are two events. So equal ids pair first, and then any row with one that has none.
    new, old, has_id = keyed(new), keyed(old), col("event_id").is_not_null()
    pairs = []
    for mine, theirs, keys in (
        (has_id, has_id, ["key", "event_id"]),
        (has_id, ~has_id, ["key"]),
        (~has_id, True, ["key"]),
    ):
        left, right = (
            rows.filter(which).select("event", *keys, copy=col("key").cum_count().over(keys))
            for rows, which in ((new, mine), (old, theirs))
        )
        pairs.append(found := left.join(right, [*keys, "copy"]).select("event", "event_right"))
        new = new.filter(~col("event").is_in(found["event"].implode()))
        old = old.filter(~col("event").is_in(found["event_right"].implode()))
    return pl.concat(pairs)


def _resolve(rows: pl.DataFrame, outcome: Outcome) -> pl.DataFrame:
    """One row for each event that is new or changed. Adds to `outcome`."""
    alone = _STORED.all().over("event")
    torn = rows.filter(alone & col("torn"))
    described = attributes_in(rows.columns) + [ACTIVITY_NAME] * (ACTIVITY_NAME in rows.columns)
    version = pl.struct("timestamp", "activity", *described).hash()
    rows = rows.filter(~alone).with_columns(version=version)
    events = _completed(rows.unique("event", keep="first"), rows, [*described, "event_id", "position"])
    events = events.with_columns(content_hash=content_hashes(events), version=version)

    stored = rows.filter(_STORED).join(events.select("event", "timestamp", "version", "event_id"), "event")
    is_corrected = col("version") != col("version_right")
    outdated = stored.filter((is_corrected | col("event_id").ne_missing(col("event_id_right"))).any().over("event"))
    fresh = rows.join(stored, "event", "anti").filter(col("id").is_not_null())
    outcome.outdated = pl.concat([outcome.outdated, outdated.select(*_PLACE), torn.select(*_PLACE)])
    outcome.corrected += outdated.filter(is_corrected)["event"].n_unique()
    outcome.corrected += fresh.select("id", "version").n_unique() - fresh["id"].n_unique()
    outcome.taken_back += len(torn)
    outcome.moved |= len(torn) > 0 or (outdated["timestamp"] != outdated["timestamp_right"]).any()
    return events.join(stored.join(outdated, "event", "anti"), "event", "anti")


def _completed(winners: pl.DataFrame, rows: pl.DataFrame, optional: list[str]) -> pl.DataFrame:
    """What a winning row lacks is taken from the event's rows of other layouts. Its layout is then unknown."""
    others = rows.join(winners.select("event", "layout"), ["event", "layout"], "anti", maintain_order="left")
    others = others.filter(~col("torn")).group_by("event").agg(col(optional).drop_nulls().first().name.prefix("old "))
    is_filled = pl.any_horizontal(col(name).is_null() & col(f"old {name}").is_not_null() for name in optional)
    return winners.join(others, "event", "left").with_columns(
        *(col(name).fill_null(col(f"old {name}")) for name in optional),
        layout=pl.when(~is_filled & (col("layout") >= 0)).then("layout"),
    )
