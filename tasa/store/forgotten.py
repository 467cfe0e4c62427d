"""The users who were erased, as keyed hashes, so that ingest can turn their rows away without holding their ids."""

from __future__ import annotations

import hmac
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from tasa.core.files import read_json, write_json
from tasa.store.home import Home


@dataclass(frozen=True)
class Forgotten:
    key: str = ""
    hashes: frozenset[str] = frozenset()

    @staticmethod
    def load(home: Home) -> Forgotten:
        return Forgotten(home.secret("hashing-key"), frozenset(read_json(home.forgotten, [])))

    def among(self, users: Iterable[str], respell: Callable[[str], str] | None = None) -> list[str]:
        """Those who were erased, under their id or under the other spelling of it."""
        return [
            user
            for user in users
            if self._hash(user) in self.hashes or (respell and self._hash(respell(user)) in self.hashes)
        ]

    def add(self, home: Home, users: Iterable[str]) -> None:
        write_json(home.forgotten, sorted(self.hashes.union(map(self._hash, users))))

    def _hash(self, user: str) -> str:
        return hmac.digest(self.key.encode(), user.encode(), "sha256").hex()
