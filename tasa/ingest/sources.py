"""The files of one source in one ingest: which are new, and the one reading of dates that holds for all of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tasa.config import DateOrder, Source, changed
from tasa.core.errors import BadFile
from tasa.core.files import is_remote, prefix_digests
from tasa.core.progress import log, track
from tasa.ingest.delivery import Delivery, Stager
from tasa.ingest.discovery import exports_of, other_parts
from tasa.ingest.mapping import IN_THE_FUTURE, reading, setting
from tasa.store.sources import SourceMemory

_COUNTS = ("rows", "events", "forgotten", "expired")


@dataclass
class SourceReader:
    """`removals` changes whenever events leave the store, after which a known file's counts are taken again."""

    name: str
    source: Source
    memory: SourceMemory
    paths: list[Path]
    removals: list[int] = field(default_factory=list)
    read: dict[int, Delivery] = field(default_factory=dict)  # by the number that their staged rows carry
    known: list[Delivery] = field(default_factory=list)  # ingested before, and not read again
    torn: list[str] = field(default_factory=list)  # the digests of earlier files that a longer one has continued
    _digests: dict[Path, str] = field(default_factory=dict)
    _sizes: dict[Path, int] = field(default_factory=dict)
    _open_ends: dict[Path, int] = field(default_factory=dict)  # the size of each file whose last line may be cut off
    _continuing: set[Path] = field(default_factory=set)
    _date_order: DateOrder | None = None

    def stage(self, stager: Stager, first_number: int) -> None:
        self._date_order = self.source.date_order or self.memory.date_order
        due = self._due()
        exports = exports_of(due)
        numbers: dict[Hashable, int] = {}
        for number, path in enumerate(track(due, f"Reading {self.name}", len(due)), first_number):
            seen = self.memory.files.get(self._digests[path])
            if seen and seen["reading"] != reading(self.source):
                self.read[number] = Delivery(self.name, path, refusal=self._read_differently("other settings"))
            else:
                self.read[number] = stager.stage(self.name, self._dated(self._date_order), path, number)
                self._note_growth(path)
        self._settle_dates(stager)
        self._drop_partial_copies()
        for number, delivery in self.read.items():
            delivery.export = numbers.setdefault(exports[delivery.path], number)
            delivery.is_repeat = self._digests[delivery.path] in self.memory.files

    def torn_rows(self) -> list[dict[str, Any]]:
        """The stored rows that came from a line which a whole copy of the file, accepted now, goes on with."""
        if any(delivery.refusal for delivery in self.read.values() if delivery.path in self._continuing):
            self.torn = []
        return [self.memory.tails[digest]["row"] for digest in self.torn]

    def note_reading(self, batch: int) -> None:
        """What must be known if the commit of `batch` goes through."""
        accepted = self._accepted()
        if any(d.times and (d.times.shown or d.times.ambiguous) for d in accepted):
            self.memory.date_order = self._date_order
        for delivery in accepted:
            if delivery.tail and delivery.path in self._open_ends and not delivery.is_repeat:
                tail = {"size": self._open_ends[delivery.path], "row": {**delivery.tail, "batch": batch}}
                self.memory.tails[self._digests[delivery.path]] = tail

    def note_files(self) -> None:
        for delivery in self._accepted():
            self.memory.files[self._digests[delivery.path]] = {
                "reading": reading(self.source),
                "removals": self.removals,
                **{name: getattr(delivery, name) for name in _COUNTS},
                "rejected": dict(delivery.rejected),
            }
        for digest in self.torn:
            del self.memory.tails[digest]
            self.memory.files.pop(digest, None)

    def _due(self) -> list[Path]:
        """The files to read, in the order of their delivery. The others become `known`."""
        stamps = len(self.memory.digests)
        self._digests = {path: self._digest(path) for path in self.paths}
        touched = set(list(self.memory.digests.values())[stamps:])
        sizes = {digest: tail["size"] for digest, tail in self.memory.tails.items()}
        due = set()
        for path, digest in self._digests.items():
            if continued := digest in touched and _continued_by(path, sizes):
                self.torn = sorted({*self.torn, *continued})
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
            self.known.append(Delivery(self.name, path, **counts, rejected=Counter(seen["rejected"])))
        earlier = {digest: place for place, digest in enumerate([*self.memory.order, *self.memory.files])}
        return sorted(due, key=lambda path: (earlier.get(self._digests[path], len(earlier)), _age(path), str(path)))

    def _digest(self, path: Path) -> str:
        try:
            digest, size = self.memory.digest(path)
            self._sizes[path] = size
            if size and not is_remote(path) and digest not in self.memory.files and _ends_in_mid_line(path, size):
                self._open_ends[path] = size
        except OSError:
            return ""  # reading it will say what is wrong
        return digest

    def _note_growth(self, path: Path) -> None:
        """A file that grew while it was read may have been read to the middle of a line, wherever it ended before."""
        if not is_remote(path) and path in self._sizes and path.exists() and path.stat().st_size > self._sizes[path]:
            self._open_ends[path] = self._sizes[path]

    def _is_known(self, digest: str) -> bool:
        seen = self.memory.files.get(digest, {})
        same = (seen.get("reading"), seen.get("removals")) == (reading(self.source), self.removals)
        return same and not seen["rejected"].get(IN_THE_FUTURE)

    def _drop_partial_copies(self) -> None:
        """A file that another file of this ingest continues holds nothing of its own."""
        sizes = {self._digests[path]: size for path, size in self._open_ends.items()}
        partial = {digest for d in self._accepted() for digest in _continued_by(d.path, sizes)}
        for number, delivery in list(self.read.items()):
            if self._digests[delivery.path] in partial:
                log.info("%s is the start of a longer file, which is read in its place", delivery.path)
                del self.read[number]

    def check_date_order(self) -> None:
        """The setting may not contradict the reading under which the source's events were stored."""
        if self.memory.date_order and self.source.date_order not in (None, self.memory.date_order):
            raise BadFile(f"The source {self.name}", self._read_differently(f"date order {self.memory.date_order}"))

    def _settle_dates(self, stager: Stager) -> None:
        staged_with = self._date_order
        dated = {n: d.times for n, d in self.read.items() if d.times and (d.times.shown or d.times.ambiguous)}
        shown = {order for times in dated.values() if len(times.shown) == 1 for order in times.shown}
        cure = setting(self.name, "date_order")
        if staged_with is None and len(shown) == 1:
            self._date_order = shown.pop()
        for number, times in dated.items():
            delivery = self.read[number]
            try:
                order = times.settle_date_order(delivery.path, self._date_order, cure)
                if self._date_order is None:  # each file is clear, but they disagree: try it against the other order
                    times.settle_date_order(delivery.path, "mdy" if order == "dmy" else "dmy", cure)
            except BadFile as error:
                self.read[number] = Delivery(self.name, delivery.path, refusal=error.reason)
                continue
            if times.ambiguous and order != (staged_with or "dmy"):
                self.read[number] = stager.stage(self.name, self._dated(order), delivery.path, number)

    def _dated(self, order: DateOrder | None) -> Source:
        return changed(self.source, date_order=order)

    def _accepted(self) -> list[Delivery]:
        return [delivery for delivery in self.read.values() if delivery.refusal is None]

    def _read_differently(self, what: str) -> str:
        return (
            f"it was ingested before with {what}, and reading it another way would store its events twice. "
            f"Go back to the earlier reading, or reload the source with `tasa ingest --replace {self.name}`."
        )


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
    return [digest for _, digest in prefix_digests(path, {n for n in sizes.values() if n < size}) if digest in sizes]
