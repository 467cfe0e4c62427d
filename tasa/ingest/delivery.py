"""One file of one source: read, counted, and staged as events that wait for the checks."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from tasa.config import Source, changed
from tasa.core.clock import EARLIEST
from tasa.core.errors import BadFile
from tasa.core.schema import STAGED
from tasa.ingest.formats.open import open_table
from tasa.ingest.mapping import NO_USER, Mapping, expected_columns, hashed, reading, setting
from tasa.ingest.table import ROW, is_index, plain
from tasa.ingest.times import TimeReader
from tasa.store.forgotten import Forgotten
from tasa.store.hashes import layout_hash

MAX_LISTED_ROWS = 10_000  # for each delivery and reason
TAIL = {"bucket": pl.Int32, "timestamp": pl.Int64, "content_hash": pl.Int32, "extra_hash": pl.Int32, "batch": pl.Int64}
"""What finds the row from a file's last line again, without naming its user."""


@dataclass
class Delivery:
    source: str
    path: Path
    rows: int = 0
    events: int = 0
    forgotten: int = 0  # rows of erased users
    expired: int = 0  # rows that are past the retention period
    id_conflicts: int = 0  # rows whose event id was delivered before with another time
    rejected: Counter[str] = field(default_factory=Counter)  # by reason
    listed: list[tuple[int, str]] = field(default_factory=list)  # row and reason
    advice: dict[str, str] = field(default_factory=dict)
    stripped: Counter[str] = field(default_factory=Counter)
    shared_activities: Counter[str] = field(default_factory=Counter)
    times: TimeReader | None = None
    staged: Path | None = None
    refusal: str | None = None
    layout: int = 0  # a hash of its columns and of how they were read
    tail: dict[str, int] | None = None  # its last row, if that was an event
    export: int = 0  # the parts of one export share this number, and a later export has a higher one
    is_repeat: bool = False  # this very file was ingested before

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

    folder: Path
    latest: int
    forgotten: Forgotten = field(default_factory=Forgotten)
    earliest: int = EARLIEST  # older events are past the retention period
    preview: bool = False  # stop after the first batch that leaves no doubt about dates or decimal marks

    def stage(self, name: str, source: Source, path: Path, number: int) -> Delivery:
        try:
            return self._stage(Delivery(name, path), source, number)
        except BadFile as error:
            return Delivery(name, path, refusal=error.reason)

    def _stage(self, delivery: Delivery, source: Source, number: int) -> Delivery:
        table = open_table(delivery.path, expected_columns(source), source)
        mapping = Mapping(table, delivery.source, source, self.latest)
        if table.columns:  # a missing column is an error even where there are no rows
            roles = ["user_column", "time_column", *["activity_column"] * len(source.activity_column)]
            for name, role in zip(expected_columns(source), roles, strict=True):
                table.require(name, setting(delivery.source, role))
        staged = self.folder / f"{number}.parquet"
        last, last_row = {"row": -1}, 0
        with pq.ParquetWriter(staged, STAGED, compression="lz4", use_dictionary=False) as writer:
            for batch in table.batches:
                rows = mapping.events(batch)
                delivery.reject(rows.filter(pl.col("reason").is_not_null()))
                good = rows.filter(pl.col("reason").is_null())
                erased = self.forgotten.among(good["user_id"].unique()) if self.forgotten.hashes else []
                allowed = good.filter(~pl.col("user_id").is_in(erased))
                events = allowed.filter(pl.col("timestamp") >= self.earliest)
                writer.write(written := hashed(events, delivery.source, number, self.forgotten.key))
                delivery.events += len(events)
                delivery.forgotten += len(good) - len(allowed)
                delivery.expired += len(allowed) - len(events)
                if len(events):
                    last = pl.DataFrame(written[-1:]).with_columns(pl.col("timestamp").to_physical()).row(0, named=True)
                last_row = max(last_row, *rows[ROW].tail(1), 0)
                if self.preview and not (mapping.times.in_doubt or mapping.numbers.in_doubt):
                    break
        delivery.reject(pl.DataFrame(table.malformed, {ROW: pl.Int64, "reason": pl.String}, orient="row"))
        if mapping.numbers.settled(delivery.path, setting(delivery.source, "decimal")) != (source.decimal or "."):
            return self._stage(Delivery(delivery.source, delivery.path), changed(source, decimal=","), number)
        delivery.rows = delivery.events + delivery.forgotten + delivery.expired + delivery.rejected.total()
        delivery.stripped = mapping.stripped
        if "strip_personal_data" not in source.model_fields_set:  # whoever set it has chosen
            delivery.shared_activities = mapping.shared_activities
        delivery.layout = layout_hash(
            sorted(plain(name) for name in table.columns if not is_index(name)), reading(source)
        )
        if not table.typed and last["row"] == max([last_row, *(row for row, _ in table.malformed)]):
            delivery.tail = {name: last[name] for name in TAIL if name != "batch"}
        delivery.advice, delivery.times, delivery.staged = mapping.advice, mapping.times, staged
        return delivery
