"""The kinds of task. Each owns its objective, its metric, and how its labels are spread over folds."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from tasa.core.trails import Array

MIN_PER_CLASS = 5
Metric = Callable[[Array], float]
"""Takes a weight for each row, so that a bootstrap can resample without sorting again. NaN where it is undefined."""


class Kind(ABC):
    name: str
    metric_name: str

    @abstractmethod
    def objective(self, labels: Array) -> dict[str, Any]:
        """XGBoost's parameters, given all the task's labels."""

    @abstractmethod
    def metric(self, labels: Array, predicted: Array) -> Metric:
        """Higher is better."""

    @abstractmethod
    def fault(self, labels: Array, users: Array) -> str | None:
        """Why these rows cannot be fitted or scored, if so. It follows the words "its labels"."""

    def target(self, labels: Array) -> Array:
        return labels

    def strata(self, labels: Array) -> Array:
        return labels.astype(np.int64)

    def score(self, labels: Array, predicted: Array) -> float:
        return self.metric(labels, predicted)(np.ones(len(labels)))


class YesOrNo(Kind):
    name, metric_name = "yes or no", "AUC"

    def objective(self, labels: Array) -> dict[str, Any]:
        return {"objective": "binary:logistic"}

    def metric(self, labels: Array, predicted: Array) -> Metric:
        rank = np.unique(predicted, return_inverse=True)[1]

        def auc(weights: Array) -> float:
            positives, negatives = np.bincount(rank, weights * labels), np.bincount(rank, weights * ~labels)
            pairs = positives.sum() * negatives.sum()
            return float((positives * (np.cumsum(negatives) - negatives / 2)).sum() / pairs) if pairs else np.nan

        return auc

    def fault(self, labels: Array, users: Array) -> str | None:
        positive, negative = len(np.unique(users[labels])), len(np.unique(users[~labels]))
        if not positive or not negative:
            return "have only one class, so there is no AUC"
        too_few = f"have {positive} positive and {negative} negative users; it takes {MIN_PER_CLASS} of each"
        return too_few if min(positive, negative) < MIN_PER_CLASS else None


class Classes(Kind):
    """The labels number the classes from 0."""

    name, metric_name = "classes", "macro AUC"

    def objective(self, labels: Array) -> dict[str, Any]:
        return {"objective": "multi:softprob", "num_class": int(labels.max()) + 1}

    def metric(self, labels: Array, predicted: Array) -> Metric:
        """The mean AUC of each class against the rest. A class that is too rare counts only among the rest."""
        scored = np.flatnonzero(np.bincount(labels) >= MIN_PER_CLASS)
        aucs = [YES_OR_NO.metric(labels == one, predicted[:, one]) for one in scored]

        def mean(weights: Array) -> float:
            known = [value for auc in aucs if not np.isnan(value := auc(weights))]
            return float(np.mean(known)) if known else np.nan

        return mean

    def fault(self, labels: Array, users: Array) -> str | None:
        common = sum(len(np.unique(users[labels == one])) >= MIN_PER_CLASS for one in np.unique(labels))
        return f"lack two classes of {MIN_PER_CLASS} or more users" if common < 2 else None


class Number(Kind):
    name, metric_name = "number", "R²"

    def objective(self, labels: Array) -> dict[str, Any]:
        """Amounts and counts are mostly zero and have a long tail, which Tweedie's loss is made for."""
        is_amount = (labels == 0).mean() > 0.05 > (labels < 0).mean() and labels.max() > 0
        return {"objective": "reg:tweedie", "tweedie_variance_power": 1.2} if is_amount else {}

    def target(self, labels: Array) -> Array:
        return np.maximum(labels, 0) if self.objective(labels) else labels

    def metric(self, labels: Array, predicted: Array) -> Metric:
        errors, centred = np.square(labels - predicted), labels - labels.mean()

        def r_squared(weights: Array) -> float:
            spread = weights @ np.square(centred - weights @ centred / weights.sum())
            return float(1 - weights @ errors / spread) if spread > 0 else np.nan

        return r_squared

    def fault(self, labels: Array, users: Array) -> str | None:
        others = len(np.unique(users[labels != np.median(labels)]))
        return f"are all but the same: it takes {MIN_PER_CLASS} users who differ" if others < MIN_PER_CLASS else None

    def strata(self, labels: Array) -> Array:
        return np.searchsorted(np.quantile(labels, [0.25, 0.5, 0.75, 0.95]), labels)


YES_OR_NO, CLASSES, NUMBER = YesOrNo(), Classes(), Number()


def kind_of_labels(labels: Array) -> Kind:
    return YES_OR_NO if labels.dtype == bool else NUMBER if labels.dtype.kind == "f" else CLASSES
