"""Evaluation's folds, each with validation rows set aside, so that nothing is ever chosen on the test rows."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.metrics import roc_auc_score

from tasa.core.errors import TasaError
from tasa.core.trails import Array
from tasa.evaluation.comparison.results import Result
from tasa.evaluation.problems import Problem

_VALIDATION_STRIDE = 5
_ENOUGH_TEST_ROWS = 30_000


@dataclass(frozen=True)
class Fold:
    """Three sets of rows, with no user in two of them."""

    train: Array  # in a random order in which every prefix has both classes, in proportion
    validation: Array
    test: Array

    @property
    def parts(self) -> tuple[Array, Array, Array]:
        return self.train, self.validation, self.test

    def with_labels(self, count: int) -> Fold:
        return replace(self, train=self.train[:count])


def folds_of(problem: Problem) -> list[Fold]:
    """Those that have both classes to train on and to score. A large task needs only the first few."""
    labels, user = problem.task.labels, problem.split.user
    rng = np.random.default_rng(0)
    folds: list[Fold] = []
    for fit, test in problem.split.folds:
        users = rng.permutation(np.unique(user[fit]))
        users = users[np.argsort(~np.isin(users, user[fit[labels[fit]]]), kind="stable")]
        is_validation = np.isin(user[fit], users[::_VALIDATION_STRIDE])
        train = fit[~is_validation]
        if all(len(np.unique(labels[rows])) == 2 for rows in (train, test)):
            folds.append(Fold(_interleaved(rng.permutation(train), labels), fit[is_validation], test))
        if sum(len(fold.test) for fold in folds) >= _ENOUGH_TEST_ROWS:
            break
    if not folds:
        raise TasaError(f"Task {problem.task.name}: no fold has both classes to score. It takes more labels.")
    return folds


def _interleaved(rows: Array, labels: Array) -> Array:
    place = np.empty(len(rows))
    for members in (labels[rows], ~labels[rows]):
        place[members] = np.arange(members.sum()) / members.sum()
    return rows[np.argsort(place, kind="stable")]


def measure(system: Callable[[Fold], Array], folds: Sequence[Fold], labels: Array) -> Result:
    """`system` fits itself on a fold, and gives the scores of its test rows."""
    started = time.monotonic()
    aucs = [roc_auc_score(labels[fold.test], system(fold)) for fold in folds]
    return Result(float(np.mean(aucs)), (time.monotonic() - started) / len(folds))


def margin(auc: float, labels: Array) -> float:
    """Half the width of a 95% interval for an AUC that was measured on these labels, by Hanley and McNeil's formula."""
    positives, negatives = int(labels.sum()), int((~labels).sum())
    among_positives, among_negatives = auc / (2 - auc) - auc**2, 2 * auc**2 / (1 + auc) - auc**2
    variance = auc * (1 - auc) + (positives - 1) * among_positives + (negatives - 1) * among_negatives
    return 1.96 * math.sqrt(max(0.0, variance) / (positives * negatives))
