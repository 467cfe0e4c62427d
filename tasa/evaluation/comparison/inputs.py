"""What the supervised models read: each embedding fitted afresh, and each labelled row prepared once."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from scipy.sparse import csr_array, vstack

from tasa.core.trails import UNKNOWN, Array, Trails
from tasa.embedding.fitted import FittedModel
from tasa.embedding.metadata import Recipe
from tasa.embedding.vectors import trails_at, vectors_at
from tasa.evaluation.comparison.results import ComparedModel
from tasa.evaluation.problems import Problem
from tasa.evaluation.reconstruction import reconstruction_scores
from tasa.models.baselines.cbow import activity_sets
from tasa.store.db import Database
from tasa.trails.vocabulary import Vocabulary
from tasa.training.fitting import TrainingData, fit_model

_STOPPING_STRIDE = 3
_SCORED_EVENTS = 100_000
_RNN_EVENTS = 100


def set_test_trails_aside(data: TrainingData) -> tuple[TrainingData, Trails]:
    """A third of the held-out users decide when training stops. The others are scored, and decide nothing."""
    held_out = data.corpus.held_out
    stops = np.arange(len(held_out)) % _STOPPING_STRIDE == _STOPPING_STRIDE - 1
    corpus = replace(data.corpus, held_out=held_out.take(np.flatnonzero(stops)))
    return replace(data, corpus=corpus), held_out.take(np.flatnonzero(~stops))


def fit_compared(recipe: Recipe, data: TrainingData, test: Trails) -> tuple[FittedModel, ComparedModel]:
    started, cpu_started = time.monotonic(), time.process_time()
    fitted = fit_model(recipe, data)
    seconds = time.monotonic() - started, time.process_time() - cpu_started
    scores = reconstruction_scores(fitted.model, test, _SCORED_EVENTS)
    return fitted, ComparedModel(recipe.name, recipe, *seconds, fitted.metadata.history, scores)


@dataclass(frozen=True)
class Inputs:
    """One row for each user and time, made of the events before that time."""

    one_hot: csr_array
    trails: Trails  # the newest known activities; a single unknown one where there are none
    vectors: dict[str, Array] = field(default_factory=dict)  # by model
    cbow_by_size: dict[int, Array] = field(default_factory=dict)

    def take(self, rows: Array) -> Inputs:
        return Inputs(
            self.one_hot[rows],
            self.trails.take(rows),
            {name: vectors[rows] for name, vectors in self.vectors.items()},
            {size: vectors[rows] for size, vectors in self.cbow_by_size.items()},
        )


class Moments:
    """The distinct users and times of the problems' rows."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        frames = [pl.DataFrame({"user_id": problem.task.users, "time": problem.times}) for problem in problems]
        distinct = pl.concat(frames).unique(maintain_order=True).with_row_index("row")
        self._users, self._times = distinct["user_id"], distinct["time"].to_numpy()
        self.rows_of = {
            problem.task.name: frame.join(distinct, on=["user_id", "time"], maintain_order="left")["row"].to_numpy()
            for problem, frame in zip(problems, frames, strict=True)
        }

    def vectors(self, db: Database, fitted: FittedModel) -> Array:
        return vectors_at(db, fitted, self._users, self._times).values

    def inputs(self, db: Database, vocabulary: Vocabulary, one_hot_events: int) -> Inputs:
        """Without vectors. Rows that have no known activity all point at one blank, which stands first."""
        activities = vocabulary.sizes.activities
        sets, trails = [csr_array((1, activities), dtype=np.float32)], [_blank()]
        place, placed = np.zeros(len(self._users), np.int64), 1
        for rows, group in trails_at(db, Vocabulary.of(vocabulary.activities), self._users, self._times):
            sets.append(activity_sets(group, activities, one_hot_events))
            trails.append(group.known().last(_RNN_EVENTS))
            place[rows] = np.where(trails[-1].lengths, placed + np.arange(len(rows)), 0)
            placed += len(rows)
        return Inputs(vstack(sets, "csr"), Trails.concatenate(trails)).take(place)


def _blank() -> Trails:
    return Trails.of(np.arange(2), np.full(1, UNKNOWN, np.int32), np.zeros(1, np.int64))
