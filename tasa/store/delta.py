"""One version of a Delta table, and the one way of changing it: a commit that swaps whole files and carries a note.

The files are written here and not by the Delta library, which would copy user ids into the transaction log,
as statistics or as the text of a predicate, where erasure could not reach them.
"""

from __future__ import annotations

import json
import os
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import wraps
from itertools import chain, takewhile
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import CommitProperties, DeltaTable
from deltalake.transaction import AddAction, RemoveAction

from tasa.store.files import flush

_NOTE = "tasa"

FILE_BYTES = 128 << 20

Rows = Iterable[pa.RecordBatch | pa.Table]
P = ParamSpec("P")
T = TypeVar("T")


def outlasting_erasure(work: Callable[P, T]) -> Callable[P, T]:
    """Erasure deletes files at once, even under a reader. Work that takes its own snapshot then starts again."""

    @wraps(work)
    def retrying(*args: P.args, **kwargs: P.kwargs) -> T:
        for _ in range(4):
            try:
                return work(*args, **kwargs)
            except (FileNotFoundError, duckdb.IOException) as error:
                if ".parquet" not in str(error):
                    raise
        return work(*args, **kwargs)

    return retrying


class Snapshot:
    """Commits must be made under the home's write lock, from a snapshot that was taken under it."""

    def __init__(self, folder: Path, schema: pa.Schema, row_group: int) -> None:
        self._row_group = row_group
        self.folder = folder
        self.schema = schema
        self._table = DeltaTable(folder.as_uri()) if any(folder.glob("_delta_log/*.json")) else None
        self.version = self._table.version() if self._table else -1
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
        commits = (self.folder / "_delta_log" / f"{version:020}.json" for version in range(self.version, -1, -1))
        for commit in takewhile(lambda path: path.exists(), commits):
            for action in map(json.loads, commit.read_bytes().splitlines()):
                if _NOTE in action.get("commitInfo", {}):
                    yield json.loads(action["commitInfo"][_NOTE])

    def is_current(self) -> bool:
        """Whether nothing has been committed since. This costs two looks at the file system."""
        log = f"{self.folder}/_delta_log"
        still_there = self.version < 0 or os.access(f"{log}/{self.version:020}.json", os.F_OK)
        return still_there and not os.access(f"{log}/{self.version + 1:020}.json", os.F_OK)

    def write(self, rows: Rows) -> list[Path]:
        """Put rows into new files, which no reader sees until they are committed."""
        self.folder.mkdir(parents=True, exist_ok=True)
        texts = [field.name for field in self.schema if field.type == pa.string()]
        written: list[Path] = []
        batches = (batch for batch in rows if len(batch))
        try:
            for first in batches:
                written.append(path := self.folder / f"{uuid.uuid4().hex}.parquet")
                with pq.ParquetWriter(path, self.schema, use_dictionary=texts) as writer:
                    for batch in chain([first], batches):
                        writer.write(batch.select(self.schema.names).cast(self.schema), self._row_group)
                        if path.stat().st_size >= FILE_BYTES:
                            break
                flush(path)
        except BaseException:
            for path in written:
                path.unlink(missing_ok=True)
            raise
        return written

    def commit(self, note: dict[str, Any], add: Sequence[Path] = (), remove: Sequence[Path] = ()) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        table = self._table or DeltaTable.create(self.folder.as_uri(), self.schema, mode="ignore")
        now = time.time_ns() // 1_000_000
        actions: list[AddAction | RemoveAction] = [RemoveAction(path.name, True, now) for path in remove]
        for path in add:
            statistics = json.dumps({"numRecords": pq.read_metadata(path).num_rows})
            actions.append(AddAction(path.name, path.stat().st_size, {}, now, True, statistics))
        properties = CommitProperties(custom_metadata={_NOTE: json.dumps(note)})
        table.create_write_transaction(actions, "append", self.schema, commit_properties=properties)

    def without(self, unwanted: Callable[[pa.Table], Any], column: str) -> tuple[list[Path], list[Path], int]:
        """Files to add and to remove so that the rows `unwanted` marks are gone, and how many those are."""
        add, remove, dropped = [], [], 0
        for path in self.files:
            with pq.ParquetFile(path) as file:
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
        properties = CommitProperties(custom_metadata={_NOTE: json.dumps(self.note)})
        self._table.vacuum(
            keep_hours, dry_run=False, enforce_retention_duration=False, full=True, commit_properties=properties
        )
