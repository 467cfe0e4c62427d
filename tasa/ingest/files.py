"""A source of files: which of them are new, in what order they came, and which were caught in mid-copy."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from tasa.config import FileFormat
from tasa.core.clock import EARLIEST
from tasa.core.files import is_remote, prefix_digests
from tasa.core.progress import log
from tasa.ingest.delivery import Delivery, Stager
from tasa.ingest.discovery import exports_of, other_parts, partition_of
from tasa.ingest.formats.open import open_table, with_partition
from tasa.ingest.mapping import IN_THE_FUTURE, optional_reading, reading
from tasa.ingest.sources import SourceReader
from tasa.ingest.table import Table
from tasa.store.events import EventsState
from tasa.store.hashes import layout_hash

_COUNTS = ("rows", "events", "forgotten", "expired")


@dataclass(frozen=True)
class File:
    path: Path

    def open(self, expected: Collection[str], form: FileFormat) -> Table:
        return with_partition(open_table(self.path, expected, form), self.path)

    def __str__(self) -> str:
        return str(self.path)


@dataclass
class FileReader(SourceReader):
    """Its cursor is the hashes of the files that were read. They count only while no events have left the store."""

    paths: Sequence[Path] = ()
    state: EventsState = field(default_factory=EventsState)
    _earliest: int = EARLIEST
    _torn: set[str] = field(default_factory=set)  # the digests of earlier files that a longer one has continued
    _continuing: set[Path] = field(default_factory=set)  # those longer files
    _digests: dict[Path, str] = field(default_factory=dict)
    _sizes: dict[Path, int] = field(default_factory=dict)
    _open_ends: set[Path] = field(default_factory=set)  # files whose last line may be cut off

    def stage(self, stager: Stager, first_number: int = 0) -> None:
        self._earliest = stager.earliest
        due = self._due()
        self.inputs = [File(path) for path in due]
        super().stage(stager, first_number)
        exports, numbers = exports_of(due), dict[Hashable, int]()
        for path, (number, delivery) in zip(due, self.read.items(), strict=True):
            seen = self.memory.files.get(self._digests[path])
            delivery.export, delivery.is_repeat = numbers.setdefault(exports[path], number), seen is not None
            if seen and seen["reading"] != reading(self.source):
                delivery.refusal = self.read_differently("other settings")
            # A file that grew while it was read may have been read to the middle of a line, wherever it ended before.
            if delivery.tail and not is_remote(path) and path.stat().st_size > self._sizes[path]:
                self._open_ends.add(path)
        self._drop_partial_copies()

    def torn_rows(self) -> list[dict[str, Any]]:
        if any(delivery.refusal for delivery in self.read.values() if _path(delivery) in self._continuing):
            self._torn.clear()
        return [self.memory.tails[digest]["row"] for digest in self._torn]

    def before_commit(self, batch: int) -> None:
        super().before_commit(batch)
        for delivery in self.accepted:
            if delivery.tail and (path := _path(delivery)) in self._open_ends:
                tail = {"size": self._sizes[path], "row": {**delivery.tail, "batch": batch}}
                self.memory.tails[self._digests[path]] = tail

    def after_commit(self, state: EventsState) -> None:
        self.state = state
        for delivery in self.accepted:
            counts = {name: getattr(delivery, name) for name in _COUNTS}
            record = {**self._conditions(), **counts, "rejected": dict(delivery.rejected)}
            self.memory.files[self._digests[_path(delivery)]] = record
        for digest in self._torn:
            del self.memory.tails[digest]
            self.memory.files.pop(digest, None)

    def _conditions(self) -> dict[str, Any]:
        """What must be as it was for a known file to be skipped."""
        removals = [self.state.erasures, self.state.rewrites, self._earliest]
        return {"reading": reading(self.source), "optional": optional_reading(self.source), "removals": removals}

    def _due(self) -> list[Path]:
        """The files to read, in the order of their delivery. The others become `known`."""
        stamps = len(self.memory.digests)
        self._digests = {path: self._digest(path) for path in self.paths}
        touched = set(list(self.memory.digests.values())[stamps:])
        sizes = {digest: tail["size"] for digest, tail in self.memory.tails.items()}
        due = set()
        for path, digest in self._digests.items():
            if continued := digest in touched and _continued_by(path, sizes):
                self._torn.update(continued)
                self._continuing.add(path)
            if continued or not self._is_known(digest):
                due.add(path)
        # Repeats are counted over a whole export, so a new part brings back those that were ingested before it.
        for path in other_parts(due):
            if self._digests.setdefault(path, self._digest(path)) in self.memory.files:
                due.add(path)
        for path in set(self.paths) - due:
            seen = self.memory.files[self._digests[path]]
            counts = {name: seen[name] for name in _COUNTS}
            self.known.append(
                Delivery(self.name, File(path), self.setting, **counts, rejected=Counter(seen["rejected"]))
            )
        earlier = {digest: place for place, digest in enumerate([*self.memory.order, *self.memory.files])}
        return sorted(due, key=lambda path: (earlier.get(self._digests[path], len(earlier)), _age(path), str(path)))

    def _digest(self, path: Path) -> str:
        try:
            digest, self._sizes[path] = self.memory.digest(path)
            digest += _place(path)
            if not is_remote(path) and digest not in self.memory.files and _ends_in_mid_line(path, self._sizes[path]):
                self._open_ends.add(path)
        except OSError:
            return ""  # reading it will say what is wrong
        return digest

    def _is_known(self, digest: str) -> bool:
        seen = self.memory.files.get(digest, {})
        return all(seen.get(k) == v for k, v in self._conditions().items()) and not seen["rejected"].get(IN_THE_FUTURE)

    def _drop_partial_copies(self) -> None:
        """A file that another file of this ingest continues holds nothing of its own."""
        sizes = {self._digests[path]: self._sizes[path] for path in self._open_ends if self._sizes[path]}
        partial = {digest for delivery in self.accepted for digest in _continued_by(_path(delivery), sizes)}
        for number, delivery in list(self.read.items()):
            if self._digests[_path(delivery)] in partial:
                log.info("%s is the start of a longer file, which is read in its place", delivery.origin)
                del self.read[number]


def _path(delivery: Delivery) -> Path:
    return cast("File", delivery.origin).path


def _place(path: Path) -> str:
    """What is added to a file's digest, since equal bytes in another partition are other events."""
    return f"/{layout_hash(keys)}" if (keys := partition_of(path)) else ""


def _age(path: Path) -> int:
    """In whole seconds, so that files which were copied together go by their names."""
    return int(path.stat().st_mtime) if path.exists() else 0


def _ends_in_mid_line(path: Path, size: int) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, size - 2))
        return not file.read(min(2, size)).rstrip(b"\0").endswith((b"\n", b"\r"))


def _continued_by(path: Path, sizes: Mapping[str, int]) -> list[str]:
    """Those of the digests that are of a shorter file with which this one begins."""
    if not sizes or is_remote(path):
        return []
    size = path.stat().st_size
    place, starts = _place(path), prefix_digests(path, {n for n in sizes.values() if n < size})
    return [digest + place for _, digest in starts if digest + place in sizes]
