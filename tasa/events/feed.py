"""The files of one source in one ingest: which are new, and the one reading of dates that holds for all of them."""

from __future__ import annotations

import hashlib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from tasa.config import DateOrder, Source, changed
from tasa.errors import BadFile
from tasa.events.delivery import Delivery, Stager
from tasa.events.mapping import IN_THE_FUTURE, setting
from tasa.progress import track
from tasa.reading.table import plain
from tasa.store.sources import SourceMemory

# These settings decide which events a readable file means; the others only decide whether it can be read.
_MEANING = {"user_column", "time_column", "activity_column", "category_column", "value_column", "event_id_column"}
_MEANING |= {"order_column", "ignore_columns", "activity_prefix", "timezone", "strip_personal_data", "time_format"}


@dataclass
class Feed:
    name: str
    source: Source
    memory: SourceMemory
    paths: list[Path]
    read: dict[int, Delivery] = field(default_factory=dict)  # by the number that their staged rows carry
    known: list[Delivery] = field(default_factory=list)  # ingested before, and not read again
    _digests: dict[int, str] = field(default_factory=dict)
    _date_order: DateOrder | None = None

    def stage(self, stager: Stager, first_number: int) -> None:
        self._date_order = self.source.date_order or self.memory.date_order
        for number, path in enumerate(track(self.paths, f"Reading {self.name}", len(self.paths)), first_number):
            try:
                self._digests[number] = self.memory.digest(path)
            except OSError:
                self._digests[number] = ""  # reading it will say what is wrong
            seen = self.memory.files.get(self._digests[number])
            if seen and seen["reading"] != self._reading():
                self.read[number] = Delivery(self.name, path, refusal=self._read_differently("other settings"))
            elif seen and not seen["rejected"].get(IN_THE_FUTURE):
                counts = {name: seen[name] for name in ("rows", "events", "forgotten")}
                self.known.append(Delivery(self.name, path, **counts, rejected=Counter(seen["rejected"])))
            else:
                self.read[number] = stager.stage(self.name, self._dated(self._date_order), path, number)
        self._settle_dates(stager)

    def note_date_order(self) -> None:
        if any(d.times and (d.times.shown or d.times.ambiguous) for d in self._accepted().values()):
            self.memory.date_order = self._date_order

    def note_files(self) -> None:
        for number, delivery in self._accepted().items():
            counts = {name: getattr(delivery, name) for name in ("rows", "events", "forgotten")}
            record = {"reading": self._reading(), **counts, "rejected": dict(delivery.rejected)}
            self.memory.files[self._digests[number]] = record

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

    def _accepted(self) -> dict[int, Delivery]:
        return {number: delivery for number, delivery in self.read.items() if delivery.refusal is None}

    def _reading(self) -> str:
        meaning = self.source.model_dump(include=_MEANING, exclude_defaults=True)
        spelled = [(key, plain(str(value)) if "column" in key else value) for key, value in sorted(meaning.items())]
        return hashlib.sha256(repr(spelled).encode()).hexdigest()[:16]

    def _read_differently(self, what: str) -> str:
        return (
            f"it was ingested before with {what}, and reading it another way would store its events twice. "
            f"Go back to the earlier reading, or reload the source with `tasa ingest --replace {self.name}`."
        )
