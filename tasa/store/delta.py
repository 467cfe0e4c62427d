"""One version of a Delta table, and the one way of changing it: a commit that swaps whole files and carries a note.

The files are written here and not by the Delta library, which would copy user ids into the transaction log,
as statistics or as the text of a predicate, where erasure could not reach them.
"""

from __future__ import annotations

import json
import math
import random
import re
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, wraps
from itertools import chain, takewhile
from pathlib import Path
from typing import Any, ParamSpec, TypeVar
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from deltalake import CommitProperties, DeltaTable, Schema
from deltalake.exceptions import CommitFailedError, DeltaError
from deltalake.transaction import AddAction, RemoveAction

from tasa.core.errors import Conflict, TasaError
from tasa.core.files import flush, is_remote, read_json, write_json
from tasa.core.trails import Array

_NOTE = "tasa"
_NOTE_COPY = "_tasa_note.json"  # checkpoints leave out commit info, so a clean-up of the log can remove the original
_HARMLESS_FEATURES = {"timestampNtz", "vacuumProtocolCheck", "v2Checkpoint"}
_QUOTES_ROWS = r'minValues|"predicate"'

_RETRIES, _FIRST_PAUSE = 6, 0.05  # seconds

FILE_BYTES = 128 << 20

Rows = Iterable[pa.RecordBatch | pa.Table]
Note = dict[str, Any]
P = ParamSpec("P")
T = TypeVar("T")


def retry_on_conflict(work: Callable[P, T]) -> Callable[P, T]:
    """Run `work` again, after a growing pause, if another writer got in its way. It must take its own snapshot.

    Erasure deletes files at once, even under a reader. And where the lock does not reach every machine,
    a commit can lose to another.
    """

    @wraps(work)
    def retrying(*args: P.args, **kwargs: P.kwargs) -> T:
        for retry in range(_RETRIES):
            with suppress(Conflict):
                return work(*args, **kwargs)
            time.sleep(random.uniform(0, _FIRST_PAUSE * 2**retry))
        return work(*args, **kwargs)

    return retrying


@dataclass(frozen=True)
class Writer:
    """It can be sent to a worker."""

    folder: Path
    schema: pa.Schema
    row_group: int

    def write(self, rows: Rows) -> list[Path]:
        """Put rows into new files, which no reader sees until they are committed."""
        _make_folder(self.folder)
        texts = [field.name for field in self.schema if field.type == pa.string()]
        # Statistics let a query skip row groups. Those of other texts would skip none, and are slow to gather.
        ranged = [name for name in self.schema.names if name not in texts or name == "source"]
        written: list[Path] = []
        batches = (batch for batch in rows if len(batch))
        try:
            for first in batches:
                written.append(path := self.folder / f"{uuid.uuid4().hex}.parquet")
                with (
                    path.open("wb") as file,
                    pq.ParquetWriter(file, self.schema, use_dictionary=texts, write_statistics=ranged) as writer,
                ):
                    for batch in chain([first], batches):
                        writer.write(conform(pa.table(batch), self.schema), self.row_group)
                        if file.tell() >= FILE_BYTES:
                            break
                if not is_remote(self.folder):
                    flush(path)
        except BaseException:
            for path in written:
                path.unlink(missing_ok=True)
            raise
        return written


class Snapshot:
    """Writers take the home's write lock, and then their snapshot. A commit on one that is out of date fails.

    Other tools may have committed since the note was written. `outside_changes` counts their commits that changed rows.
    """

    def __init__(self, folder: Path, schema: pa.Schema, row_group: int) -> None:
        self.row_group = row_group
        self.folder = folder
        self.schema = schema
        self._remote = is_remote(folder)
        self._uri = str(folder) if self._remote else folder.as_uri()
        self._looked_at = time.monotonic()
        self._table = self._open() if any(folder.glob("_delta_log/*.json")) else None
        self.version = self._table.version() if self._table else -1
        self._written_at = _written_at(self._commit_file(self.version))  # tells a rebuilt table from this one
        self._names: dict[Path, str] = {}  # as the log spells them
        self.rows = 0
        if self._table:
            for file in pa.table(self._table.get_add_actions()).select(["path", "num_records"]).to_pylist():
                self._names[path := folder / unquote(file["path"])] = file["path"]
                self.rows += file["num_records"] or open_parquet(path).metadata.num_rows
        self.files = sorted(self._names)
        self.columns = [field.name for field in self._table.schema().fields] if self._table else []
        self.note, self.outside_changes = self._latest_note()

    def _open(self) -> DeltaTable:
        try:
            table = DeltaTable(self._uri)
        except DeltaError as error:
            raise TasaError(f"The table {self.folder} cannot be opened: {error}") from None
        metadata = table.metadata()
        features = set(table.protocol().reader_features or ()) - _HARMLESS_FEATURES
        if metadata.configuration.get("delta.columnMapping.mode", "none") != "none":
            features.add("columnMapping")
        if metadata.partition_columns:
            features.add("partitions")
        if features:
            raise TasaError(
                f"Another tool gave the table {self.folder} features that tasa does not read: "
                f"{', '.join(sorted(features))}. Drop them with that tool, or restore the table from a backup."
            )
        return table

    def _commits(self) -> Iterator[tuple[Note | None, bool]]:
        """Each commit's note and whether it changed rows, newest first, as far back as the log goes."""
        # The library's own history() comes back empty if the path holds a # or a ?.
        for path in takewhile(lambda path: path.exists(), map(self._commit_file, range(self.version, -1, -1))):
            actions = [body for line in path.read_bytes().splitlines() for body in json.loads(line).values()]
            note = next((json.loads(body[_NOTE]) for body in actions if _NOTE in body), None)
            yield note, any(body.get("dataChange") for body in actions)

    def _latest_note(self) -> tuple[Note | None, int]:
        changes: list[bool] = []
        for note, changed_rows in self._commits():
            if note:
                return note, sum(changes)
            changes.append(changed_rows)
        copy = read_json(self.folder / _NOTE_COPY, {"version": -1, "note": None}) if self._table else None
        if copy is None:
            return None, 0
        lost = self.version - copy["version"] - len(changes)  # a commit that is gone may have changed anything
        return copy["note"], sum(changes) + max(0, lost)

    def notes(self) -> Iterator[Note]:
        """The notes of this version and of earlier ones, newest first. The first may come twice."""
        return filter(None, chain([self.note], (note for note, _ in self._commits())))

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
        return Writer(self.folder, self.schema, self.row_group).write(rows)

    def commit(self, note: Note, add: Sequence[Path] = (), remove: Sequence[Path] = ()) -> None:
        _make_folder(self.folder)
        table = self._table or DeltaTable.create(self._uri, self.schema, mode="ignore")
        now = time.time_ns() // 1_000_000
        actions: list[AddAction | RemoveAction] = [RemoveAction(self._names[path], True, now) for path in remove]
        for path in add:
            with open_parquet(path) as file:
                statistics = json.dumps({"numRecords": file.metadata.num_rows})
            actions.append(AddAction(path.name, path.stat().st_size, {}, now, True, statistics))
        if table.version() > max(self.version, 0):  # another writer made the first commit
            raise Conflict
        declared = {field.name for field in table.schema().fields}
        if new := [field for field in Schema.from_arrow(self.schema).fields if field.name not in declared]:
            with _committing(None) as properties:
                table.alter.add_columns(new, commit_properties=properties)
        version = table.version() + 1
        with _committing(note) as properties:
            table.create_write_transaction(actions, "append", table.schema(), commit_properties=properties)
        self._keep_copy(note, version)

    def find(self, marks: Callable[[pa.ChunkedArray], pa.ChunkedArray], column: str) -> dict[Path, Array]:
        """The numbers of the rows whose `column` is marked, for each file that has any."""
        found = {}
        for path in self.files:
            with open_parquet(path) as file:
                values = file.read([column])[column].cast(self.schema.field(column).type)
            if len(rows := np.flatnonzero(marks(values).fill_null(False).to_numpy())):
                found[path] = rows
        return found

    def copy_without(self, unwanted: Mapping[Path, Array]) -> list[Path]:
        """New files that hold all the rows of these files but the numbered ones."""

        def others(path: Path) -> Iterator[pa.Table]:
            with open_parquet(path) as file:
                keep = np.ones(file.metadata.num_rows, bool)
                keep[unwanted[path]] = False
                for group in range(file.num_row_groups):
                    rows = conform(file.read_row_group(group), self.schema)
                    mine, keep = np.split(keep, [len(rows)])
                    yield rows.filter(mine)

        return [written for path in unwanted for written in self.write(others(path))]

    def vacuum(self, keep_hours: int) -> None:
        """Delete the files that only older versions use, and those that a killed writer never committed."""
        if self._table is None:
            for path in self.folder.glob("*.parquet"):
                path.unlink()
            return
        with _committing(None if self.outside_changes else self.note) as properties:
            self._table.vacuum(
                keep_hours, dry_run=False, enforce_retention_duration=False, full=True, commit_properties=properties
            )
        if self.note and not self.outside_changes:
            self._keep_copy(self.note, self._table.version())

    def purge_log(self) -> None:
        """Other tools quote user ids in the log, as statistics and predicates. If any did, start it afresh from here.

        The statistics of a file that is still in use stay: they quote only rows of that file.
        """
        log = self.folder / "_delta_log"
        older = sorted(path for path in log.glob("[0-9]*") if int(path.name[:20]) < self.version)
        if self._table and any(map(_quotes_rows, older)):
            self._table.create_checkpoint()
            for path in sorted(older, key=_quotes_rows):  # those go last, so that a killed run is taken up again
                path.unlink()

    def _keep_copy(self, note: Note, version: int) -> None:
        copy, path = {"version": version, "note": note}, self.folder / _NOTE_COPY
        if self._remote:
            path.write_text(json.dumps(copy), "utf-8")
        else:
            write_json(path, copy)


def _make_folder(folder: Path) -> None:
    if not is_remote(folder):
        folder.mkdir(parents=True, exist_ok=True)


def conform(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """An older file lacks the columns that were added since, and other tools write other types of text."""
    present = set(rows.column_names)
    columns = [rows[f.name].cast(f.type) if f.name in present else pa.nulls(len(rows), f.type) for f in schema]
    return pa.Table.from_arrays(columns, schema=schema)


def open_parquet(path: Path, metadata: pq.FileMetaData | None = None) -> pq.ParquetFile:
    try:
        return pq.ParquetFile(path.open("rb") if is_remote(path) else path, metadata=metadata)
    except FileNotFoundError:
        raise Conflict from None


def read_row_groups(path: Path, groups: Sequence[int]) -> list[pa.Table]:
    """Arrow decodes each column on one core, and nearly all of an embeddings file is one column."""

    def read(share: Sequence[int]) -> list[pa.Table]:
        with open_parquet(path) as file:
            return [file.read_row_group(group) for group in share]

    size = max(1, math.ceil(len(groups) / pa.cpu_count()))
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(chain.from_iterable(pool.map(read, (groups[i : i + size] for i in range(0, len(groups), size)))))


def _quotes_rows(log_file: Path) -> bool:
    if log_file.suffix != ".parquet":
        return re.search(_QUOTES_ROWS.encode(), log_file.read_bytes()) is not None
    with open_parquet(log_file) as checkpoint:
        added = checkpoint.read(["add"]).flatten()
    statistics = added["add.stats"] if "add.stats" in added.column_names else pa.array([], pa.string())
    return "add.stats_parsed" in added.column_names or bool(pc.any(pc.match_substring(statistics, "minValues")).as_py())


def _written_at(path: Path) -> float | None:
    try:
        return path.stat().st_mtime
    except FileNotFoundError:
        return None


@contextmanager
def _committing(note: Note | None) -> Iterator[CommitProperties]:
    """The library may not retry: it would rebase a commit whose rows and note were worked out from an older version."""
    try:
        yield CommitProperties(custom_metadata={_NOTE: json.dumps(note)}, max_commit_retries=0)
    except CommitFailedError as error:
        raise Conflict from error
