"""Files that are read whole: labels, features and lists of users."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

import polars as pl

from tasa.config import FileFormat, changed
from tasa.core.errors import BadFile
from tasa.ingest.formats.open import open_table
from tasa.ingest.ids import parse_ids
from tasa.ingest.parsing import read_settled
from tasa.ingest.table import ROW, Table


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
    instants = read_settled(
        lambda _, parser: parser.times.parse(column), form, origin, lambda name: f"`{section}{name}`"
    )
    given = column.fill_nan(None) if column.dtype.is_float() else column
    if len(unreadable := column.filter(given.is_not_null() & instants.is_null())):
        example = str(unreadable[0])[:40]
        raise BadFile(origin, f"in the column {column.name!r}, {example!r} is not a time. See `{section}time_format`.")
    return instants


def read_users(path: Path, form: FileFormat, headers: Collection[str] = ()) -> pl.Series:
    """The file's user column or, if it has a single column and no header, all its lines."""
    return read_user_lines(path, form, headers)["user_id"].drop_nulls()


def read_user_lines(path: Path, form: FileFormat, headers: Collection[str] = ()) -> pl.DataFrame:
    """The same, as `line` and `user_id`. `headers` are other names that the user column may have."""
    names = [form.user_column, *headers]
    table = open_table(path, names, form)
    found = list(dict.fromkeys(filter(None, map(table.find, names))))
    is_list = not table.typed and len(table.columns) == 1
    if not (table.typed or is_list or found):  # a bar alone makes no columns: many ids look like `auth0|7`
        is_list = all(len(open_table(path, names, changed(form, delimiter=mark)).columns) == 1 for mark in ",;\t")
    if not is_list and len(table.columns) > 1 and len(found) != 1:
        # The first line may be a row of ids, so the message does not quote it.
        wanted = " or ".join(map(repr, dict.fromkeys(names)))
        raise BadFile(
            path, f"its lines hold several values. Give one id a line, or exactly one column called {wanted}."
        )
    # The search for a header passes over the lines above it, and in a plain list those are ids.
    table, rows = read_whole(path, names, changed(form, columns=[form.user_column]) if is_list else form)
    column = table.columns[0] if is_list or not found else found[0]
    if is_list and found:
        rows = rows.filter(pl.col(column).str.strip_chars("\ufeff") != found[0])
        if rows.is_empty():
            raise BadFile(path, "it holds no rows.")
    return rows.select(line=ROW, user_id=parse_ids(rows[column], path)).sort("line")
