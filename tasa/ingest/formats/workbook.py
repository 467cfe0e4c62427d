"""Excel workbooks."""

from __future__ import annotations

from collections.abc import Collection
from itertools import zip_longest
from pathlib import Path
from typing import IO

import polars as pl
from python_calamine import CalamineWorkbook

from tasa.config import FileFormat
from tasa.core.errors import BadFile
from tasa.ingest.table import HEADER_SEARCH_ROWS, ROW, Table, find_header, unique_names


def open_workbook(path: Path, file: IO[bytes], expected: Collection[str], form: FileFormat) -> Table:
    book = CalamineWorkbook.from_filelike(file)
    if form.sheet is not None and form.sheet not in book.sheet_names:
        raise BadFile(path, f"it has no sheet {form.sheet!r}, only {book.sheet_names}. Correct the setting `sheet`.")
    sheets = {
        name: [[_text(cell) for cell in row] for row in book.get_sheet_by_name(name).to_python(skip_empty_area=False)]
        for name in ([form.sheet] if form.sheet else book.sheet_names)
    }
    headers = {name: find_header(rows[:HEADER_SEARCH_ROWS], expected) for name, rows in sheets.items() if rows}
    if not headers:
        return Table(path, [], iter(()))
    most = max(matches for _, matches in headers.values())
    name, *others = [name for name, (_, matches) in headers.items() if matches == most]
    if others and most:
        raise BadFile(path, f"the sheets {[name, *others]} all have the columns. Pick one with the setting `sheet`.")
    above = 0 if form.columns else headers[name][0] + 1
    names = unique_names(form.columns or sheets[name][above - 1])
    rows = sheets[name][above:]
    columns = [pl.Series(n, cells, pl.String) for n, cells in zip(names, zip_longest(*rows), strict=False)]
    numbers = pl.Series(ROW, range(above + 1, above + 1 + len(rows)))
    return Table(path, names, iter([pl.DataFrame([*columns, numbers])] if rows else []))


def _text(cell: object) -> str:
    """Excel keeps 15 digits, so a longer number is spelled as the rounded float that it is."""
    if isinstance(cell, int | float) and not isinstance(cell, bool) and cell == int(cell):
        return str(int(cell)) if abs(cell) < 2**53 else f"{cell:.1f}"
    return str(cell)
