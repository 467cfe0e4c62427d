"""The tasks of one evaluation, each checked and split, with the baseline features of its rows."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tasa.config import EvaluationSettings, Task
from tasa.core.errors import TasaError
from tasa.core.trails import Array
from tasa.evaluation.automatic import activity_counts
from tasa.evaluation.split import Split, split_task
from tasa.evaluation.tasks import Labelled, cutoff_of, derive_labels, label_everyone, read_labels
from tasa.evaluation.team_features import Features
from tasa.store.db import Database


@dataclass(frozen=True)
class Problem:
    task: Labelled
    times: Array  # each row's vector and counts come from the events before this
    split: Split
    baseline: Array  # the team's features, or with none a few counts
    definition: Task | None = None  # if its labels come from the events


@dataclass
class Problems:
    features: Features | None = None
    problems: list[Problem] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)

    @property
    def first_test_time(self) -> int | None:
        """A model that saw anything from this time onwards may not be scored on the dated tasks."""
        times = (problem.split.first_test_time for problem in self.problems)
        return min((time for time in times if time is not None), default=None)


def gather_problems(db: Database, settings: EvaluationSettings, as_of: int, newest: int) -> Problems:
    """A task that cannot be scored is listed as refused; if none is left, that is an error."""
    if not settings.has_tasks:
        raise TasaError("There is nothing to evaluate. Give --labels, or set `evaluation.tasks` in tasa.yaml.")
    from_file = read_labels(Path(settings.labels), settings) if settings.labels else {}
    if twice := set(from_file) & {*settings.tasks, *settings.positives}:
        raise TasaError(f"The task {twice.pop()} is both in the labels file and in tasa.yaml. Rename one.")
    if twice := set(settings.tasks) & set(settings.positives):
        raise TasaError(f"The task {twice.pop()} is under both `tasks` and `positives` in tasa.yaml. Rename one.")
    features = Features.read(Path(settings.features), settings) if settings.features else None
    found = Problems(features)
    for name in (*from_file, *settings.positives, *settings.tasks):
        try:
            if name in from_file:
                rows = from_file[name]
            elif name in settings.positives:
                rows = label_everyone(db, name, settings.positives[name], as_of)
            else:
                cutoff = cutoff_of(name, settings.tasks[name], settings.timezone, *sorted((as_of, newest + 1)))
                rows = derive_labels(db, name, settings.tasks[name], cutoff)
            found.problems.append(
                problem_of(db, Labelled.from_rows(name, rows), as_of, features, settings.tasks.get(name))
            )
        except TasaError as error:
            found.refused.append(str(error))
    if not found.problems:
        raise TasaError("\n".join(found.refused))
    return found


def problem_of(db: Database, task: Labelled, as_of: int, features: Features | None, definition: Task | None) -> Problem:
    times = np.full(len(task.users), as_of) if task.times is None else task.times
    counts = activity_counts(db, task.users, times)
    if np.isnan(counts).all():
        when = "" if task.times is None else " before their label's time"
        raise TasaError(
            f"Task {task.name}: its labels match no user who has events{when}. "
            "Check that the labels and the events use the same ids, leading zeros included."
        )
    baseline = features.of(task.users, times) if features else counts
    if features and np.isnan(baseline).all():
        raise TasaError(f"Task {task.name}: {features.name} match none of its users{' in time' * features.is_dated}.")
    return Problem(task, times, split_task(task), baseline, definition)
