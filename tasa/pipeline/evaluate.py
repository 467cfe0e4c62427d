"""The AUC lift that the champion's vectors bring to each task."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tasa.config import Settings
from tasa.core import clock
from tasa.core.errors import TasaError
from tasa.core.files import write_json
from tasa.core.progress import log, track
from tasa.core.wording import to_the_minute
from tasa.embedding.fitted import FittedModel
from tasa.embedding.vectors import vectors_at
from tasa.evaluation.lift import measure_lift
from tasa.evaluation.problems import Problem, Problems, gather_problems
from tasa.pipeline.cluster import open_cluster
from tasa.registry.records import record_evaluation
from tasa.registry.versions import load_model
from tasa.reporting.report import write_report
from tasa.store.db import Database
from tasa.store.embeddings import Embeddings
from tasa.store.events import Events
from tasa.store.home import Home
from tasa.store.retry import retry_on_conflict
from tasa.training.fitting import fit_model, training_data


@dataclass(frozen=True)
class EvaluationSummary:
    model_version: int
    model: str
    as_of: str
    baseline: str
    tasks: list[dict[str, Any]]
    notes: list[str]
    refused: list[str]
    report: str  # the path of the HTML page

    def raise_if_refused(self) -> None:
        if self.refused:
            raise TasaError("\n".join(self.refused))


@retry_on_conflict
def evaluate(settings: Settings) -> EvaluationSummary:
    """Tasks that cannot be scored are reported, not raised."""
    home = Home(settings.home)
    published = Embeddings(home).published
    events = Events(home)
    with home.scratch() as scratch, Database(scratch) as db:
        events.attach(db)
        found = gather_problems(db, settings.evaluation, published.as_of, events.end)
        champion = load_model(settings, published.model_version)
        blind = _blind_to_the_labels(settings, db, champion, found.first_test_time, scratch)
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
    write_report(settings, champion, asdict(summary), report)
    write_json(report.with_suffix(".json"), asdict(summary))
    write_json(home.reports / "evaluation.json", asdict(summary))
    record_evaluation(settings, summary, champion.metadata.run_id)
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
        return fit_model(recipe, training_data(db, recipe, scratch, cluster))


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
