"""CSV and its relatives, read as text so that nothing is guessed about a value."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Literal

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv as arrow_csv

from tasa.config import FileFormat
from tasa.core.errors import BadFile
from tasa.ingest.formats.text import open_bytes, open_text
from tasa.ingest.table import HEADER_SEARCH_ROWS, ROW, Table, find_header, unique_names

MAX_ROW_BYTES = 16 << 20
_DELIMITERS = ",;\t|"
# Arrow splits at one character, so these are first replaced by _UNIT. The second keeps a date with its time of day.
_ALIGNED = [r"[ \t]+", r"[ \t]+(?!\d\d?:\d\d)(?![ \t])", r"[ \t]{2,}"]
_UNIT = "\x1f"
_SAMPLE_CHARACTERS = 1 << 17  # the csv module's own limit on a field


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    pattern: str | None  # of what is replaced by the delimiter
    names: list[str]
    lines_above_data: int
    has_data: bool
    merit: tuple[int, ...]


def open_delimited(path: Path, expected: Collection[str], form: FileFormat, encoding: str) -> Table:
    with open_text(path, encoding) as file:
        sample = file.read(_SAMPLE_CHARACTERS)

    def best(delimiters: Iterable[str], patterns: Iterable[str] = ()) -> _Layout:
        layouts = [_layout(sample, delimiter, None, expected, form) for delimiter in delimiters]
        layouts += [_layout(_replaced(sample, pattern), _UNIT, pattern, expected, form) for pattern in patterns]
        return max(layouts, key=lambda layout: layout.merit)

    if (given := form.delimiter) is None:
        layout = best(_DELIMITERS)
        if sample.strip() and len(form.columns) != 1 and not all(layout.merit[1:2]) and layout.merit[0] < 2:
            other = best(" ", ["::", *_ALIGNED])
            layout = other if other.merit[1] and other.merit[:2] > layout.merit[:2] else layout
    elif len(given) == 1 and given.isascii():
        layout = best(given)
    else:
        layout = best("", _ALIGNED if given == "spaces" else [re.escape(given)])
    malformed: list[tuple[int, str]] = []
    batches = _batches(path, layout, form, encoding, malformed) if layout.has_data else iter(())
    return Table(path, layout.names, batches, malformed)


def _replaced(text: str, pattern: str) -> str:
    return re.sub(pattern, _UNIT, re.sub(r"(?m)^[ \t]+|[ \t]+(?=\r?$)", "", text))


class _Replacing(io.RawIOBase):
    """The text as UTF-8, with a delimiter of one character."""

    def __init__(self, text: IO[str], pattern: str) -> None:
        self._text, self._pattern = text, pattern

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        return _replaced("".join(self._text.readlines(size // 8)), self._pattern).encode()


def _layout(sample: str, delimiter: str, pattern: str | None, expected: Collection[str], form: FileFormat) -> _Layout:
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if form.quoted else csv.QUOTE_NONE
    reader = csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter, quoting=quoting)
    numbered = [(row, reader.line_num) for row in islice(reader, HEADER_SEARCH_ROWS)]
    rows = [row for row, _ in numbered]
    if not sample.strip():
        return _Layout(delimiter, pattern, [], 0, False, ())
    if form.columns:
        header, above, matches, data = form.columns, 0, 0, rows
    else:
        index, matches = find_header(rows, expected)
        header, above, data = rows[index], numbered[index][1], rows[index + 1 :]
    widths = Counter(len(row) for row in data if row)
    usual = widths.most_common(1)[0][0] if widths else len(header)
    # A delimiter at the end of every row but the header, or of the header alone, makes no column.
    if not any(cell.strip() for row in (header, *data) if len(row) >= usual for cell in row[min(usual, len(header)) :]):
        header = (header + [""] * usual)[:usual]
    merit = (matches, widths[len(header)] * (len(header) > 1 or bool(form.columns)), len(header))
    return _Layout(delimiter, pattern, unique_names(header), above, bool(data), merit)


def _batches(
    path: Path, layout: _Layout, form: FileFormat, encoding: str, malformed: list[tuple[int, str]]
) -> Iterator[pl.DataFrame]:
    skipped: list[int] = []
    swallowed: list[int] = []

    def skip(row: arrow_csv.InvalidRow) -> str:
        skipped.append(row.number)
        if "\n" in row.text and row.text.count(layout.delimiter) >= 2 * (row.expected_columns - 1):
            swallowed.append(row.number)
        elif row.text.strip(f" \t\x1a{layout.delimiter}"):
            malformed.append(
                (row.number, f"too {'many' if row.actual_columns > row.expected_columns else 'few'} fields")
            )
        return "skip"

    with open_bytes(path) as file:
        reader = arrow_csv.open_csv(
            _Replacing(io.TextIOWrapper(file, encoding, newline=""), layout.pattern) if layout.pattern else file,
            arrow_csv.ReadOptions(
                column_names=layout.names,
                skip_rows=layout.lines_above_data,
                encoding="utf-8" if layout.pattern else encoding,
                block_size=MAX_ROW_BYTES,
                use_threads=False,  # with threads, a malformed row's number is not known
            ),
            arrow_csv.ParseOptions(
                delimiter=layout.delimiter,
                quote_char='"' if form.quoted else False,
                newlines_in_values=form.quoted,
                ignore_empty_lines=False,
                invalid_row_handler=skip,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(layout.names, pa.string())),
        )
        first = layout.lines_above_data + 1
        for batch in reader:
            gaps = np.array(skipped, np.int64)
            gaps = gaps[gaps >= first]
            numbers = np.setdiff1d(np.arange(first, first + len(batch) + len(gaps)), gaps, assume_unique=True)
            frame = pl.DataFrame(batch).with_columns(pl.Series(ROW, numbers[: len(batch)]))
            first = frame[ROW][-1] + 1 if len(frame) else first
            _refuse_unclosed_quote(path, swallowed + _rows_holding_rows(frame, layout))
            yield frame
    _refuse_unclosed_quote(path, swallowed)


def _rows_holding_rows(frame: pl.DataFrame, layout: _Layout) -> list[int]:
    """A quote that is never closed takes in the rows after it, which then look like lines of one field."""
    cells = frame.filter(pl.any_horizontal(pl.col(pl.String).str.contains("\n", literal=True)))
    if cells.is_empty():
        return []
    inner = pl.col(pl.String).str.strip_chars_end().str.split("\n").list.slice(1)
    like_a_row = (pl.element().str.count_matches(layout.delimiter, literal=True) == len(layout.names) - 1) & (
        pl.element().str.contains(r"\d")
    )
    return cells.filter(pl.any_horizontal(inner.list.eval(like_a_row).list.mean() > 0.5))[ROW].to_list()


def _refuse_unclosed_quote(path: Path, rows: list[int]) -> None:
    if rows:
        raise BadFile(
            path,
            f'a quote (") that opens in row {min(rows)} is not closed, and takes in the rows after it. '
            "Close it, or set `quoted: false` if this file's quotes are ordinary text.",
        )
