"""The AUC table of the time-aware paper: logistic regression on each embedding, beside the supervised baselines."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tasa.core.trails import Array
from tasa.evaluation.comparison.attrnn import fit_attrnn
from tasa.evaluation.comparison.folds import Fold, margin, measure
from tasa.evaluation.comparison.inputs import Inputs
from tasa.evaluation.comparison.linear import fit_linear, standardised
from tasa.evaluation.comparison.results import TaskAucs
from tasa.evaluation.problems import Problem


@dataclass(frozen=True)
class Lineup:
    has_features: bool  # if so, every system is given the team's features too
    appended: str  # the model whose vectors are added to the one-hot regression and to attRNN
    attrnn: bool
    seed: int


def linear_name(model: str) -> str:
    return f"LR({model})"


def score_task(problem: Problem, folds: Sequence[Fold], inputs: Inputs, lineup: Lineup) -> TaskAucs:
    labels = problem.task.labels
    features = [problem.baseline] if lineup.has_features else []
    with_vectors = [*features, inputs.vectors[lineup.appended]]

    def linear(blocks: list[Array], fold: Fold, *, one_hot: bool = False) -> Array:
        dense = standardised(blocks, fold) if blocks else None
        return fit_linear(labels, fold, dense, inputs.one_hot if one_hot else None).test_scores

    def attrnn(blocks: list[Array], fold: Fold) -> Array:
        return fit_attrnn(inputs.trails, labels, fold, standardised(blocks, fold) if blocks else None, lineup.seed)

    systems = {
        **{linear_name(name): partial(linear, [*features, vectors]) for name, vectors in inputs.vectors.items()},
        "LR features" if lineup.has_features else "LR counts": partial(linear, [problem.baseline]),
        "LR 1-hot": partial(linear, features, one_hot=True),
        f"LR 1-hot + {lineup.appended}": partial(linear, with_vectors, one_hot=True),
    }
    if lineup.attrnn:
        systems |= {"attRNN": partial(attrnn, features), f"attRNN + {lineup.appended}": partial(attrnn, with_vectors)}
    results = {name: measure(system, folds, labels) for name, system in systems.items()}
    tested = labels[np.concatenate([fold.test for fold in folds])]
    best = max(result.auc for result in results.values())
    return TaskAucs(problem.task.name, len(tested), int(tested.sum()), margin(best, tested), results)
