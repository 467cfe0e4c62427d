"""What is remembered about each source between ingests."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from tasa.config import DateOrder, Source, validated
from tasa.core.files import is_remote, prefix_digests, read_json, write_json
from tasa.core.schema import Kind
from tasa.store.events import Events, EventsState
from tasa.store.home import FORMAT, Home


@dataclass
class SourceMemory:
    """`files` only spares work, and catches a changed reading: a file that it lacks is read again, and adds nothing.

    Each load of a source has a memory of its own, so the commit that replaces a source also switches its memory.
    """

    first_batch: int
    settings: dict[str, Any] = field(default_factory=dict)  # from flags
    date_order: DateOrder | None = None  # as the source's own values settled it
    files: dict[str, dict[str, Any]] = field(default_factory=dict)  # by digest: how it was read, and what it held
    digests: dict[str, str] = field(default_factory=dict)  # by a hash of the path and the file's times
    kinds: dict[str, Kind] = field(default_factory=dict)  # of its attributes, by plain name
    tails: dict[str, dict[str, Any]] = field(default_factory=dict)  # by digest: a size, and a row that may be torn
    order: list[str] = field(default_factory=list)  # the digests that earlier loads of the source read, oldest first
    cursors: dict[str, dict[str, Any]] = field(default_factory=dict)  # by table or query: how far it has been read
    format: int = 1  # in which this load began. Format 1 read some typed values differently.
    reading: str | None = None  # a hash of the settings that its last events were read by
    recent: list[list[int]] = field(default_factory=list)  # for its last ingests, the rows and those that had a user
    history_from: int = 0  # the last batch that was accepted although it was unlike those before

    @staticmethod
    def load(home: Home, name: str, state: EventsState, *, afresh: bool = False) -> SourceMemory:
        batch = state.sources[name].first_batch if name in state.sources else 0
        memory = SourceMemory(**read_json(home.sources / name / f"{batch}.json", {"first_batch": batch}))
        if batch and not afresh:
            return memory
        return SourceMemory(state.batch + 1, memory.settings, order=list(memory.files), format=FORMAT)

    @property
    def last_reading(self) -> str | None:
        return self.reading or next((seen["reading"] for seen in reversed(self.files.values())), None)

    def source(self, home: Home, name: str, flags: Mapping[str, Any] | None = None) -> Source:
        """New flags override the settings, which override the remembered flags."""
        configured = home.settings.sources.get(name, Source()).model_dump(exclude_unset=True)
        return validated(Source, {**self.settings, **configured, **(flags or {})}, "Bad option")

    def save(self, home: Home, name: str, state: EventsState) -> None:
        write_json(home.sources / name / f"{self.first_batch}.json", asdict(self))
        if name not in state.sources:  # its flags are kept even if its first files hold no events
            write_json(home.sources / name / "0.json", asdict(SourceMemory(0, self.settings)))

    def digest(self, path: Path) -> tuple[str, int]:
        """A hash of the file's content, and its size. It is read only if it was touched since it was last seen."""
        stat: Any = path.stat()
        if is_remote(path):
            return f"{stat.as_info()['ETag']}-{stat.st_size}", stat.st_size  # S3 has hashed it already
        stamp = hashlib.sha256(repr((path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)).encode()).hexdigest()
        if stamp not in self.digests:
            self.digests[stamp] = dict(prefix_digests(path, [stat.st_size]))[stat.st_size]
        return self.digests[stamp], stat.st_size


def sources_in_use(home: Home) -> dict[str, Source]:
    """Each source that is configured or stored, as ingest reads it."""
    state = Events(home).state
    names = sorted({*home.settings.sources, *state.sources})
    return {name: SourceMemory.load(home, name, state).source(home, name) for name in names}


def user_columns(home: Home) -> list[str]:
    return [source.user_column for source in sources_in_use(home).values()]
