"""Prediction tasks, with labels from a file or derived from the events as tasa.yaml describes."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from tasa.config import EvaluationSettings, Positives, Task
from tasa.core import clock
from tasa.core.clock import DAY
from tasa.core.errors import BadFile, TasaError
from tasa.core.trails import Array
from tasa.evaluation.kinds import MIN_PER_CLASS, Kind, kind_of_labels
from tasa.ingest.ids import as_text, parse_ids
from tasa.ingest.lists import read_times, read_users, read_whole
from tasa.ingest.numbers import is_blank
from tasa.ingest.parsing import read_settled
from tasa.ingest.table import ROW
from tasa.ingest.times import parse_instant
from tasa.store.db import Database

MAX_ROWS = 200_000
_MAX_CLASSES = 50
_WORDS = dict.fromkeys(["1", "true", "t", "yes", "y"], True) | dict.fromkeys(
    ["0", "-1", "false", "f", "no", "n"], False
)


@dataclass(frozen=True)
class Labelled:
    """The rows of one task, in an order that does not depend on the file's."""

    name: str
    users: pl.Series
    labels: Array
    times: Array | None  # None if the labels are facts about the user

    @property
    def kind(self) -> Kind:
        return kind_of_labels(self.labels)

    @staticmethod
    def from_rows(name: str, rows: pl.DataFrame, most: int = MAX_ROWS) -> Labelled:
        """Past `most` rows, a random sample of the users stands for them all."""
        rows = rows.sort("user_id", "time")
        if len(rows) > most:
            users = rows["user_id"].unique(maintain_order=True).sample(fraction=most / len(rows), seed=0)
            rows = rows.filter(pl.col("user_id").is_in(users.implode()))
        if rows["time"].null_count() not in (0, len(rows)):
            raise TasaError(f"Task {name}: some labels have a time and some have none. Date all of them, or none.")
        times = None if rows["time"].null_count() else rows["time"].to_numpy()
        return Labelled(name, rows["user_id"], rows["label"].to_numpy(), times)


def label_everyone(db: Database, name: str, task: Positives, until: int) -> pl.DataFrame:
    """Whether each user with enough events before `until` is in the task's file. These labels have no time."""
    listed = read_users(Path(task.path), task)
    users = pl.DataFrame(db.table("users_with_events", until=until, min_events=task.min_events))
    rows = users.with_columns(label=pl.col("user_id").is_in(listed.implode()), time=pl.lit(None, pl.Int64))
    if not rows["label"].any():
        raise TasaError(
            f"Task {name}: {Path(task.path).name} lists no user who has {task.min_events} or more events. "
            "Check that it and the events use the same ids."
        )
    return rows


def cutoff_of(name: str, task: Task, zone: str, newest: int, complete_until: int) -> int:
    """By default the window is the last `days` before `newest`."""
    cutoff = parse_instant(task.cutoff, f"Task {name}: cutoff", zone) if task.cutoff else newest - window_of(task)
    if (end := cutoff + window_of(task)) > complete_until:
        raise TasaError(
            f"Task {name}: its label window runs until {clock.iso(end)}, but the events end at "
            f"{clock.iso(complete_until)}. Choose an earlier cutoff or fewer days."
        )
    return cutoff


def window_of(task: Task) -> int:
    return int(task.days * DAY)


def view_task_events(db: Database, task: Task) -> None:
    patterns = {
        role: "|".join(re.escape(value).replace(r"\*", ".*").replace("\\ ", " ") for value in getattr(task, role))
        for role in ("activity", "category", "source")
    }
    db.view_query("task_events", **patterns)


def derive_labels(db: Database, name: str, task: Task, cutoff: int) -> pl.DataFrame:
    view_task_events(db, task)
    rows = pl.DataFrame(db.table("task_labels", cutoff=cutoff, window_end=cutoff + window_of(task)))
    if rows.is_empty():
        raise TasaError(f"Task {name}: there are no events before its cutoff, {clock.iso(cutoff)}. Choose fewer days.")
    return rows.select("user_id", label=task.measure, time=pl.lit(cutoff, pl.Int64))


def read_labels(path: Path, form: EvaluationSettings) -> dict[str, pl.DataFrame]:
    """Each task's `user_id`, `time` and `label`. Rows that lack a user or a label are unlabelled, and left out."""
    table, rows = read_whole(path, [form.user_column, form.label_column], form)

    def column(role: str, *, required: bool = False) -> pl.Series | None:
        name = getattr(form, role)
        needed = required or name != EvaluationSettings.model_fields[role].default
        found = table.require(name, f"`evaluation.{role}` in tasa.yaml") if needed else table.find(name)
        return None if found is None else rows[found]

    users, written = column("user_column", required=True), column("label_column", required=True)
    tasks, times = column("task_column"), column("time_column")
    assert users is not None and written is not None
    numbers = read_settled(
        lambda _, parser: parser.numbers.parse(written), form, path, lambda name: f"`evaluation.{name}` in tasa.yaml"
    )
    labelled = rows.select(
        ROW,
        user_id=parse_ids(users, path),
        word=as_text(numbers).fill_null(as_text(written).str.to_lowercase()).set(is_blank(written), None),
        number=numbers,
        task=pl.lit(form.label_column) if tasks is None else as_text(tasks),
        time=pl.lit(None, pl.Int64) if times is None else read_times(times, path, form, "evaluation."),
    ).drop_nulls(["user_id", "word"])
    if labelled.is_empty():
        raise BadFile(path, "no row has both a user and a label.")
    if len(faulty := labelled.filter(pl.col("task").is_null())):
        raise BadFile(path, f"row {faulty[ROW][0]} has no task.")
    found = {}
    for (name,), part in labelled.sort("task", ROW).group_by("task", maintain_order=True):
        part = part.with_columns(label=_labels(part, form.kinds.get(name), path, written.name))
        found[name] = part = part.unique(["user_id", "time", "label"], keep="first", maintain_order=True)
        if len(faulty := part.filter(~pl.struct("user_id", "time").is_first_distinct())):
            raise BadFile(path, f"row {faulty[ROW][0]} contradicts an earlier label of the same user.")
    return found


def _labels(rows: pl.DataFrame, kind: str | None, path: Path, column: str) -> pl.Series:
    """Booleans for two classes, integers from 0 for more, and floats for numbers."""
    words, numbers = rows["word"], rows["number"]
    answers = words.replace_strict(_WORDS, default=None, return_dtype=pl.Boolean)
    if kind is None and not answers.has_nulls() and not {"0", "-1"} <= set(words.unique()):
        return answers
    if not numbers.has_nulls() and (kind == "number" or (kind is None and words.n_unique() > 2)):
        return numbers
    # A word among numbers, or a rare one among yeses and noes, is a slip and no class.
    is_word, is_rare = numbers.is_null(), pl.len().over("word") < MIN_PER_CLASS
    if kind == "number" or (kind is None and (numbers.count() or answers.count()) * 2 >= len(rows)):
        slips = rows.filter(is_word if kind else is_word & answers.is_null() & is_rare)
        for row, word in slips.select(ROW, "word").head(1).iter_rows():
            raise BadFile(path, f"row {row}: in the column {column!r}, {word[:40]!r} is not a label like the others.")
    if words.n_unique() > _MAX_CLASSES:
        raise BadFile(path, f"the column {column!r} has {words.n_unique():,} classes; the limit is {_MAX_CLASSES}.")
    classes = words.rank("dense").cast(pl.Int64) - 1
    return classes == 1 if words.n_unique() <= 2 else classes
