"""An event log held in memory as the pipeline would hand it to a model, for experiments on the model classes."""

from __future__ import annotations

import zlib
from dataclasses import dataclass

import numpy as np
import polars as pl

from tasa.core.options import Options, Sizes
from tasa.core.trails import UNKNOWN, Array, Corpus, Trails, offsets_of
from tasa.models.base import Earlier, Model
from tasa.training.loop import fit

_MIN_USERS = 3
_HELD_OUT_ONE_IN = 10


@dataclass(frozen=True)
class Vocabulary:
    """The names that have ids, from id 1 on."""

    activity: pl.Series
    category: pl.Series | None

    @classmethod
    def of(cls, events: pl.DataFrame) -> Vocabulary:
        def common(column: str) -> pl.Series:
            users = events.drop_nulls(column).group_by(column).agg(users=pl.col("user_id").n_unique())
            return users.filter(pl.col("users") >= _MIN_USERS)[column].sort()

        return cls(common("activity"), common("category") if "category" in events.columns else None)

    def trails(self, events: pl.DataFrame) -> tuple[pl.Series, Trails]:
        """The user ids, and their trails."""
        events = events.sort("user_id", "timestamp", pl.struct("timestamp", "activity").hash())
        users = events.group_by("user_id", maintain_order=True).len()
        category = np.zeros((len(events), 0), np.int32)
        if self.category is not None:
            category = _ids(events["category"], self.category)[:, None]
        value = events["value"].to_numpy() if "value" in events.columns else np.full(len(events), np.nan)
        return users["user_id"], Trails.of(
            offsets_of(users["len"].to_numpy()),
            _ids(events["activity"], self.activity),
            events["timestamp"].dt.epoch("us").to_numpy(),
            category=category,
            value=value.astype(np.float32)[:, None],
        )


@dataclass(frozen=True)
class Trained:
    model: Model
    vocabulary: Vocabulary

    @classmethod
    def on(cls, events: pl.DataFrame, kind: type[Model], seed: int = 0, earlier: Trained | None = None) -> Trained:
        vocabulary = Vocabulary.of(events)
        users, trails = vocabulary.trails(events)
        held_out = np.array([zlib.crc32(user.encode()) % _HELD_OUT_ONE_IN == 0 for user in users])
        corpus = Corpus([trails.take(np.flatnonzero(~held_out))], trails.take(np.flatnonzero(held_out)), _end(trails))
        categories = 0 if vocabulary.category is None else len(vocabulary.category)
        sizes = Sizes(len(vocabulary.activity) + 1, categories + 1, trails.category.shape[1], 1)
        start = None if earlier is None else earlier.as_start_for(vocabulary)
        return cls(fit(kind, sizes, Options(**kind.defaults, seed=seed), corpus, earlier=start)[0], vocabulary)

    def as_start_for(self, later: Vocabulary) -> Earlier:
        def own_ids(names: pl.Series | None, own: pl.Series | None) -> Array:
            return np.array([UNKNOWN, *([] if names is None or own is None else _ids(names, own))])

        own = self.vocabulary
        ids = own_ids(later.activity, own.activity), own_ids(later.category, own.category)
        return Earlier(self.model, *ids, np.zeros(1, np.int64), np.zeros(1, np.int64))

    def embed(self, events: pl.DataFrame) -> pl.DataFrame:
        """`user_id` and `embedding`, as of just after the newest event."""
        users, trails = self.vocabulary.trails(events)
        vectors = self.model.idle_curves().append_to(self.model.encode(trails), _end(trails) - trails.last_time)
        return pl.DataFrame({"user_id": users, "embedding": vectors})


def _ids(names: pl.Series, known: pl.Series) -> Array:
    ids = pl.int_range(1, len(known) + 1, eager=True)
    return names.replace_strict(known, ids, default=UNKNOWN, return_dtype=pl.Int32).to_numpy()


def _end(trails: Trails) -> int:
    return int(trails.time.max()) + 1
