"""Levels: what a user's numbers are, each compared with the same number on the same activity or category."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from tasa.core.trails import UNKNOWN, Array
from tasa.models.plus.blocks import Block, Projection
from tasa.models.plus.features import Kind, feature_table
from tasa.models.plus.fitted import log1p, signed_log
from tasa.models.plus.tokens import Events, Tokens, bag

MAX_MEASURES = 64

_KNOTS = 32
_USERS_PER_KNOT = 5
_WHOLE_COLUMN = 0.95  # a token with this share of a column's numbers adds nothing to the column itself
_WEIGHTS = {
    Kind.LEVEL: 1.0,
    Kind.LAST: 1.0,
    Kind.HIGHEST: 0.5,
    Kind.LOWEST: 0.5,
    Kind.EXTREMES: 1.2,
    Kind.COUNT: 1.6,
    Kind.TOTAL: 0.8,
}
_OLDEST_WEIGHT = 0.05  # in the recent means, against 1 for the newest event
_MIN_DEVIATION = 0.25
_IMPORTANCE, _IMPORTANCE_POWER = 0.5, 0.75


class Levels(Projection):
    """A measure is a number column on the events of one token, as a heart rate or a refund is, or on all events.

    Each number becomes its rank within its measure, as a standard normal score. The features of a measure are the
    recent mean, last, highest and lowest rank, the recent distance from the middle, and the count and total. They
    are 0 for a user who lacks it.
    """

    def __init__(self) -> None:
        super().__init__()
        self.number: Array = np.zeros(0, np.int64)  # the column of each measure
        self.token: Array = np.zeros(0, np.int64)  # UNKNOWN for all events
        self.knots: Array = np.zeros((0, _KNOTS))  # rising numbers
        self.ranks: Array = np.zeros((0, _KNOTS))  # the rank at each knot
        self.unit: Array = np.zeros(0)  # the size of a typical number

    def fit(self, events: Events, rng: np.random.Generator) -> None:
        """Choose the measures that most users have, and learn their ranks. `fit_projections` fits the columns."""
        tokens, given = events.tokens, ~np.isnan(events.trails.value)
        users = np.zeros((given.shape[1], tokens.symbols), np.int64)
        for number, present in enumerate(given.T):
            counts = bag(events.trails, events.symbols * present[:, None], tokens.symbols)
            is_narrower = counts.sum(axis=0) < _WHOLE_COLUMN * present.sum()
            users[number] = np.bincount(counts.indices, minlength=tokens.symbols) * is_narrower
            users[number, UNKNOWN] = np.logical_or.reduceat(present, events.trails.offsets[:-1]).sum()
        claim = np.round(users / (len(events) * tokens.reach[tokens.by_symbol]), 2) * tokens.standing[tokens.by_symbol]
        claim[:, UNKNOWN] = np.inf
        order = np.argsort(-claim.ravel(), kind="stable")
        chosen = order[users.ravel()[order] >= 2 * _USERS_PER_KNOT][: max(MAX_MEASURES, len(users))]
        self.number, symbol = np.divmod(np.sort(chosen), tokens.symbols)
        self.token = tokens.by_symbol[symbol]
        self.knots, self.ranks = np.zeros((2, len(chosen), _KNOTS))
        self.unit = np.ones(len(chosen))
        for measure, rows, values in self._numbers(events):
            starts, counts = _runs(events.owner[rows])
            one_each = values[starts + rng.integers(counts)].astype(np.float64)
            self.knots[measure], self.ranks[measure] = _ranking(one_each)
            self.unit[measure] = np.abs(self.knots[measure]).mean() or 1

    def _numbers(self, events: Events) -> Iterator[tuple[int, Array, Array]]:
        """Each measure that occurs, with its event rows in order and its numbers."""
        tokens, by_symbol = events.tokens, {}
        for column in np.unique(tokens.column[self.token[self.token != UNKNOWN]]):
            symbols = events.symbols[:, column].astype(np.uint8)
            ends = np.cumsum(np.bincount(symbols, minlength=tokens.symbols))
            by_symbol[column] = np.split(np.argsort(symbols, kind="stable"), ends)
        for measure, (number, token) in enumerate(zip(self.number, self.token, strict=True)):
            rows = by_symbol[tokens.column[token]][tokens.symbol[token]] if token else np.arange(len(events.owner))
            values = events.trails.value[:, number][rows]
            if (missing := np.isnan(values)).any():
                rows, values = rows[~missing], values[~missing]
            if len(rows):
                yield measure, rows, values

    def ranked(self, events: Events) -> Iterator[tuple[int, Array, Array, Array]]:
        """Each measure that occurs, with its event rows in order, its numbers and their ranks."""
        for measure, rows, values in self._numbers(events):
            yield measure, rows, values, np.interp(values, self.knots[measure], self.ranks[measure])

    def table(self, tokens: Tokens) -> Array:
        kind, token, number = np.broadcast_arrays(np.array(list(_WEIGHTS))[:, None], self.token, 1 + self.number)
        return feature_table(kind.ravel(), token.ravel(), number=number.ravel())

    def features(self, events: Events) -> Array:
        features = np.zeros((len(_WEIGHTS), len(self.number), len(events)), np.float32)
        for measure, rows, values, ranks in self.ranked(events):
            owner = events.owner[rows]
            starts, counts = _runs(owner)
            weights = events.recency[rows] + np.float64(_OLDEST_WEIGHT)
            weight, weighted = np.add.reduceat(weights, starts), weights * ranks
            total = np.add.reduceat(values, starts, dtype=np.float64) / self.unit[measure]
            features[:, measure, owner[starts]] = (
                np.add.reduceat(weighted, starts) / weight,
                ranks[starts + counts - 1],
                np.maximum.reduceat(ranks, starts),
                np.minimum.reduceat(ranks, starts),
                np.add.reduceat(np.abs(weighted), starts) / weight - np.abs(self.ranks[measure]).mean(),
                log1p(counts),
                signed_log(total),
            )
        return features.reshape(-1, len(events)).T

    def blocks(self, events: Events, features: Array) -> list[Block]:
        """One block. Its importance grows with the number columns and activities that most users have numbers for."""
        by_kind = dict(zip(_WEIGHTS, np.hsplit(features, len(_WEIGHTS)), strict=True))
        users = np.count_nonzero(by_kind[Kind.COUNT], axis=0)
        common = (2 * users > len(features)) & (self.token < events.tokens.activities)
        weights = np.outer(list(_WEIGHTS.values()), np.ones(len(users))).astype(np.float32)
        # The mean of a noisy number varies little among users, and would be lost beside its last value.
        weights[0] /= np.maximum(np.sqrt(np.square(by_kind[Kind.LEVEL]).sum(axis=0) / users), _MIN_DEVIATION)
        importance = _IMPORTANCE * max(1, common.sum()) ** _IMPORTANCE_POWER
        return [Block(np.arange(weights.size), importance, weights.ravel(), of_order=True)]


def _runs(owner: Array) -> tuple[Array, Array]:
    """Where each trail's rows begin, and how many they are."""
    starts = np.append(0, 1 + np.flatnonzero(owner[1:] != owner[:-1]))
    return starts, np.diff(starts, append=len(owner))


def _ranking(values: Array) -> tuple[Array, Array]:
    """Knots and their ranks, from one number of each user. A knot is a mean over several users, never one's own."""
    values = np.sort(values)
    bins = np.array_split(np.clip(values, values[2], values[-3]), min(_KNOTS, len(values) // _USERS_PER_KNOT))
    knots = np.array([part.mean() for part in bins], np.float32)
    middle = (np.searchsorted(knots, knots) + np.searchsorted(knots, knots, "right")) / (2 * len(knots))
    ranks = ndtri(middle)
    return np.pad(knots, (0, _KNOTS - len(knots)), "edge"), np.pad(ranks, (0, _KNOTS - len(knots)), "edge")
