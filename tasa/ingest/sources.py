"""Reading one source in one ingest. A kind of source says which inputs are new, and keeps its cursor in the memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from tasa.config import DateOrder, Source, changed
from tasa.core.errors import BadFile
from tasa.core.progress import track
from tasa.core.schema import Kind
from tasa.ingest.delivery import Delivery, Input, Stager
from tasa.ingest.mapping import NO_USER, optional_reading, reading
from tasa.ingest.merge import Mirror
from tasa.ingest.parsing import SettingName
from tasa.ingest.table import no_such_column, plain
from tasa.store.db import ShardMap, map_here
from tasa.store.events import EventsState
from tasa.store.sources import SourceMemory

_REMEMBERED_INGESTS = 14


@dataclass
class SourceReader:
    """Reads every input that it is given, as for a frame. One order of day and month holds for all of them."""

    name: str
    source: Source
    memory: SourceMemory
    setting: SettingName
    inputs: Sequence[Input] = ()
    read: dict[int, Delivery] = field(default_factory=dict)  # by the number that their staged rows carry
    known: list[Delivery] = field(default_factory=list)  # ingested before, and not read again
    map: ShardMap = map_here  # where the inputs after the first are read

    def __post_init__(self) -> None:
        if self.memory.date_order and self.source.date_order not in (None, self.memory.date_order):
            raise BadFile(f"The source {self.name}", self.read_differently(f"date order {self.memory.date_order}"))

    def stage(self, stager: Stager, first_number: int = 0) -> None:
        order = self.source.date_order or self.memory.date_order
        numbered = list(enumerate(self.inputs, first_number))
        for number, origin in numbered[:1]:  # the first settles the kinds of the attributes
            self._stage(stager, number, origin, order)
        blank, source = partial(Delivery, self.name, setting=self.setting), changed(self.source, date_order=order)
        staged = self.map(_stage_input, None, numbered[1:], stager, blank, source, self.memory.kinds)
        for (number, origin), (delivery, kinds) in track(
            zip(numbered[1:], staged, strict=True), f"Reading {self.name}", len(numbered) - 1
        ):
            self.read[number] = replace(delivery, origin=origin, export=number)
            if any(self.memory.kinds.setdefault(name, kind) != kind for name, kind in kinds.items()):
                self._stage(stager, number, origin, order)
        shown = {delivery.date_order for delivery in self.accepted} - {None}
        for number, delivery in self.read.items():
            if delivery.is_ambiguous and len(shown) == 1:
                self._stage(stager, number, delivery.origin, next(iter(shown)))
            elif delivery.date_order and len(shown) > 1:  # reading it in the other order gives the reason to refuse it
                self._stage(stager, number, delivery.origin, "mdy" if delivery.date_order == "dmy" else "dmy")
        self._require_named_columns()
        for delivery in self.accepted if self.memory.format == 1 and self.memory.first_batch else ():
            if retyped := sorted(delivery.findings.retyped):
                delivery.refusal = (
                    f"its column {retyped[0]!r} has a type that tasa 0.2.0 misread, so its events would not match the "
                    f"stored ones. Reload the source once with `tasa ingest --replace {self.name}`."
                )

    @property
    def accepted(self) -> list[Delivery]:
        return [delivery for delivery in self.read.values() if delivery.refusal is None]

    def torn_rows(self) -> list[dict[str, Any]]:
        """The stored rows that these deliveries show to have been cut off."""
        return []

    def mirrored(self) -> Mirror | None:
        """The stored events for which these deliveries are the whole truth."""
        return None

    def before_commit(self, batch: int) -> None:
        """Put into the memory what must be known if the commit of `batch` goes through."""
        self.memory.date_order = next((d.date_order for d in self.accepted if d.date_order), self.memory.date_order)
        self.memory.reading = reading(self.source)
        new = [delivery for delivery in self.accepted if not delivery.is_repeat]
        if rows := sum(delivery.rows for delivery in new):
            counts = [rows, rows - sum(delivery.rejected[NO_USER] for delivery in new)]
            self.memory.recent = [*self.memory.recent, counts][-_REMEMBERED_INGESTS:]
        if any(delivery.is_held_back for delivery in new):
            self.memory.history_from, self.memory.recent = batch, self.memory.recent[-1:]

    def after_commit(self, state: EventsState) -> None:
        """Move the cursor in the memory past what was stored."""

    def absent_columns(self, delivery: Delivery) -> list[str]:
        """The attributes that the settings name, and that the delivery lacks."""
        named = [*(() if self.source.attributes == "all" else self.source.attributes), self.source.activity_name_column]
        present = set(map(plain, delivery.columns))
        return [name for name in named if name and delivery.rows and plain(name) not in present]

    def cursor(self, key: str, earliest: int) -> dict[str, Any]:
        """What was saved under `key`, if it still says which rows need not be read again."""
        saved = self.memory.cursors.get(key, {})
        if saved and self.memory.reading != reading(self.source):
            raise BadFile(f"The source {self.name}", self.read_differently("other settings"))
        self._cursor_holds_while = {"optional": optional_reading(self.source), "earliest": earliest}
        holds = saved.get("optional") == self._cursor_holds_while["optional"] and saved["earliest"] <= earliest
        return saved if holds else {}

    def save_cursor(self, key: str, **cursor: Any) -> None:
        self.memory.cursors[key] = {**self.memory.cursors.get(key, {}), **self._cursor_holds_while, **cursor}

    def reads_unlike(self, earlier: SourceMemory) -> bool:
        """Whether the same rows now mean other events than they did in an earlier load of the source."""
        orders = {earlier.date_order, self.memory.date_order} - {None}
        return earlier.last_reading not in (None, reading(self.source)) or len(orders) > 1

    def read_differently(self, what: str) -> str:
        return (
            f"it was ingested before with {what}, and reading it another way would store its events twice. "
            f"Go back to the earlier reading, or reload the source with `tasa ingest --replace {self.name}`."
        )

    def _stage(self, stager: Stager, number: int, origin: Input, order: DateOrder | None) -> None:
        source = changed(self.source, date_order=order)
        delivery = stager.stage(Delivery(self.name, origin, self.setting), source, number, self.memory.kinds)
        self.read[number] = replace(delivery, export=number)

    def _require_named_columns(self) -> None:
        """Older inputs may lack an attribute. One that no input has ever had is a mistake in its name."""
        absent = [set(self.absent_columns(delivery)) for delivery in self.accepted if delivery.rows]
        for name in sorted(set.intersection(*absent) if absent else ()):
            if plain(name) not in self.memory.kinds:
                role = "activity_name_column" if name == self.source.activity_name_column else "attributes"
                for delivery in self.accepted:
                    delivery.refusal = no_such_column(name, delivery.columns, self.setting(role))


def _stage_input(
    db: None,
    numbered: tuple[int, Input],
    stager: Stager,
    blank: Callable[[Input], Delivery],
    source: Source,
    kinds: dict[str, Kind],
) -> tuple[Delivery, dict[str, Kind]]:
    kinds = dict(kinds)
    return stager.stage(blank(numbered[1]), source, numbered[0], kinds), kinds
