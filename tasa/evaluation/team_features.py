"""The features that a team has already, from its file."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from tasa.config import EvaluationSettings
from tasa.core.clock import EARLIEST
from tasa.core.errors import BadFile
from tasa.core.trails import Array
from tasa.ingest.ids import as_text, parse_ids
from tasa.ingest.lists import read_times, read_whole
from tasa.ingest.numbers import NumberReader, is_blank
from tasa.ingest.parsing import read_settled
from tasa.ingest.table import ROW, is_index, plain

_TIME = "\0time"
_MAX_LEVELS = 32
_NUMERIC_SHARE = 0.9


@dataclass(frozen=True)
class Features:
    name: str
    table: pl.DataFrame  # user_id, time, and numbers; in order of time
    is_dated: bool

    @staticmethod
    def read(path: Path, form: EvaluationSettings) -> Features:
        """A text column becomes an indicator for each of its most common values. Gaps stay gaps."""
        table, rows = read_whole(path, [form.user_column], form)
        user_column = table.require(form.user_column, "`evaluation.user_column` in tasa.yaml")
        named = form.features_time_column
        time = table.require(named, "`evaluation.features_time_column`") if named else table.find(form.time_column)
        names = [name for name in rows.columns if name not in (ROW, user_column, time) and not is_index(name)]
        if plain(form.label_column) in map(plain, names):
            raise BadFile(path, f"it has the column {form.label_column!r}: the labels cannot also be a feature.")
        times = read_times(rows[time], path, form, "evaluation.") if time else pl.lit(EARLIEST, pl.Int64)
        rows = rows.with_columns(parse_ids(rows[user_column], path), times.alias(_TIME)).drop_nulls(user_column)
        rows = rows.unique([user_column, _TIME, *names], keep="first", maintain_order=True)
        if len(undated := rows.filter(pl.col(_TIME).is_null())):
            raise BadFile(path, f"row {undated[ROW][0]} has no time in the column {time!r}.")
        if len(repeats := rows.filter(~pl.struct(user_column, _TIME).is_first_distinct())):
            raise BadFile(
                path,
                f"row {repeats[ROW][0]} is a second row for its user{' and time' * bool(time)}. "
                "If the rows are snapshots, name the column of their times in `evaluation.features_time_column`.",
            )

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
        frame = pl.DataFrame([rows[user_column].alias("user_id"), rows[_TIME].alias("time"), *numbers])
        return Features(f"the features in {path.name}", frame.sort("time"), time is not None)

    def of(self, users: pl.Series, times: Array) -> Array:
        """Each user's newest row from that time or before."""
        wanted = pl.DataFrame({"user_id": users, "time": times}).with_row_index("row").sort("time")
        rows = wanted.join_asof(self.table, on="time", by="user_id", check_sortedness=False).sort("row")
        return rows.drop("row", "user_id", "time").cast(pl.Float32).to_numpy()


def _is_numeric(column: pl.Series) -> bool:
    filled = column.filter(~is_blank(column))
    return NumberReader().parse(filled).is_not_null().sum() >= _NUMERIC_SHARE * len(filled) > 0


def _indicators(column: pl.Series) -> list[pl.Series]:
    text = as_text(column).alias("text")
    if text.drop_nulls().str.contains(r"^\d{4}-\d\d-\d\d").all() and text.count():
        return [text.rank("dense")]  # ISO dates keep their order
    counts = text.drop_nulls().value_counts().filter(pl.col("count") > 1).sort("count", "text", descending=True)
    return [text == level for level in counts["text"].head(_MAX_LEVELS)]
