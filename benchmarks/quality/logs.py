"""An event log held in memory as the pipeline would hand it to a model, for experiments on the model classes."""

from __future__ import annotations

import re
import zlib
from dataclasses import dataclass

import numpy as np
import polars as pl

from tasa.core.options import Names, Options, Sizes
from tasa.core.trails import UNKNOWN, Array, Corpus, Trails, Words, offsets_of
from tasa.models.base import Model
from tasa.training.loop import fit

_MIN_USERS = 3
_HELD_OUT_ONE_IN = 10
_TEXT_COLUMNS = ("title",)
_WORD = r"\w+"


@dataclass(frozen=True)
class Vocabulary:
    """The strings that have ids, from id 1 on. Any column of strings but a `title` is a category."""

    activities: pl.Series
    categories: dict[str, pl.Series]
    words: pl.Series
    numbers: list[str]
    texts: list[str]

    @classmethod
    def of(cls, events: pl.DataFrame) -> Vocabulary:
        attributes = events.drop("user_id", "timestamp", "activity").schema
        texts = [name for name in attributes if name in _TEXT_COLUMNS]
        numbers = [name for name, kind in attributes.items() if kind.is_numeric()]
        categories = {name: _common(events, name) for name in attributes if name not in texts + numbers}
        said = events.select("user_id", word=pl.concat_str(pl.lit(""), *texts, separator=" ", ignore_nulls=True))
        said = said.filter(pl.col("word") != "").with_columns(pl.col("word").str.to_lowercase().str.extract_all(_WORD))
        return cls(_common(events, "activity"), categories, _common(said.explode("word"), "word"), numbers, texts)

    @property
    def names(self) -> Names:
        categories = [name for column in self.categories.values() for name in column]
        by_id = (["unknown", *known] for known in (self.activities, categories, self.words))
        return Names(next(by_id), next(by_id), next(by_id), list(self.categories), self.numbers, self.texts)

    @property
    def sizes(self) -> Sizes:
        names = self.names
        counts = len(names.activities), len(names.categories), len(self.categories), len(self.numbers)
        return Sizes(*counts, len(names.words), len(self.texts))

    def trails(self, events: pl.DataFrame) -> tuple[pl.Series, Trails]:
        """The user ids, and their trails."""
        events = events.sort("user_id", "timestamp", pl.struct("timestamp", "activity").hash())
        users = events.group_by("user_id", maintain_order=True).len()
        first_ids = 1 + offsets_of(np.array([len(known) for known in self.categories.values()], np.int64))
        categories = zip(self.categories.items(), first_ids.tolist(), strict=False)
        texts = pl.concat([pl.Series([], dtype=pl.String), *events.select(self.texts)]).drop_nulls().unique().sort()

        def columns(arrays: list[Array], dtype: type) -> Array:
            return np.array(arrays, dtype).reshape(len(arrays), len(events)).T.copy()

        return users["user_id"], Trails.of(
            offsets_of(users["len"].to_numpy()),
            _ids(events["activity"], self.activities),
            events["timestamp"].dt.epoch("us").to_numpy(),
            category=columns([_ids(events[name], known, first) for (name, known), first in categories], np.int32),
            value=columns([events[name].to_numpy() for name in self.numbers], np.float32),
            text=columns([_ids(events[name], texts) for name in self.texts], np.int32),
            words=self._words_of(texts),
        )

    def _words_of(self, texts: pl.Series) -> Words:
        ids = {word: number for number, word in enumerate(self.words, start=1)}
        rows = [[ids[word] for word in re.findall(_WORD, text.lower()) if word in ids] for text in ["", *texts]]
        flat = np.array([word for row in rows for word in row], np.int32)
        return Words(offsets_of(np.array([len(row) for row in rows])), flat)


@dataclass(frozen=True)
class Trained:
    model: Model
    vocabulary: Vocabulary

    @classmethod
    def on(cls, events: pl.DataFrame, kind: type[Model], seed: int = 0) -> Trained:
        vocabulary = Vocabulary.of(events)
        users, trails = vocabulary.trails(events)
        held_out = np.array([zlib.crc32(user.encode()) % _HELD_OUT_ONE_IN == 0 for user in users])
        corpus = Corpus([trails.take(np.flatnonzero(~held_out))], trails.take(np.flatnonzero(held_out)), _end(trails))
        return cls(fit(kind, vocabulary.sizes, Options(**kind.defaults, seed=seed), corpus)[0], vocabulary)

    def embed(self, events: pl.DataFrame) -> pl.DataFrame:
        """`user_id` and `embedding`, as of just after the newest event."""
        users, trails = self.vocabulary.trails(events)
        stored = np.vstack([self.model.encode(chunk) for chunk in trails.chunks(100_000)])
        vectors = self.model.idle_curves().append_to(stored, _end(trails) - trails.last_time)
        return pl.DataFrame({"user_id": users, "embedding": vectors})


def _common(events: pl.DataFrame, column: str) -> pl.Series:
    users = events.drop_nulls(column).group_by(column).agg(users=pl.col("user_id").n_unique())
    return users.filter(pl.col("users") >= _MIN_USERS)[column].sort()


def _ids(names: pl.Series, known: pl.Series, first: int = 1) -> Array:
    ids = pl.int_range(first, first + len(known), eager=True)
    return names.replace_strict(known, ids, default=UNKNOWN, return_dtype=pl.Int32).to_numpy()


def _end(trails: Trails) -> int:
    return int(trails.time.max()) + 1
