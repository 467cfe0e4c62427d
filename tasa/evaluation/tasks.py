"""Prediction tasks, and the labels that follow from the events as tasa.yaml describes."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from tasa import clock
from tasa.clock import DAY
from tasa.config import Positives, Task
from tasa.db import Database
from tasa.errors import TasaError
from tasa.models.trails import Array
from tasa.reading.small import read_users
from tasa.reading.times import parse_instant

MAX_ROWS = 200_000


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
