"""Taking things out of the tables: erased users, and rows and files that are out of use."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import pyarrow as pa

from tasa.config import FileFormat, Settings
from tasa.core.errors import TasaError
from tasa.core.wording import counted
from tasa.ingest.ids import user_ids
from tasa.ingest.lists import read_user_lines
from tasa.store.db import Database
from tasa.store.embeddings import Embeddings
from tasa.store.events import Events
from tasa.store.forgotten import Forgotten
from tasa.store.home import Home, drop_models
from tasa.store.retry import retry_on_conflict
from tasa.store.sources import user_columns

_KEEP_OLD_FILES_HOURS = 48  # longer than any reader or training run holds on to a version
_KEPT_CHAMPIONS = 3
_NAMED_ENTRIES = 50
_SEPARATORS = " \t\r\n,;|"


@dataclass(frozen=True)
class ForgetSummary:
    """It holds no id, since it goes into logs."""

    listed: int  # distinct ids
    users: int  # of those, the ones who were found and erased
    events: int
    unmatched: list[str]  # the entries that matched nobody, such as "line 3" of the file or "argument 1"
    listed_before: int  # of the ids that matched nobody, the ones that an earlier run was given too

    def describe(self) -> str:
        text = f"Found and erased {self.users:,} of {counted(self.listed, 'listed user')}"
        text += f", with {counted(self.events, 'event')}."
        if self.unmatched:
            more = len(self.unmatched) - _NAMED_ENTRIES
            text += (
                f" Matched nobody: {', '.join(self.unmatched[:_NAMED_ENTRIES])}{f' and {more:,} more' * (more > 0)}."
            )
        if self.listed_before:
            text += f" An earlier run was given {self.listed_before:,} of those too."
        return text + " Rows of every listed id are turned away from now on."


def forget(settings: Settings, users: Iterable[str | None] = (), file: Path | None = None) -> ForgetSummary:
    """Erase these users, and those in `file`, from both tables and all their history, and turn their events away."""
    entries = {f"argument {number}": user for number, user in enumerate(user_ids(users), 1)}
    if file is not None:
        lines = read_user_lines(file, FileFormat(), user_columns(settings))
        entries |= {f"line {number}": user for number, user in lines.iter_rows()}
    if not entries:
        raise TasaError("Name some users, or give a file of them with --users.")
    home, ids = Home(settings.home), set(filter(None, entries.values()))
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
def tidy(settings: Settings) -> dict[str, bool]:
    """Compact each table if it has grown ragged, and delete the files of old versions. Says which were compacted."""
    home = Home(settings.home)
    with home.lock(), home.scratch() as scratch:
        compacted = {"events": Events(home).compact(scratch), "embeddings": Embeddings(home).compact()}
        Events(home).vacuum(_KEEP_OLD_FILES_HOURS)
        table = Embeddings(home)
        table.vacuum(_KEEP_OLD_FILES_HOURS)
        if table.publication:
            drop_models(home, [*table.published.earlier_champions, table.published.model_version][-_KEPT_CHAMPIONS:])
    return compacted
