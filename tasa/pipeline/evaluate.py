"""The AUC lift that the champion's vectors bring to each task."""

from __future__ import annotations

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from tasa.config import Settings
from tasa.core import clock
from tasa.core.clock import DAY
from tasa.core.files import write_json
from tasa.core.progress import log, track
from tasa.core.wording import to_the_minute
from tasa.embedding.fitted import FittedModel
from tasa.embedding.vectors import vectors_at
from tasa.evaluation.lift import measure_lift
from tasa.evaluation.problems import Problem, Problems, gather_problems
from tasa.pipeline.cluster import open_cluster
from tasa.registry.records import record_evaluation
from tasa.reporting.report import write_report
from tasa.reporting.summaries import EvaluationSummary
from tasa.serving.published import PublishedRun
from tasa.serving.segments import find_segments
from tasa.store.db import Database
from tasa.store.events import Events, querying_events
from tasa.store.home import Home
from tasa.training.fitting import fit_model, training_data

_SEGMENTS = 6


def evaluate(home: Home) -> EvaluationSummary:
    """Tasks that cannot be scored are reported, not raised."""
    run = PublishedRun(home)
    published, champion = run.published, run.fitted
    with querying_events(home) as (db, scratch):
        found = gather_problems(db, home.settings.evaluation, published.as_of, Events(home).end)
        blind = _blind_to_the_labels(home.settings, db, champion, found.first_test_time, scratch)
        coverage = _coverage(db, champion, published.as_of)
        tasks = [
            _score(db, champion if problem.task.times is None else blind, problem)
            for problem in track(found.problems, "Evaluating", len(found.problems))
        ]
    summary = EvaluationSummary(
        published.model_version,
        published.model_name,
        clock.iso(published.as_of),
        found.baseline,
        tasks,
        _notes(found, refitted=blind is not champion),
        found.refused,
        str(report := home.evaluations / f"{published.model_version}.html"),
    )
    write_report(asdict(summary), champion, find_segments(run, _SEGMENTS), coverage, report)
    write_json(report.with_suffix(".json"), asdict(summary))
    write_json(home.reports / "evaluation.json", asdict(summary))
    record_evaluation(home, asdict(summary))
    return summary


def _blind_to_the_labels(
    settings: Settings, db: Database, champion: FittedModel, first_test_time: int | None, scratch: Path
) -> FittedModel:
    """The champion, or its settings fitted once more from scratch if it saw the period that it is to be scored on."""
    if first_test_time is None or champion.metadata.recipe.until <= first_test_time:
        return champion
    log.info("Fitting the champion's settings again on the events before %s", clock.iso(first_test_time))
    recipe = replace(champion.metadata.recipe, until=first_test_time)
    with open_cluster(settings, scratch) as cluster:
        return fit_model(recipe, training_data(db, recipe, scratch, cluster.map), run=cluster.fit)


def _score(db: Database, fitted: FittedModel, problem: Problem) -> dict[str, Any]:
    task, tested = problem.task, problem.split.tested
    vectors = vectors_at(db, fitted, task.users, problem.times).values
    return {
        "task": task.name,
        "rows": len(tested),
        "positives": int(task.labels[tested].sum()),
        "coverage": float(1 - np.isnan(vectors[:, 0]).mean()),
        "dated": task.times is not None,
        "split": problem.split.description,
        **asdict(measure_lift(problem.baseline, vectors, task.labels, problem.split)),
    }


def _coverage(db: Database, champion: FittedModel, until: int) -> dict[str, Any]:
    """The share of the events that the vocabulary knows, in all and in the last week, and what is trending."""
    champion.vocabulary.attach(db)
    shares = []
    for since in (clock.EARLIEST, until - 7 * DAY):
        db.view_query("unseen_events", last_batch=2**62, last_as_of=since, until=until)
        period = db.row("unknown_activities", min_users=champion.metadata.recipe.min_users)
        shares.append(1 - period["unknown_events"] / period["new_events"] if period["new_events"] else None)
    return {"activities": len(champion.vocabulary.activities), "known": shares, "trending": period["trending"]}


def _notes(found: Problems, *, refitted: bool) -> list[str]:
    notes = [f"The model without embeddings uses {found.baseline}."]
    if refitted:
        notes.append(
            "The champion was trained on the period of the test labels, so its settings were fitted again, "
            f"from scratch, on the events before {to_the_minute(clock.iso(found.first_test_time or 0))}."
        )
    if undated := [problem.task.name for problem in found.problems if problem.task.times is None]:
        notes.append(
            f"Undated labels ({', '.join(undated)}) are taken as facts about the user: "
            "their timing could not be checked."
        )
    return notes
