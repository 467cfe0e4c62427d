"""The gate, which decides whether a candidate becomes the champion, and the label-free probe that it scores by.

Each held-out trail is cut in the middle. A ridge regression, cross-validated over users, predicts from the first
half's vector which of the most common activities and categories appear in the second half. The score is the mean
AUC. Nothing in it depends on a model's own vocabulary or loss, so any two models compare.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
import pyarrow as pa

from tasa.config import TrainingSettings
from tasa.core.trails import Array, Trails, offsets_of
from tasa.embedding.fitted import FittedModel
from tasa.embedding.metadata import Recipe
from tasa.models.plus.tokens import bag
from tasa.store.db import Database
from tasa.trails.build import HELD_OUT_STRIDE, Sample, Selection
from tasa.trails.vocabulary import Vocabulary

MIN_USERS = 50
FAR_WORSE = 0.05  # in probe AUC
_CLEAR_GAIN = 0.01
_MAX_USERS = 10_000
_EVENTS = 1_000_000
_TARGETS = {"activity": 100, "category": 20}
_MIN_PER_CLASS = 5
_FOLDS = 5
_LASTING_SPREAD = 0.6  # all events have 0.8
_PENALTIES = np.logspace(1, 5, 9)


@dataclass(frozen=True)
class Probe:
    db: Database
    sample: Sample
    rows: Array
    cuts: Array
    later: Array  # users × targets
    is_lasting: Array  # for each target. A model that is never refitted can only be about those that last.

    @staticmethod
    def build(db: Database, recipe: Recipe) -> Probe | None:
        """On the held-out users or, in a small log, on all. None if even those are too few or too much alike."""
        for stride in (HELD_OUT_STRIDE, 1):
            sample = Sample.draw(db, Selection(recipe.since, recipe.until, stride=stride), _EVENTS)
            limits = {"since": recipe.since, "until": recipe.until, "end_bucket": sample.end_bucket}
            activities, categories = (
                db.table("probe_targets", {"column": column}, **limits, stride=stride, size=size)
                for column, size in _TARGETS.items()
            )
            categories = categories.append_column("slot", pa.array([1] * len(categories), pa.int32()))
            trails = sample.read(db, replace(Vocabulary.of(activities), categories=categories, attributes=["category"]))
            rows, cuts = _middles(trails)
            second_half = trails.spans(trails.cut(rows, cuts), trails.offsets[rows + 1])
            later = np.hstack(
                [
                    bag(second_half, second_half.activity[:, None], len(activities) + 1).toarray()[:, 1:] > 0,
                    bag(second_half, second_half.category, len(categories) + 1).toarray()[:, 1:] > 0,
                ]
            )
            is_lasting = np.append(
                _lasting(trails.activity, trails.time, len(activities)),
                _lasting(trails.category[:, 0], trails.time, len(categories)),
            )
            counts = later.sum(axis=0)
            usable = np.minimum(counts, len(rows) - counts) >= _MIN_PER_CLASS
            if len(rows) >= MIN_USERS and usable.any():
                return Probe(db, sample, rows, cuts, later[:, usable], is_lasting[usable])
        return None

    @property
    def is_rough(self) -> bool:
        """Whether the models were trained on its users, who are also few."""
        return self.sample.selection.stride == 1

    def vectors(self, fitted: FittedModel) -> Array:
        trails = self.sample.read(self.db, fitted.vocabulary)
        return np.nan_to_num(fitted.encode(trails.before(self.rows, self.cuts))).astype(np.float64)

    def aucs(self, fitted_on: Array, applied_to: Array | None = None) -> Array:
        """The AUC of each target. With two sets of vectors, a model is fitted on the first and given the second."""
        applied_to = fitted_on if applied_to is None else applied_to
        predicted = np.empty(self.later.shape)
        for fold in range(_FOLDS):
            test = np.arange(len(self.rows)) % _FOLDS == fold
            x, y = fitted_on[~test], self.later[~test]
            mean, deviation = x.mean(axis=0), np.maximum(x.std(axis=0), 0.05 * x.std(axis=0).mean() + 1e-9)
            # Centred targets keep a fold's own base rate out of its predictions.
            weights = _ridge((x - mean) / deviation, y - y.mean(axis=0))
            predicted[test] = (applied_to[test] - mean) / deviation @ weights
        positives = self.later.sum(axis=0)
        wins = (pl.DataFrame(predicted.round(9)).select(pl.all().rank()).to_numpy() * self.later).sum(
            axis=0
        ) - positives * (positives + 1) / 2
        return wins / (positives * (len(self.rows) - positives))


def _ridge(x: Array, y: Array) -> Array:
    """The weights at the penalty that generalised cross-validation prefers. `x` and `y` are centred."""
    variances, axes = np.linalg.eigh(x.T @ x)
    moments, inverse = axes.T @ (x.T @ y), 1 / (variances + _PENALTIES[:, None])
    errors = np.square(y).sum() - (2 * inverse - variances * inverse**2) @ np.square(moments).sum(axis=1)
    best = np.argmin(errors / np.square(len(x) - 1 - inverse @ variances))
    return axes @ (moments * inverse[best][:, None])


def _lasting(ids: Array, times: Array, count: int) -> Array:
    """Whether each id is spread over the log's time about as widely as all events are. A news item is not."""
    ranks = pl.DataFrame({"id": ids, "rank": pl.Series(times).rank() / max(1, len(times))})
    spread = ranks.group_by("id").agg(pl.col("rank").quantile(0.9) - pl.col("rank").quantile(0.1))
    return np.isin(1 + np.arange(count), spread.filter(pl.col("rank") > _LASTING_SPREAD)["id"])


def _middles(trails: Trails) -> tuple[Array, Array]:
    """The trails that have two or more distinct times, and the middle one of each."""
    is_new_time = (np.diff(trails.time, prepend=0) != 0) | (np.diff(trails.owner, prepend=-1) != 0)
    offsets = offsets_of(is_new_time)[trails.offsets]
    rows = np.flatnonzero(np.diff(offsets) > 1)[:_MAX_USERS]
    return rows, trails.time[is_new_time][(offsets[rows] + offsets[rows + 1]) // 2]


@dataclass(frozen=True)
class Verdict:
    promote: bool
    reason: str
    metrics: dict[str, float] = field(default_factory=dict)

    @property
    def new_space_gain(self) -> float | None:
        """The probe AUC that the candidate would add in a space of its own, where that is clearly worth having."""
        if "unaligned_probe_auc" not in self.metrics:
            return None
        gain = self.metrics["unaligned_probe_auc"] - self.metrics["probe_auc" if self.promote else "champion_probe_auc"]
        return gain if gain > _CLEAR_GAIN else None


@dataclass(frozen=True)
class Rival:
    """The champion that a candidate is compared with, if there is one."""

    model: FittedModel | None = None
    new_space: str = ""  # why the candidate starts a space of its own, if it does


def judge(candidate: FittedModel, rival: Rival, probe: Probe | None, settings: TrainingSettings) -> Verdict:
    if probe is None:
        too_few = f"Too few users to compare (it takes {MIN_USERS} with varied later activity)."
        return Verdict(True, " ".join(filter(None, [rival.new_space, too_few * bool(rival.model)])))
    new = probe.vectors(candidate)
    metrics = {"probe_auc": (after := float(probe.aucs(new).mean()))}
    if rival.model is None:
        return Verdict(True, rival.new_space, metrics)

    old = probe.vectors(rival.model)
    metrics["champion_probe_auc"] = before = float((aucs := probe.aucs(old)).mean())
    reason = f"Probe AUC {after:.4f} against the champion's {before:.4f}"
    if rival.new_space:
        is_far_worse = before - after > max(FAR_WORSE, settings.tolerance)
        ending = ": far worse, so it waits for `tasa promote`." if is_far_worse else "."
        return Verdict(not is_far_worse, f"{rival.new_space} {reason}{ending}", metrics)

    metrics["unaligned_probe_auc"] = float(probe.aucs(probe.vectors(replace(candidate, alignment=None))).mean())
    losses = (aucs - probe.aucs(old, new))[probe.is_lasting]
    metrics["stability_loss"] = loss = float(losses.mean()) if len(losses) else 0.0
    tolerance, stability = (
        max(allowed, FAR_WORSE * probe.is_rough) for allowed in (settings.tolerance, settings.stability_tolerance)
    )
    if before - after > tolerance:
        return Verdict(False, f"{reason}: worse by more than the tolerance of {tolerance}.", metrics)
    reason += f", within the tolerance of {tolerance}. A model fitted on the champion's vectors "
    reason += f"{'loses' if loss > 0 else 'gains'} {abs(loss):.4f} AUC on these"
    if loss > stability:
        return Verdict(False, f"{reason}: more than the tolerance of {stability}.", metrics)
    return Verdict(True, f"{reason}.", metrics)
