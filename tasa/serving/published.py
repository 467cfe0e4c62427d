"""One published run, as readers use it. Every answer comes from a single run, so none mixes model versions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
import pyarrow as pa

from tasa.core import clock
from tasa.core.errors import DamagedModel, NotFound, SpaceChanged, TasaError
from tasa.core.trails import Array
from tasa.embedding.metadata import ModelMetadata, dimensions_frame
from tasa.embedding.vectors import Vectors, vectors_at
from tasa.ingest.times import parse_instant
from tasa.registry.versions import ModelVersion
from tasa.store.db import Database
from tasa.store.embeddings import Blocks, Embeddings, Publication
from tasa.store.events import Events
from tasa.store.home import Home, model_folder
from tasa.store.sources import sources_in_use

if TYPE_CHECKING:
    from tasa.embedding.fitted import FittedModel
    from tasa.serving.neighbours import Neighbours
    from tasa.serving.segments import Segments

Ids = Sequence[str | None]


class PublishedRun:
    """Answers from the table's files until `load` has put the blocks, and an index of them, in memory."""

    def __init__(self, home: Home, before: PublishedRun | None = None) -> None:
        self.home = home
        self.table = Embeddings(self.home)
        self.published = self.table.published
        self.in_memory: tuple[Blocks, dict[str | None, int]] | None = None
        self._neighbours: Neighbours | None = None
        self.last_segments: tuple[int, Segments] | None = None
        same_model = before and _model_of(before.published) == _model_of(self.published)
        self._model: ModelVersion = (
            before._model if before and same_model else ModelVersion(home, self.published.model_version)
        )

    @property
    def fitted(self) -> FittedModel:
        return self._model.fitted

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
        from tasa.serving.neighbours import Neighbours

        self.in_memory = _indexed(self.table.read())
        self._neighbours = Neighbours(self.in_memory[0].blocks, approximate=True)

    @property
    def is_loaded(self) -> bool:
        return self._neighbours is not None

    def require_space(self, space: str | None) -> None:
        if space is not None and space != self.published.space:
            raise SpaceChanged(
                f"The vectors are now in the space {self.published.space}, not {space}. "
                "Fit your model again on the new vectors, and pin the new space."
            )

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
        if self._neighbours and self.in_memory:
            indexes = iter([(self.in_memory[0].users, self._neighbours)])
        else:
            indexes = ((part.users, Neighbours(part.blocks)) for part in self.table.scan())
        found: list[tuple[float, str]] = []
        for users, index in indexes:
            rows, similarities = index.search(query, count + len(blocks))
            found += zip((-similarities).tolist(), users.take(rows).to_pylist(), strict=True)
        nearest = [pair for pair in sorted(found) if pair[1] not in unique][:count]
        return [user for _, user in nearest], -np.array([distance for distance, _ in nearest], np.float32).clip(-1, 1)

    def _stored(self, users: Ids) -> tuple[Array, Array, Array]:
        """Blocks, last event times, and who is known; the first two mean nothing for the others."""
        stored, index = self.in_memory or _indexed(self.table.read(pa.array(users, pa.string())))
        rows = np.array([index.get(user, -1) for user in users], np.int64)
        if not index:
            return np.zeros((len(rows), self.published.stored_dimensions), np.float32), rows, rows >= 0
        return stored.blocks[rows], stored.last_event[rows], rows >= 0


def _model_of(published: Publication) -> tuple[int, str, int]:
    """A number alone does not name a model: a home that is rebuilt or restored uses it again."""
    return published.model_version, published.space, published.trained_until


def _indexed(blocks: Blocks) -> tuple[Blocks, dict[str | None, int]]:
    return blocks, {user: row for row, user in enumerate(blocks.users.to_numpy(zero_copy_only=False))}
