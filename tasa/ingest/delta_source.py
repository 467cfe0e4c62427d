"""A source that is a Delta table: its current rows at first, and then what was added, changed or deleted."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError, DeltaProtocolError

from tasa.config import FileFormat
from tasa.core.clock import EARLIEST, LATEST
from tasa.core.errors import BadFile
from tasa.core.files import is_remote
from tasa.ingest.delivery import Difference, Stager
from tasa.ingest.formats.open import tidied
from tasa.ingest.formats.typed import BATCH_ROWS, typed_table
from tasa.ingest.mapping import IN_THE_FUTURE
from tasa.ingest.merge import Mirror
from tasa.ingest.sources import SourceReader
from tasa.ingest.table import Table
from tasa.store.events import EventsState

_FEW_EVENTS = 100


class _Seen(NamedTuple):
    """A file that has been read."""

    oldest: int = LATEST
    newest: int = EARLIEST
    rows: int = 0
    has_future_rows: bool = False  # they were left out, so it is read again


class DeltaInput:
    """The current version of a table, or the `chosen` ones of its `files`.

    A table with deletion vectors or mapped columns cannot be read file by file. It counts as one file for each version.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            self._table = DeltaTable(str(folder) if is_remote(folder) else folder.as_uri())
        except DeltaError as error:
            raise BadFile(folder, f"the Delta table cannot be opened: {error}") from None
        self.id = f"delta {folder}"
        self.files: dict[str, Any] = {f"{self._table.metadata().id} {self._table.version()}": None}
        features = set(self._table.protocol().reader_features or ())
        if features <= {"timestampNtz"} and self._table.protocol().min_reader_version != 2:
            with suppress(DeltaProtocolError):
                self._dataset = self._table.to_pyarrow_dataset()
                self.files = {fragment.path: fragment for fragment in self._dataset.get_fragments()}
        self.chosen = sorted(self.files)
        self.first_rows: list[int] = []  # of each chosen file, once it has been read

    def open(self, expected: Collection[str], form: FileFormat) -> Table:
        table = typed_table(self.folder, self._parts(), expected, form)
        table.batches = tidied(self.folder, table.batches, form)
        return table

    def _parts(self) -> Iterator[pa.Table]:
        yield pa.schema(self._table.schema().to_arrow()).empty_table()
        self.first_rows, row = [], 1
        for name in self.chosen:
            self.first_rows.append(row)
            if (fragment := self.files[name]) is None:
                batches = pa.RecordBatchReader.from_stream(self._table.scan())
            else:
                batches = fragment.to_batches(self._dataset.schema, batch_size=BATCH_ROWS)
            for part in in_large_parts(batches):
                yield part
                row += len(part)

    def __str__(self) -> str:
        return str(self.folder)


def in_large_parts(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    waiting: list[pa.RecordBatch] = []
    for batch in batches:
        waiting.append(batch)
        if sum(map(len, waiting)) >= BATCH_ROWS // 2:
            yield pa.Table.from_batches(waiting)
            waiting = []
    if waiting:
        yield pa.Table.from_batches(waiting)


@dataclass
class DeltaReader(SourceReader):
    """Its cursor is the table's files, each with the period of its events.

    When a file has left the table, every file of its period is read again, and the stored events of that period that
    came from the table and are no longer in it are deleted.
    """

    table: DeltaInput = field(kw_only=True)
    stored: int = 0  # the source's events
    _files: dict[str, _Seen] = field(default_factory=dict)
    _period: tuple[int, int] | None = None

    def stage(self, stager: Stager, first_number: int = 0) -> None:
        current, saved = self.table.files, self.memory.cursors.get(self.table.id)
        read = {
            name: _Seen(*seen) for name, seen in self.cursor(self.table.id, stager.earliest).get("files", {}).items()
        }
        if gone := [seen for name, seen in read.items() if name not in current]:
            self._period = min(seen.oldest for seen in gone), max(seen.newest for seen in gone)
        if saved and (saved["unfinished"] or (saved["files"] and not read)):
            self._period = EARLIEST, LATEST
        oldest, newest = self._period or (LATEST, EARLIEST)
        self._files = {
            name: seen
            for name, seen in read.items()
            if name in current and not seen.has_future_rows and (seen.newest < oldest or seen.oldest > newest)
        }
        self.table.chosen = sorted(current.keys() - self._files.keys())
        self.inputs = [self.table] if self.table.chosen or self._period else []
        super().stage(stager, first_number)
        for delivery in self.accepted:
            if self.stored and not saved:
                delivery.findings.warnings.append(
                    f"The source {self.name} held events already, and they stay. If they came from this table's loose "
                    f"files, deleted rows are among them: reload it with `tasa ingest --replace {self.name}`."
                )
            total = sum(seen.rows for seen in self._files.values()) + delivery.rows
            if (before := sum(seen.rows for seen in read.values())) > max(2 * total, _FEW_EVENTS):
                cause = f"the table has shrunk from {before:,} rows to {total:,}, and the others would be deleted"
                delivery.differences["rows"] = Difference(float("inf"), cause)

    def mirrored(self) -> Mirror | None:
        batches = self.memory.cursors.get(self.table.id, {}).get("batches")
        return Mirror(self.name, batches, *self._period) if self._period and batches and self.accepted else None

    def before_commit(self, batch: int) -> None:
        """A run that dies after its commit leaves `unfinished` set, and the next one compares the whole table."""
        super().before_commit(batch)
        batches = self.memory.cursors.get(self.table.id, {}).get("batches", [])
        self.save_cursor(self.table.id, batches=[*batches, batch], unfinished=True)

    def after_commit(self, state: EventsState) -> None:
        (delivery,), starts = self.accepted, self.table.first_rows
        spans = [_Seen(rows=end - start) for start, end in pairwise([*starts, max([delivery.rows + 1, *starts])])]
        for row, oldest, newest in delivery.spans:
            seen = spans[file := bisect_right(starts, row) - 1]
            spans[file] = seen._replace(oldest=min(seen.oldest, oldest), newest=max(seen.newest, newest))
        for file in {bisect_right(starts, row) - 1 for row, reason in delivery.listed if reason == IN_THE_FUTURE}:
            spans[file] = spans[file]._replace(has_future_rows=True)
        batches = [batch for batch in self.memory.cursors[self.table.id]["batches"] if batch <= state.batch]
        files = self._files | dict(zip(self.table.chosen, spans, strict=True))
        self.save_cursor(self.table.id, files=files, batches=sorted(set(batches)), unfinished=False)
