"""The automatic features: the table that a data scientist would write by hand, computed as of each row's own time.

It has counts, gaps and amounts in windows; the count, recency and value of the common activities and categories; an SVD
of the rest; and the first of these again for the events that a task names.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from tasa.config import Task
from tasa.core.clock import DAY, SECOND
from tasa.core.options import Names
from tasa.core.trails import Array, Trails
from tasa.core.wording import in_words
from tasa.embedding.vectors import trails_at
from tasa.evaluation.tasks import view_task_events, window_of
from tasa.models.plus.axes import principal_axes
from tasa.models.plus.tokens import VISIT_GAP, bag
from tasa.store.db import Database
from tasa.trails.build import Sample, Selection
from tasa.trails.vocabulary import Vocabulary

DESCRIPTION = "the automatic features: recency and frequency, amounts, and the common activities and categories"
_SAMPLE_EVENTS = 1_500_000
_ROWS_AT_ONCE = 20_000
_COMMON, _COMPONENTS = (100, 20), (32, 8)  # for the activities and the first category, and for other columns
_VALUED = 20  # of the common ones, where there are too many for each to have its levels
_COUNTED_DAYS = (1, 7, 30, 90)

Columns = Iterator[tuple[str, Array]]


@dataclass(frozen=True)
class _Pivot:
    """What is taken from one column of ids: -1 is the words, 0 the activity, and from 1 a category."""

    column: int
    names: list[str]  # by id
    common: Array  # ids
    rarity: Array
    axes: Array  # ids × components; none if every id is common


@dataclass(frozen=True)
class AutomaticFeatures:
    vocabulary: Vocabulary
    names: Names
    span: float  # of the log, in microseconds
    pivots: list[_Pivot]

    @property
    def windows(self) -> tuple[float, ...]:
        return self.span / 48, self.span / 12, self.span / 4

    @staticmethod
    def fit(db: Database, vocabulary: Vocabulary, until: int) -> AutomaticFeatures:
        """The windows, the common values and the SVD come from a sample of the events before `until`."""
        trails, names = Sample.draw(db, Selection(until=until), _SAMPLE_EVENTS).read(db, vocabulary), vocabulary.names()
        span = until - np.quantile(trails.time, 0.005) if len(trails.time) else DAY
        labels = {0: names.activities}
        for column, title in enumerate(names.category_columns, 1):
            labels[column] = [f"{title} {value}" for value in names.categories]
        if names.text_columns:
            labels[-1] = names.words
        pivots = [_fit_pivot(trails, column, known) for column, known in labels.items()]
        return AutomaticFeatures(vocabulary, names, span, pivots)

    def of(self, db: Database, users: pl.Series, times: Array, task: Task | None = None) -> tuple[list[str], Array]:
        """The names of the columns, and a row for each user, from the events before that row's time."""
        parts = {"events": self._columns}
        if task:
            view_task_events(db, task)
            windows = tuple(window_of(task) * n for n in (1, 2, 4))
            parts["task_events"] = lambda trails, now: (
                (f"this task's {name}", values) for name, values in self._overall(trails, now, windows)
            )
        nobody = Sample(Selection(), []).read(db, self.vocabulary)
        named = [[name for name, _ in columns(nobody, times[:0])] for columns in parts.values()]
        table, first = np.full((len(users), sum(map(len, named))), np.nan, np.float32, order="F"), 0
        for (view, columns), own in zip(parts.items(), named, strict=True):
            for rows, trails in trails_at(db, self.vocabulary, users, times, view):
                for part in np.array_split(np.arange(len(rows)), 1 + len(rows) // _ROWS_AT_ONCE):
                    for place, (_, values) in enumerate(columns(trails.take(part), times[rows[part]]), first):
                        table[rows[part], place] = np.clip(values, -1e30, 1e30)
            first += len(own)
        return [name for own in named for name in own], table

    def _columns(self, trails: Trails, now: Array) -> Columns:
        yield from self._overall(trails, now, self.windows)
        age = now[trails.owner] - trails.time
        for pivot in self.pivots:
            counts = _counts(trails, pivot.column, len(pivot.names))
            title = ["activities", *self.names.category_columns, "words"][pivot.column]
            yield f"distinct {title}", np.diff(counts.indptr)
            if len(pivot.common):
                yield from self._common(trails, age, pivot)
            for axis, values in zip(pivot.axes.T, (_tf_idf(counts, pivot.rarity) @ pivot.axes).T, strict=True):
                yield f"mix of {', '.join(pivot.names[i] for i in np.argsort(-np.abs(axis))[:2])}", values

    def _overall(self, trails: Trails, now: Array, windows: tuple[float, ...]) -> Columns:
        groups, local = _Groups(trails.owner, len(trails)), trails.local_time
        age, is_first = now[trails.owner] - trails.time, np.diff(trails.owner, prepend=-1) != 0
        gap = np.where(is_first, np.nan, np.diff(trails.time, prepend=0) / SECOND)
        is_new_day = is_first | (np.diff(local // DAY, prepend=0) != 0)
        recent = {f"last {in_words(window)}": age < window for window in windows}
        yield "events", trails.lengths
        yield "days active", groups.total(is_new_day)
        yield "days since the last event", groups.last(age) / DAY
        yield "days since the first event", groups.highest(age) / DAY
        yield "days from first to last event", (groups.highest(age) - groups.last(age)) / DAY
        yield "mean gap", groups.mean(gap)
        yield "longest gap", groups.highest(gap)
        yield "spread of gaps", groups.deviation(gap)
        yield "visits", groups.total(is_first | (gap > VISIT_GAP))
        yield "days active per day", groups.total(is_new_day) / (1 + groups.highest(age) / DAY)
        yield "mean hour", groups.mean(local % DAY // (3600 * SECOND))
        yield "weekend share", groups.mean((local // DAY + 3) % 7 >= 5)
        for when, within in recent.items():
            yield f"events, {when}", groups.total(within)
            yield f"days active, {when}", groups.total(within & is_new_day)
        for name, values in zip(self.names.number_columns, trails.value.T, strict=True):
            yield f"total {name}", groups.total(values)
            yield f"spread of {name}", groups.deviation(values)
            yield from groups.levels(name, values)
            for when, within in recent.items():
                yield f"total {name}, {when}", groups.total(values * within)

    def _common(self, trails: Trails, age: Array, pivot: _Pivot) -> Columns:
        width, slot = len(pivot.common), np.full(len(pivot.names), -1)
        slot[pivot.common] = np.arange(width)
        slots = slot[_ids(trails, pivot.column)]
        rows = np.flatnonzero(slots >= 0)
        cells, age = _Groups(slots[rows] * len(trails) + trails.owner[rows], width * len(trails)), age[rows]
        measures = [
            ("count of {}", cells.total(np.ones(len(rows))), width),
            (f"count of {{}}, last {in_words(self.windows[1])}", cells.total(age < self.windows[1]), width),
            ("recency of {}", np.nan_to_num(np.exp(-cells.last(age) / self.windows[2])), width),
        ]
        if self.names.number_columns and pivot.column < 2:
            name, values = self.names.number_columns[0].replace("{", "(").replace("}", ")"), trails.value[rows, 0]
            if pivot.column == 0 and not pivot.axes.size:
                measures += [(f"{level} of {{}}", found, width) for level, found in cells.levels(name, values)]
            else:
                measures.append((f"total {name} of {{}}", cells.total(values), _VALUED))
        for wording, found, count in measures:
            for value, column in zip(pivot.common[:count], found.reshape(width, len(trails)), strict=False):
                yield wording.format(pivot.names[value]), column


@dataclass(frozen=True)
class _Groups:
    """Aggregates of events, oldest first, by a number for each. NaN is passed over."""

    group: Array
    count: int

    def total(self, values: Array) -> Array:
        return np.bincount(self.group, np.where(np.isnan(values), 0, values), self.count)

    def mean(self, values: Array) -> Array:
        counts = self.total(~np.isnan(values))
        return self.total(values) / np.where(counts, counts, np.nan)

    def deviation(self, values: Array) -> Array:
        return np.sqrt(self.mean(np.square(values - self.mean(values)[self.group])))

    def highest(self, values: Array) -> Array:
        np.fmax.at(found := np.full(self.count, np.nan), self.group, values.astype(np.float64))
        return found

    def last(self, values: Array) -> Array:
        found, given = np.full(self.count, np.nan), ~np.isnan(values)
        found[self.group[given]] = values[given]
        return found

    def levels(self, name: str, values: Array) -> Columns:
        yield f"mean {name}", self.mean(values)
        yield f"lowest {name}", -self.highest(-values)
        yield f"highest {name}", self.highest(values)
        yield f"last {name}", self.last(values)


def _fit_pivot(trails: Trails, column: int, names: list[str]) -> _Pivot:
    counts, is_minor = _counts(trails, column, len(names)), column not in (0, 1)
    users = np.bincount(counts.indices, minlength=len(names))
    seen = np.argsort(-users, kind="stable")[: np.count_nonzero(users)]
    common, rarity = seen[: _COMMON[is_minor] * (column >= 0)], 1 + np.log((1 + len(trails)) / (1 + users))
    components = _COMPONENTS[is_minor] * (len(seen) > len(common))
    axes = principal_axes(_tf_idf(counts, rarity), components, np.random.default_rng(0))[0]
    return _Pivot(column, names, common, rarity, axes)


def _ids(trails: Trails, column: int) -> Array:
    return trails.category[:, column - 1] if column else trails.activity


def _counts(trails: Trails, column: int, width: int) -> sparse.csr_array:
    if column >= 0:
        return bag(trails, _ids(trails, column)[:, None], width)
    words = trails.words
    of_text = sparse.csr_array((np.ones(len(words.ids), np.float32), words.ids, words.offsets), (len(words), width))
    return bag(trails, trails.text, len(words)) @ of_text


def _tf_idf(counts: sparse.csr_array, rarity: Array) -> sparse.csr_array:
    weights = counts.copy()
    weights.data = ((1 + np.log(counts.data)) * rarity[counts.indices]).astype(np.float32)
    weights.data /= np.repeat(np.sqrt((weights * weights).sum(axis=1)), np.diff(weights.indptr))
    return weights


def activity_counts(db: Database, users: pl.Series, times: Array) -> Array:
    """A few counts from before `times`, for linear models. The row is NaN for a user with no events by then."""
    counts = np.full((len(users), 4 + len(_COUNTED_DAYS)), np.nan, np.float32)
    features = AutomaticFeatures(Vocabulary.of(), Vocabulary.of().names(), DAY, [])
    for rows, trails in trails_at(db, features.vocabulary, users, times):
        columns = list(features._overall(trails, times[rows], tuple(days * DAY for days in _COUNTED_DAYS)))
        recent = [values for name, values in columns if name.startswith("events, ")]
        counts[rows] = np.column_stack([*(values for _, values in columns[:4]), *recent])
    return counts
