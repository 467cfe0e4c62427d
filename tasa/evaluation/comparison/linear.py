"""L2 logistic regression, with its strength chosen on a fold's validation rows."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, hstack
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from tasa.core.trails import Array
from tasa.evaluation.comparison.folds import Fold

_INVERSE_STRENGTHS = (1e-4, 1e-3, 1e-2, 1e-1, 1.0, 1e1, 1e2)
_CLEARLY_WORSE = 1.01


@dataclass(frozen=True)
class Fitted:
    validation_loss: float
    log_odds: list[Array]  # of the fold's training, validation and test rows

    @property
    def test_scores(self) -> Array:
        return self.log_odds[-1]


def standardised(blocks: Sequence[Array], fold: Fold) -> Array:
    """The blocks side by side, scaled by the training rows.

    A gap becomes the mean, and is marked in a column of its own: one for all the columns that share their gaps.
    """
    values = np.hstack(blocks, dtype=np.float64)
    gaps = np.isnan(values)
    marks = {column[fold.train].tobytes(): column for column in gaps.T if column[fold.train].any()}
    values = np.column_stack([values[:, ~gaps[fold.train].all(axis=0)], *marks.values()])
    return np.nan_to_num(StandardScaler().fit(values[fold.train]).transform(values)).clip(-10, 10).astype(np.float32)


def fit_linear(labels: Array, fold: Fold, dense: Array | None = None, sparse: csr_array | None = None) -> Fitted:
    """The penalty is eased step by step, each fit starting from the last, until the validation loss has turned."""
    train, validation, _ = parts = _inputs(fold, dense, sparse)
    sign = np.where(labels[fold.validation], -1.0, 1.0)
    model = LogisticRegression(warm_start=True, max_iter=200)
    best = Fitted(math.inf, [])
    for inverse_strength in _INVERSE_STRENGTHS:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # validation judges an unfinished fit like any other
            model.set_params(C=inverse_strength).fit(train, labels[fold.train])
        loss = float(np.logaddexp(0, sign * model.decision_function(validation)).mean())
        if loss < best.validation_loss:
            best = Fitted(loss, [model.decision_function(part) for part in parts])
        elif loss > _CLEARLY_WORSE * best.validation_loss:
            break
    return best


def _inputs(fold: Fold, dense: Array | None, sparse: csr_array | None) -> list[Array | csr_array]:
    if sparse is None:
        assert dense is not None
        return [dense[rows].astype(np.float64) for rows in fold.parts]
    # A column that no training row has would keep a weight of zero. Column 0 stays, so that there is always one.
    used = np.flatnonzero(np.bincount(np.append(sparse[fold.train].indices, 0)))
    return [
        hstack([sparse[rows][:, used], *([] if dense is None else [csr_array(dense[rows])])], "csr", np.float64)
        for rows in fold.parts
    ]
