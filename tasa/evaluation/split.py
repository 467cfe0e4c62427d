"""Which rows a downstream model is fitted on, and which it is scored on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tasa.core import clock
from tasa.core.errors import TasaError
from tasa.core.trails import Array
from tasa.evaluation.tasks import Labelled

FOLDS = 5
_EARLY_SHARE = 0.7


@dataclass(frozen=True)
class Split:
    """Five folds of users. Where the labels have several times, fitting takes the earlier and scoring the later."""

    folds: list[tuple[Array, Array]]  # rows to fit on, rows to score
    user: Array  # each row's user, as a number
    first_test_time: int | None

    @property
    def tested(self) -> Array:
        return np.sort(np.concatenate([test for _, test in self.folds]))

    @property
    def description(self) -> str:
        by_time = len(self.tested) < len(self.user)
        later = f", scored on the labels from {clock.iso(self.first_test_time or 0)}" if by_time else ""
        return f"{FOLDS} folds of users{later}"


def split_task(task: Labelled) -> Split:
    user = task.users.rank("dense").to_numpy().astype(np.int64) - 1
    early = late = np.ones(len(user), bool)
    first_test_time = None
    if task.times is not None:
        distinct = np.unique(task.times)
        boundary = np.quantile(task.times, _EARLY_SHARE, method="higher")
        first_test_time = int(max(boundary, distinct[:2][-1]))
        if len(distinct) > 1:
            late = task.times >= first_test_time
            early = ~late

    for rows, which in ((early | late, ""), (early, "earlier "), (late, "later ")):
        if fault := task.kind.fault(task.labels[rows], user[rows]):
            raise TasaError(f"Task {task.name}: its {which}labels {fault}.")
    # Users are dealt out by the labels that they bring to fitting, so that no fold is left with only one class.
    strata = np.full(user.max() + 1, -1)
    np.maximum.at(strata, user[early], task.kind.strata(task.labels)[early])
    fold = np.empty(user.max() + 1, int)
    order = np.random.default_rng(0).permutation(len(fold))
    fold[order[np.argsort(strata[order], kind="stable")]] = np.arange(len(fold)) % FOLDS
    folds = [
        (np.flatnonzero(early & (fold[user] != k)), np.flatnonzero(late & (fold[user] == k))) for k in range(FOLDS)
    ]
    return Split([(fit, test) for fit, test in folds if len(test)], user, first_test_time)
