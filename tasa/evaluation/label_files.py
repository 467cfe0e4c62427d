"""Reading a file of labels."""

from __future__ import annotations

from pathlib import Path

import polars as pl

from tasa.config import EvaluationSettings
from tasa.errors import BadFile
from tasa.reading.ids import as_text, parse_ids
from tasa.reading.numbers import NumberReader, is_blank
from tasa.reading.small import read_times, read_whole
from tasa.reading.table import ROW

_WORDS = dict.fromkeys(["1", "true", "t", "yes", "y"], True) | dict.fromkeys(
    ["0", "-1", "false", "f", "no", "n"], False
)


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
