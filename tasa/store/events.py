"""The events table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import TypeAdapter

from tasa.core import clock
from tasa.core.clock import EARLIEST, LATEST
from tasa.core.errors import TasaError
from tasa.core.schema import BUCKETS, EVENTS, TIME, public_names, schema_with
from tasa.core.trails import Array
from tasa.store.db import Database
from tasa.store.delta import FILE_BYTES, Snapshot, Writer, conform, open_parquet
from tasa.store.hashes import buckets_of
from tasa.store.home import Home

_SMALL_FILES = 16
_ROW_GROUP = 1 << 15  # the least that is decoded to find one user
_KEPT_ROWS = 4_000_000


@dataclass(frozen=True)
class SourceTotals:
    events: int
    newest: int
    received_at: int  # wall-clock time of the last ingest that brought something new
    first_batch: int  # changes when the source is replaced


@dataclass(frozen=True)
class Body:
    """Where the body of the log ends. Later events are stragglers, which wait for the log to reach them."""

    end: int  # the time of its newest event
    long_gap: int  # a silence of more than this is unusual for this log
    stragglers: int


@dataclass(frozen=True)
class EventsState:
    """The note on each commit."""

    batch: int = 0
    rewrites: int = 0  # goes up when stored events are taken back, after which every user counts as changed
    erasures: int = 0
    rereadings: int = 0  # how often a source was reloaded under other settings
    expired_before: int = EARLIEST  # older events were dropped for their age
    sources: dict[str, SourceTotals] = field(default_factory=dict)
    body: Body | None = None


class Events:
    """The table as it stood when this object was made."""

    def __init__(self, home: Home) -> None:
        self._snapshot = Snapshot(home.events, EVENTS, row_group=_ROW_GROUP)
        self._decoded: dict[tuple[Path, int, tuple[str, ...]], tuple[pa.Table, Array]] = {}
        self._snapshot.schema = schema_with(self._snapshot.columns)
        self.version = self._snapshot.version
        self.rows = self._snapshot.rows
        self.is_current = self._snapshot.is_current
        self.vacuum, self.purge_log = self._snapshot.vacuum, self._snapshot.purge_log

    @cached_property
    def state(self) -> EventsState:
        """From the note; or from the rows, if another tool changed them or the note was lost."""
        state = TypeAdapter(EventsState).validate_python(self._snapshot.note or {})
        changes = self._snapshot.outside_changes or sum(one.events for one in state.sources.values()) != self.rows
        if changes:
            state = replace(state, rewrites=state.rewrites + changes)
        return self._recounted(state, self._snapshot.files) if changes or (self.rows and not state.body) else state

    @property
    def end(self) -> int:
        """The time of the newest event that is no straggler."""
        return self.state.body.end if self.state.body else 0

    def attach(self, db: Database) -> None:
        db.view_parts("events", self._snapshot.files, self._snapshot.schema)

    def locate(self, places: pl.DataFrame) -> dict[Path, Array]:
        """Rows by file, from the `file_index` and `file_row_number` that a query of the attached view gave."""
        by_file = places.group_by("file_index").agg("file_row_number")
        return {self._snapshot.files[index]: np.array(rows) for index, rows in by_file.iter_rows()}

    def of_users(self, users: Sequence[str | None], columns: list[str]) -> pa.Table:
        """Their events, from only the row groups that can hold them. For a few users this is far quicker than SQL."""
        wanted, schema = pa.array(users, pa.string()), pa.schema(map(schema_with(columns).field, columns))
        buckets, parts = np.sort(buckets_of(wanted)), [schema.empty_table()]
        for path, (_, lowest, highest) in self._bucket_ranges.items():
            may_hold = np.searchsorted(buckets, lowest) < np.searchsorted(buckets, highest, "right")
            for group in np.flatnonzero(may_hold).tolist():
                rows, bucket = self._row_group(path, group, tuple(columns))
                if len(near := np.flatnonzero(np.isin(bucket, buckets))):
                    parts.append(conform(rows.take(near), schema))
        rows = pa.concat_tables(parts)
        return rows.filter(pc.is_in(rows["user_id"], wanted))

    def _row_group(self, path: Path, group: int, columns: tuple[str, ...]) -> tuple[pa.Table, Array]:
        """Its rows and their buckets. Any user may be in any daily file, so those of the smallest files are kept."""
        if (decoded := self._decoded.get((path, group, columns))) is None:
            with open_parquet(path, self._bucket_ranges[path][0]) as file:
                rows = file.read_row_group(group, list({"bucket", *columns}), use_threads=False)
            decoded = rows, rows["bucket"].to_numpy()
            if path in self._smallest_files:
                self._decoded[path, group, columns] = decoded
        return decoded

    @cached_property
    def _smallest_files(self) -> set[Path]:
        sizes = sorted((metadata.num_rows, path) for path, (metadata, _, _) in self._bucket_ranges.items())
        return {path for _, path in sizes[: np.searchsorted(np.cumsum([rows for rows, _ in sizes]), _KEPT_ROWS)]}

    @cached_property
    def _bucket_ranges(self) -> dict[Path, tuple[pq.FileMetaData, Array, Array]]:
        """Each file's footer, and the lowest and the highest bucket of each of its row groups."""
        found = {}
        for path in self._snapshot.files:
            with open_parquet(path) as file:
                metadata, column = file.metadata, file.schema_arrow.names.index("bucket")
            known = (metadata.row_group(group).column(column).statistics for group in range(metadata.num_row_groups))
            ends = np.array([(s.min, s.max) if s and s.has_min_max else (0, BUCKETS) for s in known]).reshape(-1, 2)
            found[path] = metadata, ends[:, 0], ends[:, 1]
        return found

    def writer(self, schema: pa.Schema) -> Writer:
        """For the files that `append` commits, which may have further columns."""
        self._snapshot.schema = schema_with([*self._snapshot.columns, *schema.names])
        return Writer(self._snapshot.folder, self._snapshot.schema, _ROW_GROUP)

    def append(
        self,
        added: list[Path],
        *,
        replacing: str | None = None,
        outdated: dict[Path, Array] | None = None,
        moved: bool = False,
        reread: bool = False,
    ) -> None:
        """Store the next batch, in place of the `outdated` rows or of all that the source `replacing` held.

        `moved` says that an event is no longer at its time, and `reread` that the source's settings changed.
        """
        state, unwanted = self.state, outdated or {}
        if replacing in state.sources:
            unwanted = self._snapshot.find(lambda source: pc.equal(source, replacing), "source")
            state = replace(state, sources={name: one for name, one in state.sources.items() if name != replacing})
        if added or unwanted:
            rewrites = state.rewrites + (moved or replacing in self.state.sources)
            state = replace(state, batch=state.batch + 1, rewrites=rewrites, rereadings=state.rereadings + reread)
            self._commit(state, added, unwanted)

    def delete_users(self, users: pa.Array) -> int:
        found = self._snapshot.find(lambda ids: pc.is_in(ids, users), "user_id")
        if found or self._snapshot.outside_changes:
            self._commit(replace(self.state, erasures=self.state.erasures + 1), [], found)
        return sum(map(len, found.values()))

    def older_than(self, instant: int) -> dict[Path, Array]:
        return self._snapshot.find(lambda times: pc.less(times, pa.scalar(instant, TIME)), "timestamp")

    def expire(self, rows: dict[Path, Array], before: int) -> None:
        self._commit(replace(self.state, rewrites=self.state.rewrites + 1, expired_before=before), [], rows)

    def compact(self, scratch: Path) -> bool:
        """Merge the small files once there are many."""
        small = [path for path in self._snapshot.files if path.stat().st_size < FILE_BYTES // 2]
        if len(small) < _SMALL_FILES:
            return False
        with Database(scratch) as db:
            db.view_parts("events", small, self._snapshot.schema)
            self._snapshot.commit(asdict(self.state), self._snapshot.write(db.stream("events_in_order")), small)
        return True

    def _commit(self, state: EventsState, added: list[Path], unwanted: dict[Path, Array]) -> None:
        added = added + self._snapshot.copy_without(unwanted)
        files = [path for path in self._snapshot.files if path not in unwanted] + added
        self._snapshot.commit(asdict(self._recounted(state, files)), added, list(unwanted))

    def _recounted(self, state: EventsState, files: Sequence[Path]) -> EventsState:
        """The state with the totals and the body of these files."""
        now = clock.now()
        with Database() as db:
            db.view_parts("events", files, EVENTS)
            totals, body = db.table("source_totals").to_pylist(), find_body(db, now)
        if any(row["incomplete"] for row in totals):
            raise TasaError(
                f"Another tool added rows to {self._snapshot.folder} that lack tasa's own columns. Delete the rows "
                "whose `bucket` or `batch` is null with that tool, and deliver them through `tasa ingest`."
            )
        sources = {name: replace(old, events=0) for name, old in state.sources.items()}
        noted_batch = (self._snapshot.note or {}).get("batch", 0)
        for row in totals:
            old = sources.get(row["source"], SourceTotals(0, 0, now, row["first_batch"]))
            received_at = now if row["last_batch"] > noted_batch else old.received_at
            sources[row["source"]] = SourceTotals(row["events"], row["newest"], received_at, old.first_batch)
        batch = max([state.batch, *(row["last_batch"] for row in totals)])
        return replace(state, batch=batch, sources=sources, body=body)


@contextmanager
def querying_events(home: Home) -> Iterator[tuple[Database, Path]]:
    """A database with the view `events` as the table stands now, and a scratch folder that lasts as long."""
    with home.scratch() as scratch, Database(scratch) as db:
        Events(home).attach(db)
        yield db, scratch


def filled_columns(db: Database, since: int = EARLIEST, until: int = LATEST) -> list[str]:
    """Those in which any event of the period has a value."""
    return [name for name, filled in db.row("filled_columns", since=since, until=until).items() if filled]


def as_exported(events: pa.Table) -> pa.Table:
    """The columns that users see, under the names that they know."""
    names = public_names(events.column_names)
    return events.select(list(names)).rename_columns(list(names.values()))


def find_body(db: Database, now: int) -> Body | None:
    """Of the database's `events`. None if there are none up to `now`."""
    row = db.row("log_body", now=now)
    return None if row["end"] is None else Body(**row)
