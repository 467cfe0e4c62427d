"""XGBoost with and without the embeddings, on the same split, and a paired bootstrap interval for the difference."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import xgboost
from sklearn.metrics import roc_auc_score, roc_curve

from tasa.core.trails import Array
from tasa.evaluation.split import Split

_RESAMPLES = 1_000
_MIN_TREES, _MAX_TREES = 10, 300
_INNER_FOLDS = 3
_LARGE = 10_000
ROC_GRID = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Lift:
    auc_without: float
    auc_with: float
    lift: float
    lift_percent: float
    low: float  # the 95% interval of the lift
    high: float
    roc_without: list[float]  # true positive rates, at the false positive rates of ROC_GRID
    roc_with: list[float]


def measure_lift(baseline: Array, vectors: Array, labels: Array, split: Split) -> Lift:
    tested = split.tested
    scores = [_out_of_fold(x, labels, split)[tested] for x in (baseline, np.hstack([baseline, vectors]))]
    truth = labels[tested]
    without, with_vectors = (float(roc_auc_score(truth, score)) for score in scores)
    low, high = paired_interval(truth, scores[0], scores[1], split.user[tested])
    curves = [np.interp(ROC_GRID, *roc_curve(truth, score)[:2]).round(4).tolist() for score in scores]
    lift = with_vectors - without
    return Lift(without, with_vectors, lift, 100 * lift / max(without, 1e-9), low, high, *curves)


def _out_of_fold(x: Array, labels: Array, split: Split) -> Array:
    """Each side picks its own number of trees, within the rows that it is fitted on.

    With a fixed number, a narrow baseline overfits, and even columns of noise would seem to bring a lift.
    """
    scores = np.full(len(labels), np.nan)
    for fit, test in split.folds:
        is_large = len(fit) > _LARGE
        settings = {
            "objective": "binary:logistic",
            "learning_rate": 0.1,
            "max_depth": 4 if is_large else 3,
            "min_child_weight": min(5, len(fit) / 100),
            "subsample": 0.8,
            "colsample_bytree": 0.6,
            "max_bin": 64,
            "base_score": labels[fit].mean(),
        }
        part = np.unique(split.user[fit], return_inverse=True)[1] % _INNER_FOLDS
        inner = [(np.flatnonzero(part != k), np.flatnonzero(part == k)) for k in range(1 if is_large else _INNER_FOLDS)]
        data = xgboost.DMatrix(x[fit], labels[fit])
        trees = len(xgboost.cv(settings, data, _MAX_TREES, folds=inner, early_stopping_rounds=15))
        scores[test] = xgboost.train(settings, data, max(trees, _MIN_TREES)).predict(xgboost.DMatrix(x[test]))
    return scores


def paired_interval(labels: Array, first: Array, second: Array, user: Array) -> tuple[float, float]:
    """Users are resampled, not rows, and both models are scored on each resample."""
    user = np.unique(user, return_inverse=True)[1]
    users = user.max() + 1
    ranks = [np.unique(scores, return_inverse=True)[1] for scores in (first, second)]
    rng = np.random.default_rng(0)
    differences = []
    for _ in range(_RESAMPLES):
        weights = np.bincount(rng.integers(users, size=users), minlength=users)[user]
        positive, negative = weights * labels, weights * ~labels
        if positive.any() and negative.any():
            before, after = (_weighted_auc(rank, positive, negative) for rank in ranks)
            differences.append(after - before)
    low, high = np.quantile(differences, [0.025, 0.975])
    return float(low), float(high)


def _weighted_auc(rank: Array, positive: Array, negative: Array) -> float:
    """With the scores ranked once, a resample needs no sort."""
    positives, negatives = np.bincount(rank, positive), np.bincount(rank, negative)
    return float((positives * (np.cumsum(negatives) - negatives / 2)).sum() / (positives.sum() * negatives.sum()))
