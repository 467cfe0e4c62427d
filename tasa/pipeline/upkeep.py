"""Taking things out of the tables: erased users, and rows and files that are out of use."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import pyarrow as pa

from tasa.config import FileFormat
from tasa.core.errors import TasaError
from tasa.ingest.ids import user_ids
from tasa.ingest.lists import read_user_lines
from tasa.reporting.summaries import ForgetSummary
from tasa.store.db import Database
from tasa.store.delta import retry_on_conflict
from tasa.store.embeddings import Embeddings
from tasa.store.events import Events
from tasa.store.forgotten import Forgotten
from tasa.store.home import Home, drop_models
from tasa.store.sources import user_columns

_KEEP_OLD_FILES_HOURS = 48  # longer than any reader or training run holds on to a version
_KEPT_CHAMPIONS = 3
_SEPARATORS = " \t\r\n,;|"


def forget(home: Home, users: Iterable[object] | str | int = (), file: Path | None = None) -> ForgetSummary:
    """Erase these users, and those in `file`, from both tables and all their history, and turn their events away."""
    entries = {f"argument {number}": user for number, user in enumerate(user_ids(users), 1)}
    if file is not None:
        lines = read_user_lines(file, FileFormat(), user_columns(home))
        entries |= {f"line {number}": user for number, user in lines.iter_rows()}
    if not entries:
        raise TasaError("Name some users, or give a file of them with --users.")
    ids = set(filter(None, entries.values()))
    if Events(home).version < 0:
        raise TasaError(f"There are no events in {home.root}, so nobody was erased. Is that the right home?")
    # Entering a scratch folder clears what killed runs had staged.
    with home.lock(), home.scratch() as scratch:
        earlier = set(Forgotten.load(home).among(ids))
        found = _find_users(home, scratch, entries, earlier)
        erased = _erase(home, sorted(ids))
    unmatched = [place for place, user in entries.items() if user not in found]
    return ForgetSummary(len(ids), len(found), erased, unmatched, len(earlier - found))


@retry_on_conflict
def _find_users(home: Home, scratch: Path, entries: dict[str, str | None], earlier: set[str]) -> set[str]:
    """The listed users who have events or a vector. An entry that looks like several ids is refused.

    An id may itself hold a separator, as `auth0|7` does, if the home has such ids and no part of it is a user.
    """
    parts = {
        user: {part.strip() for mark in _SEPARATORS if mark in user for part in user.split(mark)}
        for user in filter(None, entries.values())
    }
    wanted = pa.array({*parts, *chain.from_iterable(parts.values())}, pa.string())
    with Database(scratch) as db:
        Events(home).attach(db)
        db.view("wanted", pa.table({"user_id": wanted}))
        stored = db.row("known_users", marks=_SEPARATORS)
    known = set(stored["found"] or ())
    if (table := Embeddings(home)).publication:
        known.update(table.read(wanted).users.to_pylist())
    foreign = set(_SEPARATORS) - set(stored["marks"] or "")
    for place, user in entries.items():
        if user and user not in known and (parts[user] & known or (foreign & set(user) and user not in earlier)):
            raise TasaError(f"{place.capitalize()} seems to hold several ids, so nobody was erased. Give each its own.")
    return known.intersection(parts)


@retry_on_conflict
def _erase(home: Home, ids: list[str]) -> int:
    Forgotten.load(home).add(home, ids)
    Embeddings(home).delete_users(pa.array(ids, pa.string()))
    erased = Events(home).delete_users(pa.array(ids, pa.string()))
    Embeddings(home).vacuum(0)
    Events(home).vacuum(0)
    Embeddings(home).purge_log()
    Events(home).purge_log()
    return erased


@retry_on_conflict
def tidy(home: Home) -> dict[str, bool]:
    """Compact each table if it has grown ragged, and delete the files of old versions. Says which were compacted."""
    with home.lock(), home.scratch() as scratch:
        compacted = {"events": Events(home).compact(scratch), "embeddings": Embeddings(home).compact()}
        Events(home).vacuum(_KEEP_OLD_FILES_HOURS)
        table = Embeddings(home)
        table.vacuum(_KEEP_OLD_FILES_HOURS)
        if published := table.publication:
            champions = [*published.earlier_champions, published.model_version][-_KEPT_CHAMPIONS:]
            drop_models(home, min(champions), published.earlier_spaces.values())
    return compacted
