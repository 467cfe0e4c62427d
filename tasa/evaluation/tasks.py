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
from tasa.ingest.ids import as_text, parse_ids
from tasa.ingest.lists import read_times, read_users, read_whole
from tasa.ingest.numbers import NumberReader, is_blank
from tasa.ingest.table import ROW
from tasa.ingest.times import parse_instant
from tasa.store.db import Database

MAX_ROWS = 200_000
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

    @staticmethod
    def from_rows(name: str, rows: pl.DataFrame) -> Labelled:
        """Past `MAX_ROWS`, a random sample of the users stands for them all."""
        rows = rows.sort("user_id", "time")
        if len(rows) > MAX_ROWS:
            users = rows["user_id"].unique(maintain_order=True).sample(fraction=MAX_ROWS / len(rows), seed=0)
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


def derive_labels(db: Database, name: str, task: Task, zone: str, newest: int, complete_until: int) -> pl.DataFrame:
    """By default the window is the last `days` before `newest`."""
    window = int(task.days * DAY)
    cutoff = parse_instant(task.cutoff, f"Task {name}: cutoff", zone) if task.cutoff else newest - window
    if cutoff + window > complete_until:
        raise TasaError(
            f"Task {name}: its label window runs until {clock.iso(cutoff + window)}, but the events end at "
            f"{clock.iso(complete_until)}. Choose an earlier cutoff or fewer days."
        )
    patterns = {
        role: "|".join(re.escape(value).replace(r"\*", ".*").replace("\\ ", " ") for value in getattr(task, role))
        for role in ("activity", "category", "source")
    }
    rows = pl.DataFrame(db.table("task_labels", cutoff=cutoff, window_end=cutoff + window, **patterns))
    if rows.is_empty():
        raise TasaError(f"Task {name}: there are no events before its cutoff, {clock.iso(cutoff)}. Choose fewer days.")
    return rows.with_columns(time=pl.lit(cutoff, pl.Int64))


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
    words = as_text(written).str.to_lowercase()
    words = as_text(NumberReader().parse(written)).fill_null(words)  # 1.0, 1,0 and 1e+00 are 1
    labels = words.replace_strict(_WORDS, default=None, return_dtype=pl.Boolean)
    if (unreadable := labels.is_null() & ~is_blank(written)).any():
        row = unreadable.arg_max() or 0
        raise BadFile(
            path,
            f"row {rows[ROW][row]}: in the column {written.name!r}, {words[row][:40]!r} is not a label. "
            "Use 1 and 0, yes and no, or true and false.",
        )
    if {"0", "-1"} <= set(words.unique()):
        raise BadFile(path, f"the column {written.name!r} holds both 0 and -1. A task has two classes.")
    labelled = rows.select(
        ROW,
        user_id=parse_ids(users, path),
        label=labels,
        task=pl.lit(form.label_column) if tasks is None else as_text(tasks),
        time=pl.lit(None, pl.Int64) if times is None else read_times(times, path, form, "evaluation."),
    ).drop_nulls(["user_id", "label"])
    labelled = labelled.unique(["task", "user_id", "time", "label"], keep="first", maintain_order=True)
    for fault, marked in (
        ("has no task", pl.col("task").is_null()),
        ("contradicts an earlier label of the same user", ~pl.struct("task", "user_id", "time").is_first_distinct()),
    ):
        if len(faulty := labelled.filter(marked)):
            raise BadFile(path, f"row {faulty[ROW][0]} {fault}.")
    if labelled.is_empty():
        raise BadFile(path, "no row has both a user and a label.")
    return {str(name): part for (name,), part in labelled.sort("task").group_by("task", maintain_order=True)}
