"""Taking things out of the tables: erased users, and rows and files that are out of use."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

from tasa.config import Settings
from tasa.errors import TasaError
from tasa.store.embeddings import Embeddings
from tasa.store.events import Events
from tasa.store.forgotten import Forgotten
from tasa.store.home import Home
from tasa.store.models import drop_models
from tasa.store.retry import outlasting_other_writers

_KEEP_OLD_FILES_HOURS = 48  # longer than any reader or training run holds on to a version
_KEPT_CHAMPIONS = 3


@dataclass(frozen=True)
class ForgetSummary:
    users: int
    events: int


@outlasting_other_writers
def forget(settings: Settings, users: Iterable[str | None]) -> ForgetSummary:
    """Erase users from both tables and all their history, and turn their events away from now on."""
    home = Home(settings.home)
    ids = sorted(set(filter(None, users)))
    if Events(home).version < 0:
        raise TasaError(f"There are no events in {home.root}, so nobody was erased. Is that the right home?")
    # Entering a scratch folder clears what killed runs had staged.
    with home.lock(), home.scratch():
        Forgotten.load(home).add(home, ids)
        Embeddings(home).delete_users(pa.array(ids, pa.string()))
        erased = Events(home).delete_users(pa.array(ids, pa.string()))
        Embeddings(home).vacuum(0)
        Events(home).vacuum(0)
        Embeddings(home).purge_log()
        Events(home).purge_log()
    return ForgetSummary(len(ids), erased)


@outlasting_other_writers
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
