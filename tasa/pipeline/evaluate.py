"""Evaluating the champion on each task, and each version on the label windows that followed its training."""

from __future__ import annotations

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from tasa.config import Settings
from tasa.core import clock
from tasa.core.clock import DAY
from tasa.core.errors import TasaError
from tasa.core.files import read_json, write_json
from tasa.core.progress import log, track
from tasa.core.wording import to_the_minute
from tasa.embedding.fitted import FittedModel
from tasa.evaluation import automatic
from tasa.evaluation.automatic import AutomaticFeatures
from tasa.evaluation.problems import Problems, gather_problems, problem_of
from tasa.evaluation.scoring import score_problem
from tasa.evaluation.tasks import Labelled, derive_labels
from tasa.evaluation.verdicts import FULL_COVERAGE, headline
from tasa.pipeline.cluster import open_cluster
from tasa.pipeline.status import unscored_windows
from tasa.registry.records import record_evaluation
from tasa.registry.versions import load_model
from tasa.reporting.report import write_report
from tasa.reporting.summaries import EvaluationSummary
from tasa.serving.published import PublishedRun
from tasa.serving.segments import find_segments
from tasa.store.db import Database
from tasa.store.events import Events, querying_events
from tasa.store.home import Home
from tasa.training.fitting import fit_model, training_data

_SEGMENTS = 6
_LARGE_FIELDS = ("curve", "roc_without", "roc_with")


def evaluate(home: Home) -> EvaluationSummary:
    """Tasks that cannot be scored are reported, not raised. A failure is noted for the Embeddings page."""
    run = PublishedRun(home)
    try:
        summary = _evaluate(home, run)
    except Exception as error:
        write_json(home.evaluation_failure, str(error) if isinstance(error, TasaError) else "See its log.")
        raise
    home.evaluation_failure.unlink(missing_ok=True)
    return summary


def _evaluate(home: Home, run: PublishedRun) -> EvaluationSummary:
    published, champion = run.published, run.fitted
    with querying_events(home) as (db, scratch):
        found = gather_problems(db, home.settings.evaluation, published.as_of, Events(home).end)
        tasks = _score(home.settings, db, found, champion, published.as_of, scratch)
        coverage = _coverage(db, champion, published.as_of)
        served, skipped = _score_served(home, db, found)
    unscored, base = len(found.refused), found.features.name if found.features else "the automatic features"
    headlines = {
        "replace": headline(
            "Can the vectors replace hand-made features?", [t["replace"]["answer"] for t in tasks], unscored
        ),
        "add": headline(f"Do they add to {base}?", [task["answer"] for task in tasks], unscored),
    }
    if found.features:
        answers = [task["add_to_automatic"]["answer"] for task in tasks]
        headlines["add_to_automatic"] = headline("Do they add to the automatic features?", answers, unscored)
    report = home.evaluations / f"{published.model_version}-{clock.to_datetime(clock.now()):%Y%m%dT%H%M%S%f}.html"
    summary = EvaluationSummary(
        published.model_version,
        published.model_name,
        clock.iso(published.as_of),
        found.features.name if found.features else automatic.DESCRIPTION,
        tasks,
        _notes(found, tasks) + skipped,
        found.refused,
        str(report),
        {name: asdict(one) for name, one in headlines.items()},
        [record for record in served if "lift" in record],
    )
    write_report(asdict(summary), champion, find_segments(run, _SEGMENTS), coverage, report)
    write_json(report.with_suffix(".json"), asdict(summary))
    write_json(home.last_evaluation, asdict(summary))
    record_evaluation(home, asdict(summary))
    with home.lock("served"):
        write_json(home.served_scores, read_json(home.served_scores, []) + served)
    return summary


def blind_to(time: int, settings: Settings, db: Database, champion: FittedModel, scratch: Path) -> FittedModel:
    """The champion, or its settings fitted once more from scratch if it saw anything from `time` onwards."""
    if champion.metadata.recipe.until <= time:
        return champion
    log.info("Fitting the champion's settings again on the events before %s", clock.iso(time))
    recipe = replace(champion.metadata.recipe, until=time)
    with open_cluster(settings, scratch) as cluster:
        return fit_model(recipe, training_data(db, recipe, scratch, cluster.map), run=cluster.fit)


def _score(
    settings: Settings, db: Database, found: Problems, champion: FittedModel, as_of: int, scratch: Path
) -> list[dict[str, Any]]:
    """One refit serves all the tasks whose test period the champion saw."""
    trained_until, tasks, prepared = champion.metadata.recipe.until, [], {}
    for problem in track(found.problems, "Evaluating", len(found.problems)):
        first_test = problem.split.first_test_time
        is_refit = first_test is not None and first_test < trained_until
        if is_refit not in prepared:
            until = (found.first_test_time or 0) if is_refit else min(trained_until, as_of)
            fitted = blind_to(until, settings, db, champion, scratch) if is_refit else champion
            prepared[is_refit] = fitted, AutomaticFeatures.fit(db, fitted.vocabulary, until)
        figures = score_problem(db, problem, *prepared[is_refit], has_team_features=found.features is not None)
        tasks.append({**figures, "scored": "refit" if is_refit else "version"})
    return tasks


def _score_served(home: Home, db: Database, found: Problems) -> tuple[list[dict[str, Any]], list[str]]:
    """Each champion itself, on the window of each task that began when its training ended. Each is scored once."""
    records, skipped = [], []
    for version, cutoff, name, task in unscored_windows(home):
        record = {"model_version": version, "task": name, "cutoff": clock.iso(cutoff), "definition": task.model_dump()}
        try:
            fitted = load_model(home, version)
            labelled = Labelled.from_rows(name, derive_labels(db, name, task, cutoff))
            problem = problem_of(db, labelled, cutoff, found.features, task)
            features = AutomaticFeatures.fit(db, fitted.vocabulary, cutoff)
            figures = score_problem(db, problem, fitted, features, has_team_features=found.features is not None)
            record |= {key: value for key, value in figures.items() if key not in _LARGE_FIELDS}
        except TasaError as error:
            skipped.append(f"Version {version} could not be scored as it was served. {error}")
        records.append(record)
    return records, skipped


def _coverage(db: Database, champion: FittedModel, until: int) -> dict[str, Any]:
    """The share of the events that the vocabulary knows, in all and in the last week, and what is trending."""
    champion.vocabulary.attach(db)
    shares = []
    for since in (clock.EARLIEST, until - 7 * DAY):
        db.view_query("unseen_events", last_batch=2**62, last_as_of=since, until=until)
        period = db.row("unknown_activities", min_users=champion.metadata.recipe.min_users)
        shares.append(1 - period["unknown_events"] / period["new_events"] if period["new_events"] else None)
    return {"activities": len(champion.vocabulary.activities), "known": shares, "trending": period["trending"]}


def _notes(found: Problems, tasks: list[dict[str, Any]]) -> list[str]:
    notes = [f"The lift is over {found.features.name if found.features else automatic.DESCRIPTION}."]
    if found.features and not found.features.is_dated:
        notes[0] += " They have no times, so it could not be checked that they precede the labels."
    if refitted := [task["task"] for task in tasks if task["scored"] == "refit"]:
        notes.append(
            f"The figures of {', '.join(refitted)} are not the champion's own. It was trained on their test period, so "
            "its settings were fitted again, from scratch, on the events before "
            f"{to_the_minute(clock.iso(found.first_test_time or 0))}."
        )
    if undated := [task["task"] for task in tasks if not task["dated"]]:
        notes.append(
            f"Undated labels ({', '.join(undated)}) are taken as facts about the user: "
            "their timing could not be checked."
        )
    for key, what in (("coverage", "a vector"), ("features_coverage", "any of the team's features")):
        known = [task for task in tasks if task[key] is not None]
        if thin := [f"{task[key]:.0%} in {task['task']}" for task in known if task[key] < FULL_COVERAGE]:
            notes.append(f"Only some rows have {what}: {', '.join(thin)}.")
    return notes
