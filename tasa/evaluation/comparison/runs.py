"""The comparison in MLflow: a run for each model, to set side by side, and one for the whole."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from tasa.evaluation.comparison.results import Comparison
from tasa.evaluation.comparison.supervised import linear_name
from tasa.registry.tracking import Tracker, metric_name

_STEP = "compare"


def record(tracker: Tracker, comparison: Comparison, files: Sequence[Path]) -> None:
    shared = {"trained_until": comparison.trained_until, "activities": comparison.activities}
    whole = {metric_name("mean_auc", system): mean.auc for system, mean in comparison.mean_auc.items()}
    for task in comparison.auc:
        whole |= {metric_name(task.task, "auc", system): result.auc for system, result in task.systems.items()}
    for row in comparison.scarce:
        whole |= {metric_name(row.task, f"{row.labels}_labels", system): auc for system, auc in row.auc.items()}
    names = ", ".join(model.name for model in comparison.models)
    whole_run = tracker.record(_STEP, "compare", {**shared, "models": names}, whole, files)

    for model in comparison.models:
        system = linear_name(model.name)
        metrics = {"fit_seconds": model.fit_seconds, "fit_cpu_seconds": model.fit_cpu_seconds, **model.history}
        for mode, scores in model.reconstruction.items():
            metrics |= {f"reconstruction_{metric}_{mode}": value for metric, value in scores.items()}
        metrics |= {metric_name(task.task, "auc"): task.systems[system].auc for task in comparison.auc}
        if comparison.auc:
            metrics["mean_auc"] = comparison.mean_auc[system].auc
        params = {"model": model.name, **asdict(model.recipe.options), **shared, "comparison": whole_run}
        tracker.record(_STEP, f"compare {model.name}", params, metrics)
