"""Predicting a task from snapshots at several past cut-offs, with the vectors and the automatic features."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import xgboost
from scipy.optimize import brentq
from scipy.special import expit

from tasa.config import Task
from tasa.core.clock import DAY
from tasa.core.errors import TasaError
from tasa.core.trails import Array
from tasa.embedding.fitted import FittedModel
from tasa.embedding.vectors import vectors_at
from tasa.evaluation.automatic import AutomaticFeatures
from tasa.evaluation.kinds import YES_OR_NO, kind_of_labels
from tasa.evaluation.lift import MAX_BIN, stopped_early, tree_settings
from tasa.evaluation.tasks import Labelled, derive_labels, window_of
from tasa.store.db import Database
from tasa.store.hashes import buckets_of

_SNAPSHOTS, _ROWS = 6, 150_000
_BINNED_ROWS = 20_000  # enough to place the bins of each column
_FADING = 0.75  # the weight of a snapshot against the next
_CHECKED_ONE_IN = 5
_MAX_TREES = 600
_FLOOR = 0.3  # of the mean label
_REASONS = 3


@dataclass(frozen=True)
class Inputs:
    """Makes the rows that a predictor reads."""

    fitted: FittedModel
    features: AutomaticFeatures
    task: Task

    def of(self, db: Database, users: pl.Series, times: Array) -> tuple[list[str], Array]:
        names, automatic = self.features.of(db, users, times, self.task)
        automatic[automatic == 0] = np.nan  # most counts are zero, and XGBoost spends no time on what is missing
        named = [f"vector: {dimension.name}" for dimension in self.fitted.dimensions()]
        return names + named, np.hstack([automatic, vectors_at(db, self.fitted, users, times).values])


@dataclass(frozen=True)
class Predictor:
    booster: xgboost.Booster
    columns: list[str]
    task: Task
    link: str  # logit, log or identity
    floor: float  # added to a user's past rate, before its logarithm is taken
    shift: float = 0.0  # of the margin: it calibrates the mean to the newest snapshot

    @staticmethod
    def fit(db: Database, name: str, inputs: Inputs, oldest: int, until: int) -> Predictor:
        """From the label windows between `oldest` and `until`."""
        rows = _snapshots(db, name, inputs.task, oldest, until)
        users, times = pl.concat(part.users for part in rows), np.concatenate([part.times for part in rows])
        labels, age = (
            np.concatenate([part.labels for part in rows]),
            np.repeat(np.arange(len(rows)), [len(p.users) for p in rows]),
        )
        kind, is_checked = kind_of_labels(labels), buckets_of(users) % _CHECKED_ONE_IN == 1
        if fault := kind.fault(labels, users.rank("dense").to_numpy()):
            raise TasaError(f"Task {name}: its past labels {fault}.")
        columns, x = inputs.of(db, users, times)
        y = kind.target(labels).astype(np.float64)
        settings = {**tree_settings(kind, labels, len(x)), "learning_rate": 0.05, "colsample_bytree": 0.3}
        link = "logit" if kind is YES_OR_NO else "log" if "objective" in settings else "identity"
        blank = Predictor(xgboost.Booster(), columns, inputs.task, link, _FLOOR * abs(y.mean()))
        prior = blank._prior(x)
        blank = replace(blank, shift=blank._matching(prior, y))
        weights, margins = _FADING**age, prior + blank.shift
        bins = xgboost.QuantileDMatrix(x[:: 1 + len(x) // _BINNED_ROWS], max_bin=MAX_BIN)
        data = xgboost.QuantileDMatrix(x, y, base_margin=margins, max_bin=MAX_BIN, ref=bins)
        trees = _MAX_TREES // 10
        if is_checked.any() and not is_checked.all():
            data.set_weight(weights * ~is_checked)
            check = xgboost.DMatrix(
                x[is_checked], y[is_checked], weight=weights[is_checked], base_margin=margins[is_checked]
            )
            trees = 1 + stopped_early(settings, data, check, _MAX_TREES).best_iteration
        data.set_weight(weights)
        fitted = replace(blank, booster=xgboost.train(settings, data, trees))
        return replace(fitted, shift=fitted.shift + fitted._matching(fitted._margins(x[age == 0]), y[age == 0]))

    def predict(self, x: Array) -> Array:
        return self._expected(self._margins(x))

    def reasons(self, x: Array) -> Array:
        """For each row, the places of the columns that move its prediction most, either way."""
        data = xgboost.DMatrix(x, base_margin=np.zeros(len(x)))
        weights = self.booster.predict(data, pred_contribs=True, approx_contribs=True)[:, :-1]
        if self.link == "log":
            weights[:, self._past] += self._prior(x) - np.log(self.floor / _FLOOR + self.floor)
        sizes, places = np.abs(weights), []
        for _ in range(_REASONS):
            places.append(sizes.argmax(axis=1))
            sizes[np.arange(len(x)), places[-1]] = -1
        return np.column_stack(places)

    @property
    def _past(self) -> int:
        return self.columns.index(f"this task's {'total value' if self.task.measure == 'value' else 'events'}")

    def _prior(self, x: Array) -> Array:
        """Trees cannot reach the few largest amounts. So they learn a factor on each user's own past rate."""
        if self.link != "log":
            return np.zeros(len(x))
        windows = 1 + np.nan_to_num(x[:, self.columns.index("days since the first event")]) * DAY / window_of(self.task)
        return np.log(np.maximum(np.nan_to_num(x[:, self._past]), 0) / windows + self.floor)

    def _margins(self, x: Array) -> Array:
        return self.booster.inplace_predict(x, predict_type="margin", base_margin=self._prior(x) + self.shift)

    def _expected(self, margins: Array) -> Array:
        return {"logit": expit, "log": np.exp, "identity": np.asarray}[self.link](margins.astype(np.float64))

    def _matching(self, margins: Array, labels: Array) -> float:
        """The shift that gives the predictions the mean of the labels, with one more row of their own mean."""
        mean = (labels.sum() + self._expected(margins).mean()) / (len(labels) + 1)
        if self.link == "identity":
            return float(mean - margins.mean())
        return float(brentq(lambda shift: self._expected(margins + shift).mean() - mean, -40, 40))


def _snapshots(db: Database, name: str, task: Task, oldest: int, until: int) -> Sequence[Labelled]:
    """Newest first. They stay in the later three quarters of the log, and overlap where that is short."""
    newest = until - window_of(task)
    step = min(window_of(task), (newest - oldest) * 3 // 4 // (_SNAPSHOTS - 1))
    if step <= 0:
        raise TasaError(f"Task {name}: the log is too short. It takes a window to learn from and another to test on.")
    rows = (derive_labels(db, name, task, newest - step * back) for back in range(_SNAPSHOTS))
    return [Labelled.from_rows(name, part, _ROWS // _SNAPSHOTS) for part in rows]


def calibration_error(labels: Array, predicted: Array, bins: int = 10) -> float:
    """The mean distance between predicted and observed, over bins of equal size."""
    parts = np.array_split(np.argsort(predicted, kind="stable"), bins)
    return float(sum(abs((labels[part] - predicted[part]).sum()) for part in parts) / len(labels))
