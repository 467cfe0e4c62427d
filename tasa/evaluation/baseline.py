"""What the model without embeddings is given: the team's own features, or else recency and frequency counts."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from tasa.config import EvaluationSettings
from tasa.core.clock import DAY
from tasa.core.errors import BadFile
from tasa.core.trails import Array
from tasa.embedding.vectors import trails_at
from tasa.ingest.ids import as_text, parse_ids
from tasa.ingest.lists import read_whole
from tasa.ingest.numbers import NumberReader, is_blank
from tasa.ingest.parsing import read_settled
from tasa.ingest.table import ROW, is_index, plain
from tasa.store.db import Database
from tasa.trails.vocabulary import Vocabulary

COUNTS = "recency and frequency counts (no features file was given)"
_RECENT_DAYS = (1, 7, 30, 90)
_MAX_LEVELS = 32
_NUMERIC_SHARE = 0.9


def activity_counts(db: Database, users: pl.Series, times: Array) -> Array:
    """Events in all and lately, active days, and days since the first and the last event, all from before `times`."""
    counts = np.full((len(users), 4 + len(_RECENT_DAYS)), np.nan, np.float32)
    for rows, trails in trails_at(db, Vocabulary.of(), users, times):
        now, owner, each = times[rows], trails.owner, np.arange(len(rows))
        is_new_day = (np.diff(trails.time // DAY, prepend=0) != 0) | (np.diff(owner, prepend=-1) != 0)
        counts[rows] = np.column_stack(
            [
                trails.lengths,
                np.bincount(owner, is_new_day),
                (now - trails.time[trails.offsets[:-1]]) / DAY,
                (now - trails.last_time) / DAY,
                *(trails.offsets[1:] - trails.cut(each, now - days * DAY) for days in _RECENT_DAYS),
            ]
        )
    return counts


@dataclass(frozen=True)
class Features:
    name: str
    table: pl.DataFrame  # user_id, and numbers

    @staticmethod
    def read(path: Path, form: EvaluationSettings) -> Features:
        """A text column becomes an indicator for each of its most common values. Gaps stay gaps."""
        table, rows = read_whole(path, [form.user_column], form)
        user_column = table.require(form.user_column, "`evaluation.user_column` in tasa.yaml")
        names = [name for name in rows.columns if name not in (ROW, user_column) and not is_index(name)]
        if plain(form.label_column) in map(plain, names):
            raise BadFile(path, f"it has the column {form.label_column!r}: the labels cannot also be a feature.")
        rows = rows.with_columns(parse_ids(rows[user_column], path)).drop_nulls(user_column)
        rows = rows.unique([user_column, *names], keep="first", maintain_order=True)
        if len(repeats := rows.filter(~pl.col(user_column).is_first_distinct())):
            raise BadFile(path, f"row {repeats[ROW][0]} is a second row for its user. Features are one row per user.")

        numeric = [name for name in names if _is_numeric(rows[name])]
        parsed = read_settled(
            lambda _, parser: {name: [parser.numbers.parse(rows[name])] for name in numeric},
            form,
            path,
            lambda name: f"`evaluation.{name}` in tasa.yaml",
        )
        columns = [
            column for name in sorted(names, key=plain) for column in parsed.get(name) or _indicators(rows[name])
        ]
        if not columns:
            raise BadFile(path, "it has no usable column beside the user's id.")
        numbers = [column.cast(pl.Float64).clip(-1e30, 1e30).alias(str(i)) for i, column in enumerate(columns)]
        return Features(f"the features in {path.name}", pl.DataFrame([rows[user_column].alias("user_id"), *numbers]))

    def of(self, users: pl.Series) -> Array:
        rows = users.alias("user_id").to_frame().join(self.table, on="user_id", how="left", maintain_order="left")
        return rows.drop("user_id").to_numpy().astype(np.float32)


def _is_numeric(column: pl.Series) -> bool:
    filled = column.filter(~is_blank(column))
    return NumberReader().parse(filled).is_not_null().sum() >= _NUMERIC_SHARE * len(filled) > 0


def _indicators(column: pl.Series) -> list[pl.Series]:
    text = as_text(column).alias("text")
    if text.drop_nulls().str.contains(r"^\d{4}-\d\d-\d\d").all() and text.count():
        return [text.rank("dense")]  # ISO dates keep their order
    counts = text.drop_nulls().value_counts().filter(pl.col("count") > 1).sort("count", "text", descending=True)
    return [text == level for level in counts["text"].head(_MAX_LEVELS)]
