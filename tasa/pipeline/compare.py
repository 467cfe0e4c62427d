"""The papers' tables on the stored events. Nothing is registered or published."""

from __future__ import annotations

from dataclasses import asdict, replace
from pathlib import Path

from tasa.config import Settings, changed
from tasa.core import clock
from tasa.core.errors import TasaError, raise_if_any
from tasa.core.files import replacing, write_json
from tasa.core.progress import log
from tasa.embedding.metadata import Recipe
from tasa.evaluation.comparison import runs, scarce
from tasa.evaluation.comparison.folds import Fold, folds_of
from tasa.evaluation.comparison.inputs import Inputs, Moments, fit_compared, set_test_trails_aside
from tasa.evaluation.comparison.results import Comparison
from tasa.evaluation.comparison.supervised import Lineup, score_task
from tasa.evaluation.kinds import YES_OR_NO
from tasa.evaluation.problems import Problems, gather_problems
from tasa.evaluation.reconstruction import reconstructs
from tasa.models import model_class
from tasa.pipeline.cut_off import cut_off, expire
from tasa.registry.tracking import Tracker, best_effort
from tasa.reporting.charts import draw_comparison
from tasa.reporting.comparison_tables import comparison_page
from tasa.store.db import Database
from tasa.store.embeddings import Embeddings
from tasa.store.events import Events, querying_events
from tasa.store.home import Home
from tasa.store.sources import sources_in_use
from tasa.training.fitting import fit_model, training_data

_PAPERS_MODEL = "tasa"


def compare(home: Home) -> Comparison:
    """Without tasks, only reconstruction is measured. Tasks and models that fail are reported, not raised."""
    expire(home)
    settings, events = home.settings, Events(home)
    as_of = cut_off(None, events, Embeddings(home).publication)
    with querying_events(home) as (db, scratch):
        found, folds, other_kinds = Problems(), {}, list[str]()
        if settings.evaluation.has_tasks:
            found = gather_problems(db, settings.evaluation, as_of, events.end)
            other_kinds = _keep_those_of_two_classes(found)
            folds = _keep_those_with_folds(found)
        until = as_of if found.first_test_time is None else min(as_of, found.first_test_time)
        moments = Moments(found.problems) if found.problems else None
        comparison, inputs = _embed(home, db, until, moments, scratch)
        comparison.refused.extend(found.refused)
        if moments and inputs:
            _score(comparison, settings, found, folds, moments, inputs)
        comparison.notes.extend(other_kinds + _notes(comparison, found, cut_short=until < as_of))
        files = _report(comparison, home, scratch)
        with best_effort("The comparison"):
            runs.record(Tracker(home), comparison, files)
    return comparison


def _keep_those_of_two_classes(found: Problems) -> list[str]:
    """Returns a note on the others. They are there for `tasa evaluate`, and are no fault unless they are all."""
    others = [problem.task.name for problem in found.problems if problem.task.kind is not YES_OR_NO]
    notes = [f"The comparison takes only tasks of two classes, and so leaves out {', '.join(others)}."] * bool(others)
    found.problems = [problem for problem in found.problems if problem.task.kind is YES_OR_NO]
    raise_if_any((notes + found.refused) * (not found.problems))
    return notes


def _keep_those_with_folds(found: Problems) -> dict[str, list[Fold]]:
    folds = {}
    for problem in found.problems:
        try:
            folds[problem.task.name] = folds_of(problem)
        except TasaError as error:
            found.refused.append(str(error))
    found.problems = [problem for problem in found.problems if problem.task.name in folds]
    if not folds:
        raise TasaError("\n".join(found.refused))
    return folds


def _recipe(home: Home, name: str, until: int, dimensions: int | None = None) -> Recipe:
    return Recipe.of(
        changed(home.settings, model={"name": name, "dimensions": dimensions}), sources_in_use(home), until
    )


def _embed(
    home: Home, db: Database, until: int, moments: Moments | None, scratch: Path
) -> tuple[Comparison, Inputs | None]:
    """One model is in memory at a time: only its scores and the vectors of the labelled rows are kept."""
    settings = home.settings
    names = [name for name in dict.fromkeys(settings.comparison.models) if moments or reconstructs(model_class(name))]
    if not names:
        raise TasaError(
            f"There is nothing to measure: {', '.join(settings.comparison.models)} can only be compared on labels. "
            "Give --labels, or set `evaluation.tasks` in tasa.yaml."
        )
    of_sets = _recipe(home, scarce.MODEL, until)
    data, test = set_test_trails_aside(training_data(db, of_sets, scratch))  # the trails are the same for any model
    inputs = moments.inputs(db, data.vocabulary, of_sets.options.max_events) if moments else None
    comparison = Comparison(clock.iso(until), len(data.vocabulary.activities), [])
    for name in names:
        try:
            fitted, compared = fit_compared(_recipe(home, name, until), data, test)
        except TasaError as error:
            comparison.refused.append(str(error))
            continue
        comparison.models.append(compared)
        if moments and inputs:
            inputs.vectors[name] = moments.vectors(db, fitted)
    if not comparison.models:
        raise TasaError("\n".join(comparison.refused))
    if moments and inputs and scarce.MODEL in inputs.vectors:
        for size in sorted(set(settings.comparison.sizes)):
            log.info("For the scarce-label experiment, %d dimensions", size)
            fitted = fit_model(_recipe(home, scarce.MODEL, until, size), data)
            inputs.cbow_by_size[size] = moments.vectors(db, fitted)
    return comparison, inputs


def _score(
    comparison: Comparison,
    settings: Settings,
    found: Problems,
    folds: dict[str, list[Fold]],
    moments: Moments,
    everyone: Inputs,
) -> None:
    appended = next(
        name for name in (settings.model.name, _PAPERS_MODEL, *everyone.vectors) if name in everyone.vectors
    )
    lineup = Lineup(found.features is not None, str(appended), settings.comparison.attrnn, settings.model.seed or 0)
    for number, problem in enumerate(found.problems, 1):
        log.info("Scoring task %d of %d", number, len(found.problems))
        name = problem.task.name
        inputs = everyone.take(moments.rows_of[name])
        comparison.auc.append(score_task(problem, folds[name], inputs, lineup))
        if inputs.cbow_by_size:
            comparison.scarce.extend(
                scarce.score_scarce(problem, folds[name], inputs, settings.comparison.label_counts)
            )


def _notes(comparison: Comparison, found: Problems, *, cut_short: bool) -> list[str]:
    notes = []
    if not comparison.autoencoders and any(reconstructs(model_class(model.name)) for model in comparison.models):
        notes.append("No held-out trail has three or more known activities, so there is no reconstruction table.")
    if not found.problems:
        return [*notes, "There are no tasks, so only reconstruction was measured. Give --labels for the AUC tables."]
    if found.features:
        notes.append(f"Every system in the AUC table is also given {found.features.name}.")
    else:
        notes.append("LR counts uses recency and frequency counts. The other systems are not given them.")
    if cut_short:
        notes.append(f"The models saw only the events before the first test label, {comparison.trained_until}.")
    if undated := [problem.task.name for problem in found.problems if problem.task.times is None]:
        notes.append(f"The timing of undated labels could not be checked: {', '.join(undated)}.")
    return notes


def _report(comparison: Comparison, home: Home, scratch: Path) -> list[Path]:
    """The files are made in the scratch folder, where no other run can change them, and replace the last run's."""
    folder = home.reports / "comparison"
    pictures = draw_comparison(comparison, scratch)
    files = [scratch / "comparison.html", *pictures, scratch / "comparison.json"]
    files[0].write_text(comparison_page(comparison, pictures.values()), "utf-8")
    comparison.files.extend(str(folder / file.name) for file in files)
    write_json(files[-1], asdict(replace(comparison, files=[file.name for file in files])))
    with home.lock("comparison"):
        for file in files:
            with replacing(folder / file.name) as draft:
                draft.write_bytes(file.read_bytes())
        for stale in {*folder.glob("*.png")} - {*map(Path, comparison.files)}:
            stale.unlink()
    return files
