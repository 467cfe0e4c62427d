"""Files that are read whole: labels, features and lists of users."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

import polars as pl

from tasa.config import FileFormat, changed
from tasa.errors import BadFile
from tasa.reading.ids import parse_ids
from tasa.reading.open import open_table
from tasa.reading.table import ROW, Table
from tasa.reading.times import TimeReader


def read_whole(path: Path, expected: Collection[str], form: FileFormat) -> tuple[Table, pl.DataFrame]:
    """Here a malformed row is an error: leaving out a label or a user would change the answer."""
    table = open_table(path, expected, form)
    batches = list(table.batches)
    if table.malformed:
        row, reason = table.malformed[0]
        raise BadFile(path, f"row {row}: {reason}.")
    if not any(len(batch) for batch in batches):
        raise BadFile(path, "it holds no rows.")
    return table, pl.concat(batches, how="diagonal")


def read_times(column: pl.Series, origin: object, form: FileFormat, section: str = "") -> pl.Series:
    """Every value that is there must be readable. `section` is where `form` is set, for the messages."""
    reader = TimeReader(form)
    instants = reader.parse(column)
    order = reader.settle_date_order(origin, form.date_order, f"`{section}date_order`")
    if order != form.date_order:
        instants = TimeReader(changed(form, date_order=order)).parse(column)
    given = column.fill_nan(None) if column.dtype.is_float() else column
    if len(unreadable := column.filter(given.is_not_null() & instants.is_null())):
        example = str(unreadable[0])[:40]
        raise BadFile(origin, f"in the column {column.name!r}, {example!r} is not a time. See `{section}time_format`.")
    return instants


def read_users(path: Path, form: FileFormat) -> pl.Series:
    """The file's user column or, if it has a single column and no header, all its lines."""
    header = open_table(path, [form.user_column], form)
    if header.find(form.user_column) is None and len(header.columns) == 1 and not header.typed:
        form = changed(form, columns=[form.user_column])
    table, rows = read_whole(path, [form.user_column], form)
    column = table.columns[0] if len(table.columns) == 1 else table.require(form.user_column, "a header of that name")
    return parse_ids(rows.sort(ROW)[column], path).drop_nulls()
