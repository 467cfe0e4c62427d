"""What training, embedding and evaluation write to MLflow."""

from __future__ import annotations

import shutil
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tasa.core import clock
from tasa.core.errors import TrackingFailed
from tasa.core.files import write_json
from tasa.embedding.metadata import ModelMetadata, Recipe
from tasa.registry.tracking import Tracker, best_effort, metric_name
from tasa.store.embeddings import Embeddings, Publication
from tasa.store.events import Events
from tasa.store.home import Home

if TYPE_CHECKING:
    from tasa.training.resume import ResumeState

_METRICS = ("without", "with", "auc_without", "auc_with", "lift", "lift_percent", "low", "high", "features_coverage")


def begin_training(tracker: Tracker, resume: ResumeState, recipe: Recipe, events: Events, champion: int | None) -> None:
    """Open a run for a new attempt, and close the one that was interrupted."""
    if abandoned := resume.abandoned_run or resume.run_id:
        with best_effort("The end of an interrupted run"):
            tracker.finish(abandoned, "KILLED")
    params = {
        "model": recipe.name,
        **asdict(recipe.options),
        "vocabulary_size": recipe.vocabulary_size,
        "min_users": recipe.min_users,
        "min_events": recipe.min_events,
        "window_days": recipe.window_days,
        "as_of": clock.iso(recipe.until),
        "events_version": events.version,
    }
    resume.begin(tracker.start("train", f"train {recipe.name}", params), champion)


def record_verdict(tracker: Tracker, metadata: ModelMetadata, version: int, outcome: str, reason: str) -> None:
    recipe = metadata.recipe
    description = (
        f"{recipe.name}, {recipe.options.dimensions} dimensions, "
        f"trained on the events before {clock.iso(recipe.until)}. {outcome.capitalize()}: {reason}"
    )
    tags = {"gate": outcome, "gate_reason": reason, "model": recipe.name, "space": metadata.space}
    tracker.describe(version, description, tags)
    tracker.finish(metadata.run_id, name=f"v{version} {recipe.name}", note=description)


def record_publication(home: Home, publication: Publication) -> None:
    """Log the run, and point the alias at whatever is published. Every run does, so a missed one heals."""
    statistics = publication.statistics
    with best_effort("The run"), home.scratch() as scratch:
        tracker = Tracker(home)
        with home.lock("alias"):
            tracker.set_champion(Embeddings(home).published.model_version)
        trending = scratch / "trending_unknown_activities.txt"
        trending.write_text("".join(f"{row['users']}\t{row['activity']}\n" for row in statistics["trending"]), "utf-8")
        tracker.record(
            "embed",
            f"embed {clock.iso(publication.as_of)[:10]}",
            {
                "model_version": publication.model_version,
                "events_version": publication.events_version,
                "as_of": clock.iso(publication.as_of),
                "full": statistics["full"],
            },
            {
                "users_embedded": statistics["users"],
                "new_events": statistics["new_events"],
                "unknown_activity_rate": statistics["unknown_rate"],
                "vector_shift": statistics.get("shift"),
            },
            [trending] if statistics["trending"] else [],
        )


def record_change(home: Home, step: str, old: int | None, new: int, reason: str) -> None:
    """A promotion by hand or a rollback: a run of its own, and a tag on both versions."""
    with best_effort(f"The {step}"):
        tracker, now = Tracker(home), clock.iso(clock.now())
        run_id = tracker.start(step, f"{step} to v{new}", {"from_version": old, "to_version": new})
        tracker.finish(run_id, note=reason)
        for version, note in ((old, f"replaced by version {new}"), (new, "made the champion")):
            if version and not tracker.was_deleted(version):
                tracker.tag(version, {step: f"{note} at {now}"})


def deleted_versions(home: Home, versions: list[int]) -> list[int]:
    """Those that were deleted in MLflow; none while it does not answer."""
    with suppress(TrackingFailed):
        return list(filter(Tracker(home).was_deleted, versions))
    return []


def record_evaluation(home: Home, summary: Mapping[str, Any]) -> None:
    """The run has every figure. A version gets only those that were measured on its own vectors."""
    tasks, version = summary["tasks"], summary["model_version"]
    own = [{**task, "model_version": version} for task in tasks if task["scored"] == "version"]
    with best_effort("The evaluation"), home.scratch() as scratch:
        params = {name: summary[name] for name in ("model_version", "as_of", "baseline")}
        params |= {"refitted_tasks": len(tasks) - len(own), **{k: v["answer"] for k, v in summary["headlines"].items()}}
        metrics = _task_metrics(tasks)
        if lifts := [task["lift"] for task in tasks if task["auc_with"] is not None]:
            metrics["mean_lift"] = np.mean(lifts)
        report = Path(summary["report"])
        files = [
            shutil.copy(report, scratch / "report.html"),
            shutil.copy(report.with_suffix(".json"), scratch / "evaluation.json"),
        ]
        tracker = Tracker(home)
        run_id = tracker.start("evaluate", f"evaluate {'a refit of ' * (len(own) < len(tasks))}v{version}", params)
        tracker.log(run_id, metrics, list(map(Path, files)))
        tracker.finish(run_id, note=" ".join(summary["notes"]))
        for prefix, records in (("evaluated", own), ("served", summary["served"])):
            for number in {
                record["model_version"] for record in records if not tracker.was_deleted(record["model_version"])
            }:
                figures = _task_metrics([record for record in records if record["model_version"] == number])
                tracker.log(tracker.run_of(number), {f"{prefix}/{key}": value for key, value in figures.items()})


def _task_metrics(tasks: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Tasks whose names MLflow would spell alike are told apart by a checksum."""
    uses = Counter(metric_name(task["task"]) for task in tasks)
    metrics: dict[str, float] = {}
    for task in tasks:
        name = metric_name(task["task"])
        name += f"_{zlib.crc32(task['task'].encode()):08x}" * (uses[name] > 1)
        metrics |= {f"{name}/{key}": task[key] for key in _METRICS}
        for question in ("replace", "add_to_automatic"):
            metrics |= {f"{name}/{question}_{key}": value for key, value in task[question].items() if key != "answer"}
        for point in task.get("curve", [])[:-1]:
            metrics |= {f"{name}/{side}_with_{point['labels']}_labels": point[side] for side in ("features", "vectors")}
    return metrics


def record_prediction(home: Home, summary: Mapping[str, Any], booster: Any, details: Mapping[str, Any]) -> None:
    """The trees as an MLflow model, with the `details` that turn their margin into a prediction."""
    import mlflow.xgboost

    with best_effort("The prediction"), home.scratch() as scratch:
        mlflow.xgboost.save_model(booster, str(scratch / "model"), model_format="json", pip_requirements=["xgboost"])
        write_json(scratch / "model" / "predictor.json", details)
        figures = {f"back_test/{k}": v for k, v in summary["back_test"].items() if isinstance(v, int | float)}
        params = {name: value for name, value in summary.items() if name != "back_test"}
        Tracker(home).record("predict", f"predict {summary['task']}", params, figures, [scratch / "model"])
