"""Read, check and store deliveries."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from tasa.config import DEFAULT_SOURCE, Settings, Source, validated
from tasa.core import clock
from tasa.core.errors import TasaError
from tasa.core.progress import progress
from tasa.core.wording import counted
from tasa.ingest.checks import check_deliveries, data_docs
from tasa.ingest.delivery import Delivery, Stager
from tasa.ingest.discovery import find_files
from tasa.ingest.merge import Merge, Outcome
from tasa.ingest.sources import SourceReader
from tasa.pipeline.cut_off import earliest_kept
from tasa.serving.output import write_frames
from tasa.store.db import Database
from tasa.store.events import Events
from tasa.store.forgotten import Forgotten
from tasa.store.home import Home
from tasa.store.retry import retry_on_conflict
from tasa.store.sources import SourceMemory

_KEPT_REPORTS = 30
_NAMED_FILES = 20


@dataclass(frozen=True)
class IngestSummary:
    files: int
    rows: int
    stored: int
    already_held: int
    corrected: int
    forgotten: int
    expired: int
    rejected: dict[str, int]  # rows, by reason
    events: int  # in the table now
    users: int
    events_version: int
    taken_back: int = 0  # stored rows that turned out to be the cut-off end of a file
    stragglers: int = 0  # in the table now: events that lie beyond the body of the log
    stripped: dict[str, int] = field(default_factory=dict)  # values that lost personal data, by its kind
    empty: list[str] = field(default_factory=list)  # files that brought no events
    refused: list[str] = field(default_factory=list)  # one message for each file
    rejected_rows_file: str | None = None
    data_docs: str | None = None

    def raise_if_refused(self) -> None:
        raise_if_refused(self.refused)


def raise_if_refused(refused: Sequence[str]) -> None:
    if refused:
        raise TasaError(describe_refused(refused))


def describe_refused(refused: Sequence[str]) -> str:
    count = f"{len(refused)} files were" if len(refused) > 1 else "1 file was"
    more = [f"… and {len(refused) - _NAMED_FILES} more"] if len(refused) > _NAMED_FILES else []
    return "\n".join([f"{count} refused and not stored:", *refused[:_NAMED_FILES], *more])


@retry_on_conflict
def ingest(
    settings: Settings,
    files: Sequence[str] = (),
    flags: Mapping[str, Any] | None = None,
    replace: str | None = None,
) -> IngestSummary:
    """Store the new events of `files`, or of every source in the settings, in one commit.

    `flags` are source settings for the files, and are remembered. Refused files are reported, not raised.
    """
    home = Home(settings.home)
    with home.lock(), home.scratch() as scratch, Database(scratch) as db:
        home.place_tables(settings.tables)
        events = Events(home)
        earliest = earliest_kept(settings, events)
        readers = _readers(settings, home, events, files, flags or {}, replace)
        stager = Stager(scratch, clock.latest_event(), Forgotten.load(home), earliest)
        read: dict[int, Delivery] = {}
        for reader in readers:
            reader.removals = [events.state.erasures, events.state.rewrites, earliest]
            reader.stage(stager, max(read, default=-1) + 1)
            read |= reader.read

        outcome, before = Outcome(), events
        if read:
            events.attach(db)
            merge = _checked(settings, home, db, readers, read, replace)
            outcome = _commit(home, scratch, merge, events, readers, replace)

        events = Events(home)
        events.attach(db)
        replaced = before.state.sources[replace].events if replace in before.state.sources else 0
        stored = events.rows - before.rows + replaced + outcome.taken_back
        return _summarise(home, readers, stored, outcome, events, db.row("count_users")["users"])


def _readers(
    settings: Settings, home: Home, events: Events, files: Sequence[str], flags: Mapping[str, Any], replace: str | None
) -> list[SourceReader]:
    if replace and replace not in {*settings.sources, *events.state.sources, DEFAULT_SOURCE}:
        raise TasaError(f"There is no source {replace!r} to replace.")
    names = [replace or DEFAULT_SOURCE] if files or replace else list(settings.sources)
    if flags and len(names) > 1:
        raise TasaError("Column options apply to files on the command line. Set each source's in tasa.yaml.")
    if not names:
        raise TasaError("There is nothing to ingest. Name some files, or list sources in tasa.yaml (see `tasa init`).")
    readers = []
    for name in names:
        memory = SourceMemory.load(home, name, events.state, afresh=name == replace)
        configured = settings.sources[name].model_dump(exclude_unset=True) if name in settings.sources else {}
        source = validated(Source, {**memory.settings, **configured, **flags}, "Bad option")
        memory.settings |= flags
        paths = find_files(files or source.paths, home.root, patterns_may_be_empty=not files)
        if not paths and (files or replace):
            raise TasaError(f"No event files were found in {', '.join(files or source.paths) or 'the command'}.")
        readers.append(SourceReader(name, source, memory, paths))
        readers[-1].check_date_order()
    return readers


def _checked(
    settings: Settings,
    home: Home,
    db: Database,
    readers: list[SourceReader],
    read: dict[int, Delivery],
    replace: str | None,
) -> Merge:
    """The merge of the deliveries that pass the checks."""

    def merge() -> Merge:
        return Merge(db, read, [row for reader in readers for row in reader.torn_rows()], replace)

    with progress("Checking"):
        everything = merge()
        check_deliveries(list(read.values()), settings.events, home.checks)
    if replace:
        _require_whole(replace, list(read.values()))
    return merge() if any(delivery.refusal for delivery in everything.accepted.values()) else everything


def _require_whole(source: str, deliveries: list[Delivery]) -> None:
    """A reload that lacks files would lose events, so it changes nothing."""
    problems = [f"{d.path}: {d.refusal}" for d in deliveries if d.refusal]
    if problems or not any(delivery.events for delivery in deliveries):
        raise TasaError("\n".join([f"The source {source} was left as it was:", *(problems or ["no events found"])]))


def _commit(
    home: Home, scratch: Path, merge: Merge, events: Events, readers: list[SourceReader], replace: str | None
) -> Outcome:
    """The reading is remembered before the commit and the files after it, so a crash between them loses nothing."""
    readers = [reader for reader in readers if any(delivery.refusal is None for delivery in reader.read.values())]
    batch = events.state.batch + 1
    for reader in readers:
        reader.note_reading(batch)
        reader.memory.save(home, reader.name, events.state)
    with progress("Storing"):
        rows, outcome = merge.run(scratch, batch)
        events.append(rows, replacing=replace, outdated=events.locate(outcome.outdated), moved=outcome.moved)
    for reader in readers:
        reader.removals[1] = Events(home).state.rewrites
        reader.note_files()
        reader.memory.save(home, reader.name, events.state)
    return outcome


def _summarise(
    home: Home, readers: list[SourceReader], stored: int, outcome: Outcome, events: Events, users: int
) -> IngestSummary:
    read = [delivery for reader in readers for delivery in reader.read.values()]
    accepted = [d for d in read if d.refusal is None] + [d for reader in readers for d in reader.known]
    new = [delivery for delivery in read if delivery.refusal is None and not delivery.is_repeat]
    for delivery in _all_left_out(new) or _all_left_out(accepted):
        reasons = {**delivery.rejected, "past `events.retention_days`": delivery.expired}
        why = "; ".join(f"{count:,}: {reason}" for reason, count in reasons.items() if count)
        delivery.refusal = f"every one of its {counted(delivery.rows, 'row')} was left out. {why}."
    known = [delivery for reader in readers for delivery in reader.known]
    return IngestSummary(
        files=sum(delivery.refusal is None for delivery in accepted),
        rows=sum(delivery.rows for delivery in accepted),
        stored=stored,
        already_held=sum(delivery.events for delivery in accepted) - stored - outcome.corrected,
        corrected=outcome.corrected,
        expired=sum(delivery.expired for delivery in accepted),
        taken_back=outcome.taken_back,
        stragglers=events.state.body.stragglers if events.state.body else events.rows,
        stripped=dict(sum((delivery.stripped for delivery in new), Counter()).most_common()),
        empty=[str(delivery.path) for delivery in accepted if not delivery.events],
        forgotten=sum(delivery.forgotten for delivery in accepted),
        rejected=dict(sum((delivery.rejected for delivery in accepted), Counter()).most_common()),
        events=events.rows,
        users=users,
        events_version=events.version,
        refused=[f"{delivery.path}: {delivery.refusal}" for delivery in read + known if delivery.refusal],
        rejected_rows_file=_list_rejected_rows(home.reports / "rejected", read),
        data_docs=str(data_docs(home.checks)) if read else None,
    )


def _all_left_out(deliveries: list[Delivery]) -> list[Delivery]:
    """Those that hold rows, unless any row was an event. Turning away an erased user is no failure."""
    return [] if any(d.events or d.forgotten for d in deliveries) else [d for d in deliveries if d.rows]


def _list_rejected_rows(folder: Path, deliveries: list[Delivery]) -> str | None:
    rows = [(str(delivery.path), row, reason) for delivery in deliveries for row, reason in sorted(delivery.listed)]
    if not rows:
        return None
    for old in sorted(folder.glob("*.csv"))[: -_KEPT_REPORTS + 1]:
        old.unlink()
    path = folder / f"{clock.to_datetime(clock.now()):%Y%m%dT%H%M%S.%f}.csv"
    write_frames([pl.DataFrame(rows, ["file", "row", "reason"], orient="row")], path)
    return str(path)
