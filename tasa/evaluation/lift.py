"""XGBoost on several tables, on the same split, with paired bootstrap intervals for the differences."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xgboost
from sklearn.metrics import roc_curve

from tasa.core.trails import Array
from tasa.evaluation.kinds import YES_OR_NO, Kind, kind_of_labels
from tasa.evaluation.split import Split

_RESAMPLES = 1_000
_MIN_TREES, _MAX_TREES = 10, 300
_INNER_FOLDS = 3
_LARGE = 10_000
_ENOUGH_TESTED = 20_000  # more folds would add time, and hardly any precision
_LABEL_COUNTS, _CURVE_FOLDS, _CURVE_TREES, _CURVE_TESTED = (100, 300, 1_000, 3_000), 3, 40, 5_000
MAX_BIN = 32
ROC_GRID = np.linspace(0, 1, 101)

Columns = Sequence[Array]  # tables to be set side by side


@dataclass(frozen=True)
class Gain:
    """The metric of a model on one table, and on another; the difference, and its 95% interval."""

    before: float
    after: float
    gain: float
    low: float
    high: float


class Contest:
    """Models fitted on different tables of the same rows, and scored on the same users."""

    def __init__(self, labels: Array, split: Split, tables: Mapping[str, Columns]) -> None:
        self.kind, self._labels, self._user, self._tables = kind_of_labels(labels), labels, split.user, tables
        ends = np.cumsum([len(test) for _, test in split.folds])
        self._folds = split.folds[: 1 + np.searchsorted(ends, _ENOUGH_TESTED)]
        self.tested = np.concatenate([test for _, test in self._folds])
        self._predicted = {name: self._out_of_fold(columns) for name, columns in tables.items()}

    def gain(self, before: str, after: str) -> Gain:
        truth, first, second = self._labels[self.tested], self._predicted[before], self._predicted[after]
        scores = self.kind.score(truth, first), self.kind.score(truth, second)
        return Gain(*scores, scores[1] - scores[0], *paired_interval(truth, first, second, self._user[self.tested]))

    def roc(self, name: str) -> list[float]:
        """True positive rates, at the false positive rates of `ROC_GRID`. Empty for other kinds of task."""
        if self.kind is not YES_OR_NO:
            return []
        return np.interp(ROC_GRID, *roc_curve(self._labels[self.tested], self._predicted[name])[:2]).round(4).tolist()

    def curve(self, names: Sequence[str]) -> list[dict[str, float]]:
        """The metric of these tables for several numbers of labels, ending with all."""
        available, points = min(len(fit) for fit, _ in self._folds), []
        for count in (count for count in _LABEL_COUNTS if 1.5 * count <= available):
            rng, scores = np.random.default_rng(count), []
            for fit, test in self._folds[:_CURVE_FOLDS]:
                few, test = rng.choice(fit, count, replace=False), test[:_CURVE_TESTED]
                if not self.kind.fault(self._labels[few], self._user[few]):
                    predicted = (self._predict(self._tables[name], few, test, _CURVE_TREES) for name in names)
                    scores.append([self.kind.score(self._labels[test], one) for one in predicted])
            if scores := [row for row in scores if not np.isnan(row).any()]:
                points.append({"labels": count, **dict(zip(names, np.mean(scores, axis=0).tolist(), strict=True))})
        truth = self._labels[self.tested]
        return [
            *points,
            {"labels": available, **{name: self.kind.score(truth, self._predicted[name]) for name in names}},
        ]

    def _out_of_fold(self, columns: Columns) -> Array:
        """Each table gets its own number of trees, chosen within the first fold's training rows.

        With a fixed number, a narrow table overfits, and even columns of noise would seem to bring a lift.
        """
        rows = self._folds[0][0]
        part = np.unique(self._user[rows], return_inverse=True)[1] % _INNER_FOLDS
        counts = []
        for k in range(1 if len(rows) > _LARGE / 10 else _INNER_FOLDS):
            data = xgboost.QuantileDMatrix(*self._data(columns, rows[part != k]), max_bin=MAX_BIN)
            check = xgboost.QuantileDMatrix(*self._data(columns, rows[part == k]), max_bin=MAX_BIN, ref=data)
            counts.append(1 + stopped_early(self._settings(len(rows)), data, check, _MAX_TREES).best_iteration)
        trees = max(_MIN_TREES, int(np.mean(counts)))
        return np.concatenate([self._predict(columns, fit, test, trees) for fit, test in self._folds])

    def _predict(self, columns: Columns, fit: Array, test: Array, trees: int) -> Array:
        data = xgboost.QuantileDMatrix(*self._data(columns, fit), max_bin=MAX_BIN)
        return xgboost.train(self._settings(len(fit)), data, trees).inplace_predict(self._data(columns, test)[0])

    def _data(self, columns: Columns, rows: Array) -> tuple[Array, Array]:
        return np.hstack([table[rows] for table in columns], dtype=np.float32), self.kind.target(self._labels)[rows]

    def _settings(self, rows: int) -> dict[str, Any]:
        return tree_settings(self.kind, self._labels, rows)


def tree_settings(kind: Kind, labels: Array, rows: int) -> dict[str, Any]:
    return {
        **kind.objective(labels),
        "learning_rate": 0.1,
        "max_depth": 4 if rows > _LARGE else 3,
        "min_child_weight": min(5, rows / 100),
        "subsample": 0.8,
        "colsample_bytree": 0.6,
        "max_bin": MAX_BIN,
        "nthread": int(rows < _LARGE / 10),  # 0 is every core; on few rows they would only wait for each other
    }


def stopped_early(
    settings: dict[str, Any], data: xgboost.DMatrix, check: xgboost.DMatrix, most: int
) -> xgboost.Booster:
    return xgboost.train(settings, data, most, evals=[(check, "check")], early_stopping_rounds=15, verbose_eval=False)


def paired_interval(labels: Array, first: Array, second: Array, user: Array) -> tuple[float, float]:
    """Users are resampled, not rows, and both models are scored on each resample."""
    user, kind, rng = np.unique(user, return_inverse=True)[1], kind_of_labels(labels), np.random.default_rng(0)
    users, before, after = user.max() + 1, kind.metric(labels, first), kind.metric(labels, second)
    resamples = (np.bincount(rng.integers(users, size=users), minlength=users)[user] for _ in range(_RESAMPLES))
    low, high = np.nanquantile([after(weights) - before(weights) for weights in resamples], [0.025, 0.975])
    return float(low), float(high)
