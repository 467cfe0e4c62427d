"""Read, check and store deliveries."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from tasa.config import DEFAULT_SOURCE, Settings, Source, validated
from tasa.core import clock
from tasa.core.errors import TasaError
from tasa.core.files import write_json
from tasa.core.progress import progress
from tasa.core.wording import counted
from tasa.ingest.checks import check_deliveries, checks
from tasa.ingest.delivery import Delivery, Stager
from tasa.ingest.delta_source import DeltaInput, DeltaReader
from tasa.ingest.discovery import find_files, find_table
from tasa.ingest.drift import measure_drift
from tasa.ingest.expectations import judge, unmet_expectations
from tasa.ingest.files import FileReader
from tasa.ingest.frames import FrameInput
from tasa.ingest.mapping import in_settings
from tasa.ingest.merge import Merge, Outcome
from tasa.ingest.parsing import as_argument
from tasa.ingest.sources import SourceReader
from tasa.pipeline.cluster import open_cluster
from tasa.pipeline.cut_off import earliest_kept
from tasa.reporting.data_docs import write_data_docs
from tasa.reporting.summaries import IngestSummary
from tasa.serving.output import write_frames
from tasa.store.db import Database, ShardMap
from tasa.store.delta import retry_on_conflict
from tasa.store.events import Events
from tasa.store.forgotten import Forgotten
from tasa.store.home import Home
from tasa.store.sources import SourceMemory

_KEPT_REPORTS = 30
_PASSWORD = re.compile(r"://[^/]*:(?!\$\{).*@|(?i:password|pwd|token)=")  # an address with one is not remembered


@retry_on_conflict
def ingest(
    home: Home,
    given: Sequence[str] | pl.DataFrame = (),
    name: str | None = None,
    flags: Mapping[str, Any] | None = None,
    *,
    replace: bool = False,
    accept: bool = False,
) -> IngestSummary:
    """Store the new events of the `given` files or frame, or else of the sources in the settings, in one commit.

    `name` is their source, and `flags` are settings for it, which are remembered. With `replace`, they take the place
    of all that it held. Refused files are reported, not raised.
    """
    with (
        home.lock(),
        home.scratch() as scratch,
        Database(scratch) as db,
        open_cluster(home.settings, scratch) as cluster,
    ):
        home.place_tables()
        before = Events(home)
        readers = _readers(home, before, given, name, flags or {}, replace)
        replacing = readers[0].name if replace else None
        stager = Stager(
            scratch, Forgotten.load(home), earliest_kept(home, before), by_bucket=bool(home.settings.ray.address)
        )
        read: dict[int, Delivery] = {}
        for reader in readers:
            reader.map = cluster.map
            reader.stage(stager, max(read, default=-1) + 1)
            read |= reader.read

        outcome = Outcome()
        warnings: list[str] = []
        if read:
            before.attach(db)
            merge, warnings = _checked(home, db, before, readers, replacing, accept)
            _refuse_if_all_left_out(readers)
            write_data_docs(list(read.values()), checks(home.settings.events), warnings, home.data_docs)
            if replacing:
                _require_whole(replacing, list(read.values()))
            outcome = _commit(home, scratch, merge, before, readers, replacing, cluster.map)
        else:
            _refuse_if_all_left_out(readers)

        events = Events(home)
        events.attach(db)
        replaced = before.state.sources[replacing].events if replacing in before.state.sources else 0
        stored = events.rows - before.rows + replaced + outcome.taken_back + outcome.deleted
        summary = _summarise(home, readers, stored, outcome, events, db.row("count_users")["users"], warnings)
        write_json(home.last_ingest, {"refused": summary.refused, "warnings": warnings})
        return summary


def _readers(
    home: Home,
    events: Events,
    given: Sequence[str] | pl.DataFrame,
    name: str | None,
    flags: Mapping[str, Any],
    replace: bool,
) -> list[SourceReader]:
    is_given = isinstance(given, pl.DataFrame) or bool(given) or "url" in flags
    if (
        name
        and (replace or not is_given)
        and name not in {*home.settings.sources, *events.state.sources, DEFAULT_SOURCE}
    ):
        raise TasaError(f"There is no source {name!r}{' to replace' * replace}.")
    names = [name or DEFAULT_SOURCE] if is_given or name or replace else list(home.settings.sources)
    validated(Settings, {"sources": {one: {} for one in names}}, "Bad source name")
    if flags and len(names) > 1:
        raise TasaError("Column options apply to files on the command line. Set each source's in tasa.yaml.")
    if not names:
        raise TasaError("There is nothing to ingest. Name some files, or list sources in tasa.yaml (see `tasa init`).")
    readers: list[SourceReader] = []
    for one in names:
        memory = SourceMemory.load(home, one, events.state, afresh=replace)
        source = memory.source(home, one, flags)
        memory.settings |= {key: value for key, value in flags.items() if key != "url" or not _PASSWORD.search(value)}
        readers.append(_reader(home, events, given, one, source, memory, replace))
    return readers


def _reader(
    home: Home,
    events: Events,
    given: Sequence[str] | pl.DataFrame,
    name: str,
    source: Source,
    memory: SourceMemory,
    replace: bool,
) -> SourceReader:
    if isinstance(given, pl.DataFrame):
        return SourceReader(name, source, memory, as_argument, [FrameInput(given)])
    if source.url and not given:
        from tasa.ingest.database import DatabaseReader

        return DatabaseReader(name, source, memory, in_settings(name))
    written = given or source.paths
    paths = find_files(written, home.root, patterns_may_be_empty=not given)
    if folder := find_table(written, paths):
        stored = events.state.sources[name].events if name in events.state.sources and not replace else 0
        return DeltaReader(name, source, memory, in_settings(name), table=DeltaInput(folder), stored=stored)
    if not paths and (given or replace):
        raise TasaError(f"No event files were found in {', '.join(written) or 'the command'}.")
    return FileReader(name, source, memory, in_settings(name), paths=paths, state=events.state)


def _checked(
    home: Home, db: Database, events: Events, readers: list[SourceReader], replace: str | None, accept: bool
) -> tuple[Merge, list[str]]:
    """The merge of the deliveries that pass the checks, and warnings."""
    read = {number: delivery for reader in readers for number, delivery in reader.read.items()}

    def merge() -> Merge:
        return Merge(db, read, [row for reader in readers for row in reader.torn_rows()], replace)

    with progress("Checking"):
        everything = merge()
        warnings = list(dict.fromkeys(warning for delivery in read.values() for warning in delivery.findings.warnings))
        for reader in readers:
            warnings += [] if replace else measure_drift(db, reader, events.state)
            for delivery in reader.accepted if reader.source.expectations else ():
                if delivery.events and not delivery.is_repeat:
                    delivery.unmet = unmet_expectations(delivery, reader.source)
        check_deliveries(list(read.values()), home.settings.events, judge, accept=accept)
    return merge() if any(delivery.refusal for delivery in everything.accepted.values()) else everything, warnings


def _require_whole(source: str, deliveries: list[Delivery]) -> None:
    """A reload that lacks files would lose events, so it changes nothing."""
    problems = [f"{d.origin}: {d.refusal}" for d in deliveries if d.refusal]
    if problems or not any(delivery.events for delivery in deliveries):
        raise TasaError("\n".join([f"The source {source} was left as it was:", *(problems or ["no events found"])]))


def _commit(
    home: Home,
    scratch: Path,
    merge: Merge,
    events: Events,
    readers: list[SourceReader],
    replace: str | None,
    map_shards: ShardMap,
) -> Outcome:
    """The reading is remembered before the commit and the files after it, so a crash between them loses nothing."""
    readers = [reader for reader in readers if reader.accepted]
    batch, earlier = events.state.batch + 1, SourceMemory.load(home, replace, events.state) if replace else None
    for reader in readers:
        reader.before_commit(batch)
        reader.memory.save(home, reader.name, events.state)
    reread = earlier is not None and replace in events.state.sources and readers[0].reads_unlike(earlier)
    with progress("Storing"):
        outcome = merge.run(scratch, batch, [m for reader in readers if (m := reader.mirrored())])
        events.append(
            merge.write(events, scratch, batch, map_shards),
            replacing=replace,
            outdated=events.locate(outcome.outdated),
            moved=outcome.moved,
            reread=reread,
        )
    for reader in readers:
        reader.after_commit(Events(home).state)
        reader.memory.save(home, reader.name, events.state)
    return outcome


def _summarise(
    home: Home,
    readers: list[SourceReader],
    stored: int,
    outcome: Outcome,
    events: Events,
    users: int,
    warnings: list[str],
) -> IngestSummary:
    read = [delivery for reader in readers for delivery in reader.read.values()]
    accepted = [d for d in read if d.refusal is None] + [d for reader in readers for d in reader.known]
    new = [delivery for delivery in read if delivery.refusal is None and not delivery.is_repeat]
    known = [delivery for reader in readers for delivery in reader.known]
    return IngestSummary(
        files=sum(delivery.refusal is None for delivery in accepted),
        rows=sum(delivery.rows for delivery in accepted),
        stored=stored,
        already_held=sum(delivery.events for delivery in accepted) - stored - outcome.corrected,
        corrected=outcome.corrected,
        expired=sum(delivery.expired for delivery in accepted),
        deleted=outcome.deleted,
        taken_back=outcome.taken_back,
        stragglers=events.state.body.stragglers if events.state.body else events.rows,
        stripped=dict(sum((delivery.findings.stripped for delivery in new), Counter()).most_common()),
        blanked=dict(sum((delivery.findings.blanked for delivery in new), Counter()).most_common()),
        unused_columns=sorted({name for d in new if d.rows for name in d.columns if name not in d.findings.used}),
        absent_columns=sorted(
            {name for r in readers for d in r.accepted if not d.is_repeat for name in r.absent_columns(d)}
        ),
        empty=[str(delivery.origin) for delivery in accepted if not delivery.events],
        forgotten=sum(delivery.forgotten for delivery in accepted),
        rejected=dict(sum((d.rejected for d in read if d.refusal is None), Counter()).most_common()),
        rejected_before=sum(d.rejected.total() for d in known if d.refusal is None),
        events=events.rows,
        users=users,
        events_version=events.version,
        refused=[f"{delivery.origin}: {delivery.refusal}" for delivery in read + known if delivery.refusal],
        held_back=sum(delivery.is_held_back and delivery.refusal is not None for delivery in read),
        warnings=warnings,
        rejected_rows_file=_list_rejected_rows(home.reports / "rejected", read),
        data_docs=str(home.data_docs) if read else None,
    )


def _refuse_if_all_left_out(readers: list[SourceReader]) -> None:
    accepted = [delivery for reader in readers for delivery in reader.accepted]
    new, known = [d for d in accepted if not d.is_repeat], [d for reader in readers for d in reader.known]
    for delivery in _all_left_out(new) or _all_left_out(accepted + known):
        reasons = {**delivery.rejected, "past `events.retention_days`": delivery.expired}
        why = "; ".join(f"{count:,}: {reason}" for reason, count in reasons.items() if count)
        delivery.refusal = f"every one of its {counted(delivery.rows, 'row')} was left out. {why}."


def _all_left_out(deliveries: list[Delivery]) -> list[Delivery]:
    """Those that hold rows, unless any row was an event. Turning away an erased user is no failure."""
    return [] if any(d.events or d.forgotten for d in deliveries) else [d for d in deliveries if d.rows]


def _list_rejected_rows(folder: Path, deliveries: list[Delivery]) -> str | None:
    rows = [(str(delivery.origin), row, reason) for delivery in deliveries for row, reason in sorted(delivery.listed)]
    if not rows:
        return None
    for old in sorted(folder.glob("*.csv"))[: -_KEPT_REPORTS + 1]:
        old.unlink()
    path = folder / f"{clock.to_datetime(clock.now()):%Y%m%dT%H%M%S.%f}.csv"
    write_frames([pl.DataFrame(rows, ["file", "row", "reason"], orient="row")], path)
    return str(path)
