"""The events table."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from tasa.clock import EARLIEST
from tasa.db import Database
from tasa.store.delta import FILE_BYTES, Rows, Snapshot
from tasa.store.home import Home

TIME = pa.timestamp("us", "UTC")
BUCKETS = 1 << 16
CATEGORIES = ["category", "category_2", "category_3", "category_4"]
SCHEMA = pa.schema(
    {
        "user_id": pa.string(),
        "timestamp": TIME,
        "activity": pa.string(),
        "source": pa.string(),
        **dict.fromkeys(CATEGORIES, pa.string()),
        "value": pa.float64(),
        "event_id": pa.string(),
        "position": pa.int64(),  # from the source's order column
        "bucket": pa.int32(),  # a hash of the user: files are sorted by it, and it picks shards and held-out users
        "content_hash": pa.int32(),  # of the time, activity and attributes: breaks ties in time
        "extra_hash": pa.int32(),  # of the rest of the row: tells apart events that are otherwise alike
        "batch": pa.int64(),  # the ingest that stored the row
    }
)
_SMALL_FILES = 16


@dataclass(frozen=True)
class SourceTotals:
    events: int
    newest: int
    received_at: int  # wall-clock time of the last ingest that brought something new
    first_batch: int  # changes when the source is replaced


@dataclass(frozen=True)
class EventsState:
    """The note on each commit."""

    batch: int = 0
    rewrites: int = 0  # goes up when stored events are taken back, after which every user counts as changed
    expired_before: int = EARLIEST  # older events were dropped for their age, and are not stored again
    sources: dict[str, SourceTotals] = field(default_factory=dict)

    @property
    def newest(self) -> int | None:
        return max((totals.newest for totals in self.sources.values()), default=None)


class Events:
    """The table as it stood when this object was made."""

    def __init__(self, home: Home) -> None:
        self._snapshot = Snapshot(home.events, SCHEMA, row_group=1 << 17)
        note = self._snapshot.note or {"sources": {}}
        self.state = EventsState(**{**note, "sources": {k: SourceTotals(**v) for k, v in note["sources"].items()}})
        self.version = self._snapshot.version
        self.rows = self._snapshot.rows
        self.is_current = self._snapshot.is_current
        self.vacuum = self._snapshot.vacuum

    def attach(self, db: Database) -> None:
        db.view_files("events", self._snapshot.files, SCHEMA)

    def append(self, rows: Rows, now: int, replacing: str | None = None) -> int:
        """Store rows of the next batch, in place of all that the source `replacing` held. Returns how many."""
        added = self._snapshot.write(rows)
        new = self._totals(added)
        state = replace(self.state, batch=self.state.batch + 1, sources=dict(self.state.sources))
        kept: list[Path] = []
        removed: list[Path] = []
        if replacing is not None and replacing in state.sources:
            del state.sources[replacing]
            kept, removed, _ = self._snapshot.without(lambda rows: pc.equal(rows["source"], replacing), "source")
            state = replace(state, rewrites=state.rewrites + 1)
        for name, (count, newest) in new.items():
            old = state.sources.get(name, SourceTotals(0, newest, now, state.batch))
            state.sources[name] = SourceTotals(old.events + count, max(old.newest, newest), now, old.first_batch)
        if added or removed:
            self._snapshot.commit(asdict(state), added + kept, removed)
        return sum(count for count, _ in new.values())

    def delete_users(self, users: pa.Array) -> int:
        return self._delete(lambda rows: pc.is_in(rows["user_id"], users), "user_id", self.state)

    def delete_before(self, instant: int) -> int:
        state = replace(self.state, rewrites=self.state.rewrites + 1, expired_before=instant)
        return self._delete(lambda rows: pc.less(rows["timestamp"], pa.scalar(instant, TIME)), "timestamp", state)

    def compact(self, scratch: Path) -> bool:
        """Merge the small files once there are many."""
        small = [path for path in self._snapshot.files if path.stat().st_size < FILE_BYTES // 2]
        if len(small) < _SMALL_FILES:
            return False
        with Database(scratch) as db:
            db.view_files("events", small, SCHEMA)
            self._snapshot.commit(asdict(self.state), self._snapshot.write(db.stream("events_in_order")), small)
        return True

    def _delete(self, unwanted: Callable[[pa.Table], pa.ChunkedArray], column: str, state: EventsState) -> int:
        add, remove, dropped = self._snapshot.without(unwanted, column)
        if dropped:
            left = self._totals([*(set(self._snapshot.files) - set(remove)), *add])
            sources = {name: replace(old, events=left.get(name, [0])[0]) for name, old in state.sources.items()}
            self._snapshot.commit(asdict(replace(state, sources=sources)), add, remove)
        return dropped

    @staticmethod
    def _totals(files: Sequence[Path]) -> dict[str, tuple[int, int]]:
        """Each source's number of events and newest time."""
        with Database() as db:
            db.view_files("events", files, SCHEMA)
            return {row["source"]: (row["events"], row["newest"]) for row in db.table("source_totals").to_pylist()}
