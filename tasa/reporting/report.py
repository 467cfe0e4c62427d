"""The evaluation report: one HTML page that holds all it shows."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.manifold import TSNE

from tasa.core import clock
from tasa.core.files import replacing
from tasa.core.progress import progress
from tasa.embedding.fitted import FittedModel
from tasa.evaluation.verdicts import FULL_COVERAGE, MARGIN
from tasa.reporting import charts
from tasa.reporting.pages import render
from tasa.serving.segments import Segments

_MAPPED_USERS = 1_200
_COMMON_ACTIVITIES = 500
_LISTED = 8


def write_report(
    evaluation: Mapping[str, Any], champion: FittedModel, segments: Segments, coverage: Mapping[str, Any], path: Path
) -> None:
    tasks, history = evaluation["tasks"], champion.metadata.history
    losses = {
        name: dict(enumerate(history[key], 1))
        for name, key in (("training", "train_loss"), ("held-out", "held_out_loss"))
    }
    with progress("Writing the report"):
        page = render(
            "report.html",
            **evaluation,
            margin=MARGIN,
            full_coverage=FULL_COVERAGE,
            curve_charts={task["task"]: charts.label_curve(task) for task in tasks if len(task["curve"]) > 1},
            roc_charts={task["task"]: charts.roc(task) for task in tasks if task["roc_with"]},
            training_chart=charts.lines(losses, "Epoch", "Loss") if history["train_loss"] else None,
            recipe=champion.metadata.recipe,
            trained_until=clock.iso(champion.metadata.recipe.until),
            space=champion.metadata.space,
            **_user_map(segments),
            **_influence(champion),
            **coverage,
            dimensions=champion.dimensions(),
        )
    with replacing(path) as draft:
        draft.write_text(page, "utf-8")


def _user_map(segments: Segments) -> dict[str, Any]:
    rows = np.random.default_rng(0).permutation(len(segments.sample))[:_MAPPED_USERS]
    points = segments.sample[rows]
    chart = None
    if len(np.unique(points, axis=0)) >= 10:
        flat = TSNE(perplexity=min(30, len(rows) / 4), max_iter=400, random_state=0).fit_transform(points)
        chart = charts.scatter(flat, segments.sample_segments[rows])
    return {"map_chart": chart, "segments": segments.summary.to_dicts(), "colours": charts.COLOURS}


def _influence(champion: FittedModel) -> dict[str, Any]:
    """Among the common activities, whose θ and μ rest on enough events to mean something."""
    table = champion.activity_table()
    if table.theta is None or table.mu is None:
        return {"fastest": [], "slowest": []}
    names = champion.vocabulary.activity_names[:_COMMON_ACTIVITIES].to_pylist()
    ranked = sorted(zip(names, table.theta.tolist(), table.mu.tolist(), strict=False), key=lambda row: row[2])
    count = min(_LISTED, len(ranked) // 2)
    return {"fastest": ranked[::-1][:count], "slowest": ranked[:count]}
