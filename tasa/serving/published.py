"""One published run, as readers use it. Every answer comes from a single run, so none mixes model versions."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence, Sized
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
import pyarrow as pa

from tasa.core import clock
from tasa.core.errors import DamagedModel, NotFound, SpaceChanged, TasaError
from tasa.core.files import is_remote
from tasa.core.trails import Array
from tasa.embedding.few_events import FEW
from tasa.embedding.frames import embed_events
from tasa.embedding.metadata import ModelMetadata, dimensions_frame
from tasa.embedding.vectors import Vectors, vectors_at
from tasa.ingest.frames import Frame
from tasa.ingest.times import parse_instant
from tasa.registry.versions import ModelVersion
from tasa.serving.in_memory import InMemory
from tasa.store.db import Database
from tasa.store.embeddings import Blocks, Embeddings
from tasa.store.events import Events
from tasa.store.home import Home, model_folder
from tasa.store.sources import sources_in_use
from tasa.trails.build import Selection, read_trails

if TYPE_CHECKING:
    from tasa.embedding.fitted import FittedModel
    from tasa.serving.neighbours import Neighbours
    from tasa.serving.segments import Segments

Ids = Sequence[str | None]
_BRIEF_CALLS = threading.Lock()  # they take turns: side by side, they lose more in handing the interpreter over


class PublishedRun:
    """Answers from the table's files until `load` has put the blocks, and an index of them, in memory."""

    def __init__(self, home: Home, before: PublishedRun | None = None) -> None:
        self.home = home
        self.table = Embeddings(self.home)
        self.published = self.table.published
        self.in_memory: InMemory | None = None
        self._to_update: InMemory | None = before and (before.in_memory or before._to_update)  # type: ignore[assignment]
        self._events: Events | None = None
        self.last_segments: tuple[int, Segments] | None = None
        served = {self.published.space: self.published.model_version, **self.published.earlier_spaces}
        loaded = before._models if before and _is_same_home(before, self) else {}
        self._models: dict[str, ModelVersion] = {
            space: loaded[space]
            if space in loaded and loaded[space].version == version
            else ModelVersion(home, version)
            for space, version in served.items()
        }
        self._earlier: dict[str, EarlierSpace] = {}

    @property
    def fitted(self) -> FittedModel:
        return self._models[self.published.space].fitted

    @cached_property
    def stripped(self) -> dict[str, bool]:
        """Which sources the settings strip of personal data."""
        return {name: source.strip_personal_data for name, source in sources_in_use(self.home).items()}

    @cached_property
    def activities(self) -> tuple[pl.Series, Array, Neighbours]:
        """Their names, their vectors, and an index of those."""
        from tasa.serving.neighbours import Neighbours

        vectors = self.fitted.activity_table().vectors
        return pl.Series(self.fitted.vocabulary.activities["activity"]), vectors, Neighbours(vectors)

    def describe(self) -> pl.DataFrame:
        """The model is loaded only if its metadata, being of format 1, does not name the dimensions."""
        with suppress(DamagedModel):
            if named := ModelMetadata.load(model_folder(self.home, self.published.model_version)).dimensions:
                return dimensions_frame(named)
        return dimensions_frame(self.fitted.dimensions())

    def load(self) -> None:
        """After a daily run, only the users whom it embedded are read and indexed."""
        self.in_memory, self._to_update = InMemory.of(self.table, self._to_update), None
        self.in_memory.index()

    @property
    def is_loaded(self) -> bool:
        return self.in_memory is not None and self.in_memory.is_indexed

    def in_space(self, space: str | None) -> PublishedRun:
        """This run, as it is seen by a consumer who pinned `space`."""
        if space in (None, self.published.space):
            return self
        if space not in self.published.earlier_spaces:
            raise SpaceChanged(
                f"The vectors are now in the space {self.published.space}, and {space} is not served. "
                "Fit your model again on the new vectors, and pin the new space."
            )
        if space not in self._earlier:
            self._earlier[space] = EarlierSpace(self, space)
        return self._earlier[space]

    def scan(self) -> Iterator[Blocks]:
        """Every user's stored block, a part at a time."""
        return self.table.scan()

    @contextmanager
    def events(self, spill: Path | None = None) -> Iterator[Database]:
        """A reader may have no right to write, and so no `spill`. It must then take the events a shard at a time."""
        with Database(spill) as db:
            Events(self.home).attach(db)
            yield db

    def past_instant(self, as_of: str | date) -> int:
        return clock.refuse_future(parse_instant(as_of, "as_of"), self.published.as_of)

    def current(self, users: Ids) -> Vectors:
        blocks, last_event, seen = self._stored(users)
        return Vectors.at(self.published.as_of, blocks, last_event, seen, self.published.idle)

    def at(self, users: pl.Series, times: Array) -> Vectors:
        """Computed from the events before each time."""
        clock.refuse_future(int(times.max(initial=0)), clock.latest_event(), self.published.as_of)
        with self.events() as db:
            return vectors_at(db, self.fitted, users, times)

    def embed(self, events: Frame, as_of: str | date | None, *, history: bool) -> tuple[pl.Series, Vectors]:
        until = self.published.as_of if as_of is None else self.past_instant(as_of)
        if history and (self._events is None or not self._events.is_current()):
            self._events = Events(self.home)
        stored = self._events if history else None
        is_brief = isinstance(events, Sized) and len(events) <= FEW and not is_remote(self.home.events)
        with _BRIEF_CALLS if is_brief else nullcontext():
            return embed_events(
                self.fitted, events, until, cut=as_of is not None, stripped=lambda: self.stripped, history=stored
            )

    def similar(self, seeds: Ids, count: int) -> tuple[list[str], Array]:
        """The users nearest to the seeds' mean direction, seeds left out. Seeds with no vector are passed over."""
        from tasa.serving.neighbours import Neighbours, unit

        if count < 1:
            raise TasaError("Ask for at least one user.")
        unique = dict.fromkeys(seeds)
        blocks, _, seen = self._stored(list(unique))
        if not len(blocks := blocks[seen & ~np.isnan(blocks[:, 0])]):
            raise NotFound("None of these users has a vector." if len(unique) > 1 else "This user has no vector.")
        query = unit(blocks).mean(axis=0)
        found: list[tuple[float, str]] = []
        if self.in_memory and self.in_memory.is_indexed:
            found = self.in_memory.nearest(query, count + len(blocks))
        else:
            for part in self.scan():
                rows, similarities = Neighbours(part.blocks).search(query, count + len(blocks))
                found += zip((-similarities).tolist(), part.users.take(rows).to_pylist(), strict=True)
        nearest = [pair for pair in sorted(found) if pair[1] not in unique][:count]
        return [user for _, user in nearest], -np.array([distance for distance, _ in nearest], np.float32).clip(-1, 1)

    def _stored(self, users: Ids) -> tuple[Array, Array, Array]:
        """Blocks, last event times, and who is known; the first two mean nothing for the others."""
        return (self.in_memory or InMemory.holding(self.table.read(pa.array(users, pa.string())))).look_up(users)


class EarlierSpace(PublishedRun):
    """A run in the space of an earlier champion. Nothing is stored for it: its blocks are computed from the events.

    So they are as fresh as the champion's, and an erased user is gone from them too.
    """

    def __init__(self, run: PublishedRun, space: str) -> None:
        self.home, self.table, self._models, self._earlier = run.home, run.table, run._models, {}
        self.in_memory = self._events = self.last_segments = None
        fitted = run._models[space].fitted
        self.published = replace(
            run.published,
            model_version=run.published.earlier_spaces[space],
            model_name=fitted.metadata.recipe.name,
            space=space,
            stored_dimensions=fitted.stored_dimensions,
            idle=fitted.metadata.idle,
            trained_until=fitted.metadata.recipe.until,
            reason=f"The last champion of an earlier space. The current one is {run.published.space}.",
            earlier_spaces={},
        )

    def scan(self) -> Iterator[Blocks]:
        with self.events() as db:
            for part in read_trails(db, self.fitted.vocabulary, Selection(until=self.published.as_of)):
                yield Blocks(part.users, part.buckets, self.fitted.encode(part.trails), part.trails.last_time)

    def _stored(self, users: Ids) -> tuple[Array, Array, Array]:
        found = self.at(pl.Series(users, dtype=pl.String), np.full(len(users), self.published.as_of))
        return found.values[:, : self.published.stored_dimensions], found.last_event, found.seen


def _is_same_home(before: PublishedRun, now: PublishedRun) -> bool:
    """A number alone does not name a model: a home that is restored from a backup uses it again."""
    old, new = before.published, now.published
    return old.run <= new.run and (old.model_version != new.model_version or old.trained_until == new.trained_until)
