"""The feature embedding paper's experiment: what `cbow` adds to one-hot activities when labels are scarce.

SB is the sparse binary, or one-hot, activities; DR is the distributed representation, `cbow`'s vector as it comes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from sklearn.metrics import roc_auc_score

from tasa.evaluation.comparison.folds import Fold
from tasa.evaluation.comparison.inputs import Inputs
from tasa.evaluation.comparison.linear import fit_linear
from tasa.evaluation.comparison.results import BASELINE, RIVALS, ScarceAucs
from tasa.evaluation.problems import Problem

MODEL = "cbow"


def score_scarce(problem: Problem, folds: Sequence[Fold], inputs: Inputs, counts: Sequence[int]) -> list[ScarceAucs]:
    """At each count that the task reaches, and with all its labels if it does not reach them all."""
    available = min(len(fold.train) for fold in folds)
    return [
        _score(problem, [fold.with_labels(count) for fold in folds], inputs, all_labels=count not in counts)
        for count in sorted({min(count, available) for count in counts})
    ]


def _score(problem: Problem, folds: Sequence[Fold], inputs: Inputs, *, all_labels: bool) -> ScarceAucs:
    labels = problem.task.labels
    dense = {size: np.nan_to_num(vectors) for size, vectors in inputs.cbow_by_size.items()}
    aucs: dict[str, list[float]] = defaultdict(list)
    chosen: dict[str, list[int]] = defaultdict(list)
    by_size: dict[str, dict[int, float]] = {rival: dict.fromkeys(dense, 0.0) for rival in RIVALS}
    for fold in folds:
        truth = labels[fold.test]
        aucs[BASELINE].append(roc_auc_score(truth, fit_linear(labels, fold, sparse=inputs.one_hot).test_scores))
        for rival, sparse in zip(RIVALS, (None, inputs.one_hot), strict=True):
            fits = {size: fit_linear(labels, fold, vectors, sparse) for size, vectors in dense.items()}
            tested = {size: float(roc_auc_score(truth, fitted.test_scores)) for size, fitted in fits.items()}
            _, best = min((fitted.validation_loss, size) for size, fitted in fits.items())
            aucs[rival].append(tested[best])
            chosen[rival].append(best)
            for size, auc in tested.items():
                by_size[rival][size] += auc / len(folds)
    means = {system: float(np.mean(values)) for system, values in aucs.items()}
    return ScarceAucs(problem.task.name, len(folds[0].train), all_labels, means, dict(chosen), by_size)
