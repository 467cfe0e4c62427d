"""The users who were erased, as keyed hashes, so that ingest can turn their rows away without holding their ids."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable

from tasa.store.files import read_json, write_json
from tasa.store.home import Home


def hashing_key(home: Home) -> str:
    return home.secret("hashing-key")


def forgotten_hashes(home: Home) -> list[str]:
    return read_json(home.forgotten, [])


def remember_forgotten(home: Home, users: Iterable[str]) -> None:
    key = hashing_key(home)
    hashes = {hashlib.sha256((key + user).encode()).hexdigest() for user in users}  # as in stage_events.sql
    write_json(home.forgotten, sorted(hashes.union(forgotten_hashes(home))))
