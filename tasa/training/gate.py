"""The gate, which decides whether a candidate becomes the champion, and the label-free probe that it scores by.

Each held-out trail is cut in the middle. A ridge regression, cross-validated over users, predicts from the first
half's vector which of the most common activities appear in the second half. The score is the mean AUC. Nothing
in it depends on a model's own vocabulary or loss, so any two models compare.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tasa.config import TrainingSettings
from tasa.core.trails import Array, Trails, offsets_of
from tasa.embedding.fitted import FittedModel
from tasa.embedding.metadata import Recipe
from tasa.store.db import Database
from tasa.trails.build import HELD_OUT_STRIDE, Selection, read_shard, sample_shard
from tasa.trails.vocabulary import Vocabulary

MIN_USERS = 50
_MAX_USERS = 10_000
_EVENTS = 1_000_000
_ACTIVITIES = 100
_MIN_PER_CLASS = 5
_FOLDS = 5


@dataclass(frozen=True)
class Probe:
    db: Database
    selection: Selection
    shard: range
    rows: Array
    cuts: Array
    later: Array  # users × activities

    @staticmethod
    def build(db: Database, recipe: Recipe) -> Probe | None:
        """None if there are too few held-out users, or too little variety among them, for a score to mean anything."""
        selection = Selection(recipe.since, recipe.until, stride=HELD_OUT_STRIDE)
        shard = sample_shard(db, selection, _EVENTS)
        period = {"since": recipe.since, "until": recipe.until}
        common = db.table("probe_activities", **period, stride=HELD_OUT_STRIDE, end_bucket=shard.stop, size=_ACTIVITIES)
        trails = read_shard(db, Vocabulary.of(common), selection, shard).trails
        rows, cuts = _middles(trails)
        second_half = trails.spans(trails.cut(rows, cuts), trails.offsets[rows + 1])
        later = np.zeros((len(rows), len(common) + 1), bool)
        later[second_half.owner, second_half.activity] = True
        counts = later[:, 1:].sum(axis=0)
        later = later[:, 1:][:, np.minimum(counts, len(rows) - counts) >= _MIN_PER_CLASS]
        return Probe(db, selection, shard, rows, cuts, later) if len(rows) >= MIN_USERS and later.size else None

    def vectors(self, fitted: FittedModel) -> Array:
        trails = read_shard(self.db, fitted.vocabulary, self.selection, self.shard).trails
        return np.nan_to_num(fitted.encode(trails.before(self.rows, self.cuts))).astype(np.float64)

    def score(self, fitted_on: Array, applied_to: Array | None = None) -> float:
        """With two sets of vectors, this is what a model fitted on the first gets when it is given the second."""
        applied_to = fitted_on if applied_to is None else applied_to
        predicted = np.empty(self.later.shape)
        for fold in range(_FOLDS):
            test = np.arange(len(self.rows)) % _FOLDS == fold
            ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(1, 5, 9)))
            # Centred targets keep a fold's own base rate out of its predictions.
            ridge.fit(fitted_on[~test], self.later[~test] - self.later[~test].mean(axis=0))
            predicted[test] = ridge.predict(applied_to[test]).reshape(test.sum(), -1)
        return float(np.mean([roc_auc_score(y, p) for y, p in zip(self.later.T, predicted.round(9).T, strict=True)]))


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


@dataclass(frozen=True)
class Rival:
    """The champion that a candidate starts from, is aligned with and must match; or else why there is none."""

    model: FittedModel | None = None
    reason: str = ""


def judge(candidate: FittedModel, rival: Rival, probe: Probe | None, settings: TrainingSettings) -> Verdict:
    if probe is None:
        too_few = f"Too few held-out users to compare (it takes {MIN_USERS} with varied later activity)."
        return Verdict(True, rival.reason or too_few)
    new = probe.vectors(candidate)
    metrics = {"probe_auc": probe.score(new)}
    if (champion := rival.model) is None:
        return Verdict(True, rival.reason, metrics)

    old = probe.vectors(champion)
    metrics["champion_probe_auc"] = before = probe.score(old)
    scores = f"Probe AUC {metrics['probe_auc']:.4f} against the champion's {before:.4f}"
    if before - metrics["probe_auc"] > settings.tolerance:
        return Verdict(False, f"{scores}: worse by more than the tolerance of {settings.tolerance}.", metrics)
    reason = f"{scores}, within the tolerance of {settings.tolerance}."
    if candidate.metadata.space != champion.metadata.space:
        return Verdict(True, f"{reason} Alignment is off, so it starts a new space.", metrics)

    metrics["stability_loss"] = loss = before - probe.score(old, new)
    reason += (
        f" A model fitted on the champion's vectors {'loses' if loss > 0 else 'gains'} {abs(loss):.4f} AUC on these"
    )
    if loss > settings.stability_tolerance:
        return Verdict(False, f"{reason}: more than the tolerance of {settings.stability_tolerance}.", metrics)
    return Verdict(True, f"{reason}.", metrics)
