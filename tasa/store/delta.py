"""One version of a Delta table, and the one way of changing it: a commit that swaps whole files and carries a note.

The files are written here and not by the Delta library, which would copy user ids into the transaction log,
as statistics or as the text of a predicate, where erasure could not reach them.
"""

from __future__ import annotations

import json
import math
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import CommitProperties, DeltaTable
from deltalake.exceptions import CommitFailedError
from deltalake.transaction import AddAction, RemoveAction

from tasa.store.files import flush
from tasa.store.locations import is_remote

_NOTE = "tasa"

FILE_BYTES = 128 << 20

Rows = Iterable[pa.RecordBatch | pa.Table]


class Snapshot:
    """Writers take the home's write lock, and then their snapshot. A commit on one that is out of date fails."""

    def __init__(self, folder: Path, schema: pa.Schema, row_group: int) -> None:
        self._row_group = row_group
        self.folder = folder
        self.schema = schema
        self._remote = is_remote(folder)
        self._uri = str(folder) if self._remote else folder.as_uri()
        self._looked_at = time.monotonic()
        self._table = DeltaTable(self._uri) if any(folder.glob("_delta_log/*.json")) else None
        self.version = self._table.version() if self._table else -1
        self._written_at = _written_at(self._commit_file(self.version))  # tells a rebuilt table from this one
        self.files: list[Path] = []
        self.rows = 0
        self.note: dict[str, Any] | None = None
        if self._table:
            added = pa.table(self._table.get_add_actions())
            self.files = sorted(folder / name for name in added["path"].to_pylist())
            self.rows = sum(added["num_records"].to_pylist())
            self.note = next(self.notes(), None)

    def notes(self) -> Iterator[dict[str, Any] | None]:
        """The notes of this version and of earlier ones, newest first."""
        # The library's own history() comes back empty if the path holds a # or a ?.
        commits = map(self._commit_file, range(self.version, -1, -1))
        for commit in takewhile(lambda path: path.exists(), commits):
            for action in map(json.loads, commit.read_bytes().splitlines()):
                if _NOTE in action.get("commitInfo", {}):
                    yield json.loads(action["commitInfo"][_NOTE])

    def is_current(self) -> bool:
        """Whether nothing has been committed since: two looks at the log, made at most once a second on S3."""
        if self._remote and time.monotonic() - self._looked_at < 1:
            return True
        this, following = self._this_and_next
        is_current = _written_at(this) == self._written_at and not following.exists()
        self._looked_at = time.monotonic() if is_current else -math.inf
        return is_current

    @cached_property
    def _this_and_next(self) -> tuple[Path, Path]:
        return self._commit_file(self.version), self._commit_file(self.version + 1)

    def _commit_file(self, version: int) -> Path:
        return self.folder / "_delta_log" / f"{version:020}.json"

    def write(self, rows: Rows) -> list[Path]:
        """Put rows into new files, which no reader sees until they are committed."""
        self._make_folder()
        texts = [field.name for field in self.schema if field.type == pa.string()]
        written: list[Path] = []
        batches = (batch for batch in rows if len(batch))
        try:
            for first in batches:
                written.append(path := self.folder / f"{uuid.uuid4().hex}.parquet")
                with path.open("wb") as file, pq.ParquetWriter(file, self.schema, use_dictionary=texts) as writer:
                    for batch in chain([first], batches):
                        writer.write(batch.select(self.schema.names).cast(self.schema), self._row_group)
                        if file.tell() >= FILE_BYTES:
                            break
                if not self._remote:
                    flush(path)
        except BaseException:
            for path in written:
                path.unlink(missing_ok=True)
            raise
        return written

    def commit(self, note: dict[str, Any], add: Sequence[Path] = (), remove: Sequence[Path] = ()) -> None:
        self._make_folder()
        table = self._table or DeltaTable.create(self._uri, self.schema, mode="ignore")
        now = time.time_ns() // 1_000_000
        actions: list[AddAction | RemoveAction] = [RemoveAction(path.name, True, now) for path in remove]
        for path in add:
            with open_parquet(path) as file:
                statistics = json.dumps({"numRecords": file.metadata.num_rows})
            actions.append(AddAction(path.name, path.stat().st_size, {}, now, True, statistics))
        if table.version() > max(self.version, 0):
            raise CommitFailedError("another writer made the first commit")
        table.create_write_transaction(actions, "append", self.schema, commit_properties=_carrying(note))

    def without(self, unwanted: Callable[[pa.Table], Any], column: str) -> tuple[list[Path], list[Path], int]:
        """Files to add and to remove so that the rows `unwanted` marks are gone, and how many those are."""
        add, remove, dropped = [], [], 0
        for path in self.files:
            with open_parquet(path) as file:
                if count := unwanted(file.read([column])).to_numpy().sum():
                    groups = (file.read_row_group(group) for group in range(file.num_row_groups))
                    add += self.write(rows.filter(~unwanted(rows).to_numpy()) for rows in groups)
                    remove.append(path)
                    dropped += int(count)
        return add, remove, dropped

    def vacuum(self, keep_hours: int) -> None:
        """Delete the files that only older versions use, and those that a killed writer never committed."""
        if self._table is None:
            for path in self.folder.glob("*.parquet"):
                path.unlink()
            return
        properties = _carrying(self.note)
        self._table.vacuum(
            keep_hours, dry_run=False, enforce_retention_duration=False, full=True, commit_properties=properties
        )

    def _make_folder(self) -> None:
        if not self._remote:
            self.folder.mkdir(parents=True, exist_ok=True)


def open_parquet(path: Path) -> pq.ParquetFile:
    return pq.ParquetFile(path.open("rb") if is_remote(path) else path)


def read_row_groups(path: Path, groups: Sequence[int]) -> list[pa.Table]:
    """Arrow decodes each column on one core, and nearly all of an embeddings file is one column."""

    def read(share: Sequence[int]) -> list[pa.Table]:
        with open_parquet(path) as file:
            return [file.read_row_group(group) for group in share]

    size = max(1, math.ceil(len(groups) / pa.cpu_count()))
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(chain.from_iterable(pool.map(read, (groups[i : i + size] for i in range(0, len(groups), size)))))


def _written_at(path: Path) -> float | None:
    try:
        return path.stat().st_mtime
    except FileNotFoundError:
        return None


def _carrying(note: dict[str, Any] | None) -> CommitProperties:
    """The library would otherwise rebase the commit, whose rows and note were worked out from the older version."""
    return CommitProperties(custom_metadata={_NOTE: json.dumps(note)}, max_commit_retries=0)
