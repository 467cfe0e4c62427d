"""One task's figures: the vectors against the automatic features, and beside what the team has."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import numpy as np

from tasa.embedding.fitted import FittedModel
from tasa.embedding.vectors import vectors_at
from tasa.evaluation.automatic import AutomaticFeatures
from tasa.evaluation.kinds import NUMBER, YES_OR_NO
from tasa.evaluation.lift import Contest
from tasa.evaluation.problems import Problem
from tasa.evaluation.verdicts import adds, can_replace
from tasa.store.db import Database


def score_problem(
    db: Database, problem: Problem, fitted: FittedModel, features: AutomaticFeatures, *, has_team_features: bool
) -> dict[str, Any]:
    """The lift is over the team's features, or with none over the automatic ones."""
    task, vectors = problem.task, vectors_at(db, fitted, problem.task.users, problem.times).values
    automatic = features.of(db, task.users, problem.times, problem.definition)[1]
    tables = {"features": [automatic], "vectors": [vectors], "both": [automatic, vectors]}
    sides = ("without", "with") if has_team_features else ("features", "both")
    if has_team_features:
        tables |= {"without": [problem.baseline], "with": [problem.baseline, vectors]}
    contest = Contest(task.labels, problem.split, tables)
    lift, replacing = contest.gain(*sides), contest.gain("features", "vectors")
    beside, is_auc = contest.gain("features", "both") if has_team_features else lift, task.kind is not NUMBER
    return {
        "task": task.name,
        "kind": task.kind.name,
        "metric": task.kind.metric_name,
        "rows": len(contest.tested),
        "positives": int(task.labels[contest.tested].sum()) if task.kind is YES_OR_NO else None,
        "coverage": float(1 - np.isnan(vectors[:, 0]).mean()),
        "features_coverage": float(1 - np.isnan(problem.baseline).all(axis=1).mean()) if has_team_features else None,
        "dated": task.times is not None,
        "split": problem.split.description,
        "without": lift.before,
        "with": lift.after,
        "auc_without": lift.before if is_auc else None,
        "auc_with": lift.after if is_auc else None,
        "lift": lift.gain,
        "lift_percent": 100 * lift.gain / max(lift.before, 1e-9) if is_auc else None,
        "low": lift.low,
        "high": lift.high,
        "answer": adds(lift.low, lift.high),
        "replace": {**asdict(replacing), "answer": can_replace(replacing.low, replacing.high)},
        "add_to_automatic": {**asdict(beside), "answer": adds(beside.low, beside.high)},
        "curve": contest.curve(["features", "vectors"]),
        "roc_without": contest.roc(sides[0]),
        "roc_with": contest.roc(sides[1]),
    }
