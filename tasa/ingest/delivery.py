"""One input of one source: read, counted, and staged as events that wait for the checks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import polars as pl
import pyarrow as pa

from tasa.config import DateOrder, FileFormat, Source
from tasa.core.clock import DAY, EARLIEST
from tasa.core.errors import AmbiguousDates, BadFile
from tasa.core.resources import prepared_ahead, resources
from tasa.core.schema import Kind
from tasa.ingest.mapping import NO_USER, Findings, Mapping, expected_columns, hashed, optional_reading, reading
from tasa.ingest.parsing import Parser, SettingName, read_settled
from tasa.ingest.table import ROW, Table, is_index, plain
from tasa.store.db import Part, spooled
from tasa.store.forgotten import Forgotten
from tasa.store.hashes import layout_hash

_MAX_THREADS = 4
MAX_LISTED_ROWS = 10_000  # for each delivery and reason
TAIL = {"bucket": pl.Int32, "timestamp": pl.Int64, "content_hash": pl.Int32, "extra_hash": pl.Int32, "batch": pl.Int64}
"""What finds the row from a file's last line again, without naming its user."""


class Input(Protocol):
    """A file, a frame, or anything else that can be read as a table. `str` gives its name in messages."""

    def open(self, expected: Collection[str], form: FileFormat) -> Table:
        """`expected` are the columns that tell a header from a title above it. It may be called more than once."""


@dataclass(frozen=True, order=True)
class Difference:
    """How far one measure of a delivery is from what is usual for its source."""

    times: float  # 1 if it is as usual
    cause: str


@dataclass
class Delivery:
    source: str
    origin: Input
    setting: SettingName
    rows: int = 0
    events: int = 0
    forgotten: int = 0  # rows of erased users
    expired: int = 0  # rows that are past the retention period
    id_conflicts: int = 0  # rows whose event id was delivered before with another time
    rejected: Counter[str] = field(default_factory=Counter)  # by reason
    listed: list[tuple[int, str]] = field(default_factory=list)  # row and reason
    findings: Findings = field(default_factory=Findings)
    columns: list[str] = field(default_factory=list)
    date_order: DateOrder | None = None  # if its dates need one
    staged: list[Part] = field(default_factory=list)
    stored_columns: set[str] = field(default_factory=set)  # of the staged parts
    refusal: str | None = None
    is_held_back: bool = False  # refused only for being unlike its source, or for the team's own expectations
    differences: dict[str, Difference] = field(default_factory=dict)  # by measure
    unmet: list[str] = field(default_factory=list)  # of the team's own expectations
    is_ambiguous: bool = False  # refused only for want of a date order
    layout: int = 0  # a hash of its columns and of how they were read
    tail: dict[str, int] | None = None  # its last row, if that was an event
    export: int = 0  # the parts of one export share this number, and a later export has a higher one
    is_repeat: bool = False  # this very file was ingested before
    is_partition: bool = False  # its folder's name says what sets its events apart from others that are alike
    spans: list[tuple[int, int, int]] = field(
        default_factory=list
    )  # of each batch: its first row, oldest and newest time

    @property
    def unreadable(self) -> int:
        return self.rejected.total() - self.rejected[NO_USER]

    def reject(self, rows: pl.DataFrame) -> None:
        for (reason,), part in rows.group_by("reason"):
            room = max(0, MAX_LISTED_ROWS - self.rejected[reason])
            self.listed += [(row, reason) for row in part[ROW].head(room)]
            self.rejected[reason] += len(part)


@dataclass(frozen=True)
class Stager:
    """Personal data is stripped, and erased users are left out, before anything reaches the folder."""

    folder: Path | None = None  # with none, the staged rows stay in memory, and are never compared with stored ones
    forgotten: Forgotten = field(default_factory=Forgotten)
    earliest: int = EARLIEST  # older events are past the retention period
    preview: bool = False  # stop after the first batch that leaves no doubt about dates or decimal marks
    by_bucket: bool = False  # sort each part, so that the workers of a cluster can skip to their own rows

    def stage(self, blank: Delivery, source: Source, number: int, kinds: dict[str, Kind]) -> Delivery:
        """`blank` says what to read. The kinds of new attributes are added to `kinds`."""

        def read(form: Source, parser: Parser) -> Delivery:
            table = blank.origin.open(expected_columns(form), form)
            mapping = Mapping(table, form, parser, blank.setting, kinds, identifies=self.folder is not None)
            return self._stage(Delivery(blank.source, blank.origin, blank.setting), mapping, number)

        try:
            return read_settled(read, source, blank.origin, blank.setting)
        except BadFile as error:
            return replace(blank, refusal=error.reason, is_ambiguous=isinstance(error, AmbiguousDates))

    def _stage(self, delivery: Delivery, mapping: Mapping, number: int) -> Delivery:
        table, source, times = mapping.table, mapping.source, mapping.parser.times
        if table.columns:  # a missing column is an error even where there are no rows
            roles = [
                "user_column",
                *["time_column"] * len(source.time_columns),
                *["activity_column"] * len(source.activity_column),
            ]
            for name, role in zip(expected_columns(source), roles, strict=True):
                table.require(name, delivery.setting(role))
        last_row, first, at_midnight = 0, None, True
        parts: list[Any] = []
        # One thread reads ahead, and others hash and write what has been parsed.
        with ThreadPoolExecutor(threads := min(resources().threads, _MAX_THREADS)) as pool:
            for batch in prepared_ahead(table.batches):
                parsed = mapping.events(batch)
                events = self._admitted(delivery, parsed, table.retyped.get(table.find(source.user_column) or ""))
                if first is None:
                    first, at_midnight = batch.head(100), (events["timestamp"].head(1000) % DAY).n_unique() <= 2
                if (read := parsed["timestamp"].filter(parsed["reason"].is_null()).to_numpy()).size:
                    delivery.spans.append((batch[ROW][0], int(read.min()), int(read.max())))
                last_row = max(0, last_row, *batch[ROW].tail(1))
                if len(events):
                    wait(parts[:-threads])
                    parts.append(pool.submit(self._part, events, delivery.source, number))
                if self.preview and not mapping.parser.in_doubt:
                    break
        for part, columns, tail in (future.result() for future in parts):
            delivery.tail = tail
            delivery.staged.append(part)
            delivery.stored_columns.update(columns)
        delivery.reject(pl.DataFrame(table.malformed, {ROW: pl.Int64, "reason": pl.String}, orient="row"))
        delivery.rows = delivery.events + delivery.forgotten + delivery.expired + delivery.rejected.total()
        delivery.findings, delivery.columns = mapping.findings, [name for name in table.columns if not is_index(name)]
        delivery.findings.warnings = mapping.warnings(first, at_midnight)
        ignored = mapping.findings.used.union(source.ignore_columns)
        delivery.is_partition = any(key not in ignored for key in table.partition)
        if "strip_personal_data" in source.model_fields_set:  # whoever set it has chosen
            delivery.findings.shared_activities.clear()
        if times.shown or times.ambiguous:
            delivery.date_order = source.date_order or min(times.shown, default=None)
        delivery.layout = layout_hash(sorted(map(plain, delivery.columns)), reading(source), optional_reading(source))
        if delivery.tail and (table.typed or delivery.tail.pop("row") < max([last_row, *dict(table.malformed)])):
            delivery.tail = None
        return delivery

    def _part(self, events: pl.DataFrame, source: str, number: int) -> tuple[Part, list[str], dict[str, int]]:
        """The staged rows, their columns, and the last of them."""
        rows = hashed(events, source, self.forgotten.key)
        rows = rows.append_column("row", pa.array(events[ROW].to_numpy(), pa.int64()))
        rows = rows.append_column("delivery", pa.repeat(pa.scalar(number, pa.int32()), len(rows)))
        tail = pl.DataFrame(rows[-1:].select(["row", *TAIL])).cast(pl.Int64).row(0, named=True)
        return spooled(rows.sort_by("bucket") if self.by_bucket else rows, self.folder), rows.column_names, tail

    def _admitted(self, delivery: Delivery, rows: pl.DataFrame, respell: Callable[[str], str] | None) -> pl.DataFrame:
        """The rows that may be stored. The others are counted. `respell` gives an id as it may have been erased."""
        good = rows
        if rows["reason"].count():
            delivery.reject(rows.filter(pl.col("reason").is_not_null()))
            good = rows.filter(pl.col("reason").is_null())
        erased = self.forgotten.among(good["user_id"].unique(), respell) if self.forgotten.hashes else []
        allowed = good.filter(~pl.col("user_id").is_in(erased)) if erased else good
        events = allowed if self.earliest == EARLIEST else allowed.filter(pl.col("timestamp") >= self.earliest)
        delivery.events += len(events)
        delivery.forgotten += len(good) - len(allowed)
        delivery.expired += len(allowed) - len(events)
        return events
