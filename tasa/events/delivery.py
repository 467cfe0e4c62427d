"""One file of one source: read, counted, and staged as events that wait for the checks."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from tasa.config import Source, changed
from tasa.errors import BadFile
from tasa.events.hashes import STAGED, hashed
from tasa.events.mapping import NO_USER, Mapping, expected_columns, setting
from tasa.reading.open import open_table
from tasa.reading.table import ROW
from tasa.reading.times import TimeReader
from tasa.store.forgotten import Forgotten

MAX_LISTED_ROWS = 10_000  # for each delivery and reason


@dataclass
class Delivery:
    source: str
    path: Path
    rows: int = 0
    events: int = 0
    forgotten: int = 0  # rows of erased users
    id_conflicts: int = 0  # rows whose event id belongs to a different event
    rejected: Counter[str] = field(default_factory=Counter)  # by reason
    listed: list[tuple[int, str]] = field(default_factory=list)  # row and reason
    advice: dict[str, str] = field(default_factory=dict)
    times: TimeReader | None = None
    staged: Path | None = None
    refusal: str | None = None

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
        with pq.ParquetWriter(staged, STAGED, compression="lz4", use_dictionary=False) as writer:
            for batch in table.batches:
                rows = mapping.events(batch)
                delivery.reject(rows.filter(pl.col("reason").is_not_null()))
                good = rows.filter(pl.col("reason").is_null())
                erased = self.forgotten.among(good["user_id"].unique()) if self.forgotten.hashes else []
                events = good.filter(~pl.col("user_id").is_in(erased))
                writer.write(hashed(events, delivery.source, number, self.forgotten.key))
                delivery.events += len(events)
                delivery.forgotten += len(good) - len(events)
                if self.preview and not (mapping.times.in_doubt or mapping.numbers.in_doubt):
                    break
        delivery.reject(pl.DataFrame(table.malformed, {ROW: pl.Int64, "reason": pl.String}, orient="row"))
        if mapping.numbers.settled(delivery.path, setting(delivery.source, "decimal")) != (source.decimal or "."):
            return self._stage(Delivery(delivery.source, delivery.path), changed(source, decimal=","), number)
        delivery.rows = delivery.events + delivery.forgotten + delivery.rejected.total()
        delivery.advice, delivery.times, delivery.staged = mapping.advice, mapping.times, staged
        return delivery
