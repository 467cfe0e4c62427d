"""Forecasts: what a user is likely to do next, learned from cuts of the trails."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tasa.core.trails import Array
from tasa.models.plus.axes import principal_axes, rotated
from tasa.models.plus.features import Kind, feature_table
from tasa.models.plus.fitted import Fitted, Scaler, product
from tasa.models.plus.levels import Levels
from tasa.models.plus.sampling import cut_after_visits, split_users
from tasa.models.plus.tokens import VISIT_GAP, Events, bag

MIN_GAIN = 1.0
"""What a column must take off the squared errors on the test users: the variance of one outcome."""

_HORIZONS = 8  # in the span of the log
_MAX_CUTS = 20_000
_MAX_EVENTS = 1_500_000
_MIN_CUTS = 200
_SYMBOLS = 48
_ACTIVITY_WEIGHT = 2.0  # of whether and how much the user acts, against each symbol and level
_MIN_DEVIATION = 0.1  # an outcome that hardly ever happens is not blown up
_RIDGE = 300.0
_LOYALTY = 2.0  # in a retrain a new component needs this many times the usual gain, and an old one as much less


@dataclass(frozen=True)
class Cuts:
    """Pasts, and the outcomes that followed them: whether and how much the user acted, on what, and at what levels."""

    past: Events
    outcomes: Array  # cuts × outcomes, standardised
    table: Array  # what each outcome is; see `feature_table`
    is_fitted: Array  # no user has cuts under both masks
    is_tested: Array

    @staticmethod
    def of(events: Events, levels: Levels, end: int, rng: np.random.Generator) -> Cuts | None:
        """None if the log is too small to learn from."""
        tokens, times = events.tokens, events.trails.time
        horizon = 1 + int(end - np.quantile(times[:: 1 + len(times) // _MAX_CUTS], 0.005)) // _HORIZONS
        rows, past, later = cut_after_visits(events, horizon, end, _MAX_CUTS, _MAX_EVENTS, rng)
        is_fitted, is_tested = (mask[rows] for mask in split_users(len(events), rng))
        returns = later.lengths > 0
        if len(rows) < _MIN_CUTS or not returns.any() or not is_tested.any() or (is_fitted & is_tested).any():
            return None
        future = events.of(later.take(np.flatnonzero(returns)))
        common = tokens.widespread_symbols(_SYMBOLS)
        visits = 1 + np.bincount(future.owner, future.gap > VISIT_GAP)
        measures = slice(len(levels.number))  # the first features of `Levels` are the measures' mean ranks
        known = [
            np.column_stack([np.ones(len(future)), np.log1p(future.trails.lengths), np.log1p(visits)]),
            bag(future.trails, future.symbols, tokens.symbols).toarray()[:, common] > 0,
            levels.features(future)[:, measures],
        ]
        kinds = np.array([Kind.RETURNS, Kind.EVENTS, Kind.VISITS])
        table = [
            feature_table(kinds),
            feature_table(Kind.TOKEN, tokens.by_symbol[common]),
            levels.table(tokens)[measures],
        ]
        outcomes = np.zeros((len(rows), sum(map(len, table))), np.float32)
        outcomes[returns] = np.hstack(known)
        outcomes = (outcomes - outcomes.mean(axis=0)) / np.maximum(outcomes.std(axis=0), _MIN_DEVIATION)
        outcomes[:, : len(kinds)] *= _ACTIVITY_WEIGHT
        return Cuts(past, outcomes, np.vstack(table), is_fitted, is_tested)


class Regression:
    """A ridge regression of the outcomes on `inputs`, which has a row for each cut."""

    def __init__(self, cuts: Cuts, inputs: Array) -> None:
        self.cuts, self.inputs = cuts, inputs
        self.weights = ridge(inputs, cuts.outcomes)  # inputs × outcomes
        self.predicted = inputs @ self.weights
        weights = ridge(inputs[cuts.is_fitted], cuts.outcomes[cuts.is_fitted])
        self.test_errors = cuts.outcomes[cuts.is_tested] - inputs[cuts.is_tested] @ weights

    def gain_over(self, errors: Array, axes: Array) -> Array:
        """For each axis among the outcomes, by how much the variance of the test errors is below that of `errors`."""
        return (errors @ axes).var(axis=0) - (self.test_errors @ axes).var(axis=0)


def ridge(inputs: Array, outcomes: Array) -> Array:
    """The weights (inputs × outcomes) of a ridge regression on inputs of about unit deviation."""
    centred = inputs - inputs.mean(axis=0)
    gram = (centred.T @ centred).astype(np.float64) + _RIDGE * np.eye(inputs.shape[1])
    return np.linalg.solve(gram, centred.T @ outcomes).astype(np.float32)


class Forecast(Fitted):
    """The principal components of a linear forecast of the outcomes, from the statistics and the other columns.

    They hold little that is new. They spare a consumer with few labels from learning how the columns combine.
    """

    def __init__(self) -> None:
        super().__init__()
        self.scaler = Scaler()
        self.weights: Array = np.zeros((0, 0), np.float32)  # inputs × columns
        self.table: Array = feature_table(np.zeros(0, np.int32))
        self.vectors: Array = np.zeros((0, 0), np.float32)  # outcomes × columns

    @property
    def width(self) -> int:
        return int(self.weights.shape[1])

    def fit(self, cuts: Cuts, inputs: Array, width: int, earlier: Array | None, rng: np.random.Generator) -> Regression:
        """Keep as many components as hold on the test users, up to `width`. `earlier` holds the earlier vectors."""
        self.scaler.fit(inputs)
        regression = Regression(cuts, self.scaler.scaled(inputs))
        axes = principal_axes(regression.predicted, width, rng)[0]
        gain = regression.gain_over(cuts.outcomes[cuts.is_tested], axes) / MIN_GAIN
        count = int((gain > 1).sum())
        if earlier is not None:
            count = int(np.clip(earlier.shape[1], (gain > _LOYALTY).sum(), (gain > 1 / _LOYALTY).sum()))
        self.table = cuts.table
        self.vectors = rotated(*principal_axes(regression.predicted, count, rng, axes, earlier), earlier)
        self.weights = regression.weights @ self.vectors
        return regression

    def columns(self, inputs: Array) -> Array:
        return product(self.scaler.scaled(inputs), self.weights) if self.width else inputs[:, :0]
