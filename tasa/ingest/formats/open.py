"""Opening a file by what is in it, whatever it is called."""

from __future__ import annotations

import csv
import gzip
import io
import json
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError

from tasa.config import FileFormat
from tasa.core.errors import BadFile
from tasa.ingest.formats.delimited import MAX_ROW_BYTES, open_delimited
from tasa.ingest.formats.json_lines import open_json
from tasa.ingest.formats.text import encoding_of, open_bytes, open_text
from tasa.ingest.formats.workbook import open_workbook
from tasa.ingest.table import BATCH_ROWS, ROW, Table, unique_names

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_table(path: Path, expected: Collection[str], form: FileFormat) -> Table:
    """`expected` are the columns that tell the header from a title above it.

    Text comes trimmed, with null for an empty cell. Blank rows and repeats of the header are left out.
    """
    with _as_bad_file(path):
        table = _open(path, expected, form)
    table.batches = tidied(path, table.batches, form)
    return table


def _open(path: Path, expected: Collection[str], form: FileFormat) -> Table:
    with open_bytes(path) as file:
        magic = file.read(4)
    if magic == b"PAR1" or ".parquet" in path.suffixes:
        parquet = pq.ParquetFile(_seekable(path))
        names = unique_names(_flat(parquet.schema_arrow.empty_table()).column_names)
        return Table(path, names, _parquet_batches(parquet, names), typed=True)
    if magic in _WORKBOOKS or ".xlsx" in path.suffixes:
        with _seekable(path) as file:
            return open_workbook(path, file, expected, form)
    encoding = form.encoding or encoding_of(path)
    with open_text(path, encoding) as text:
        opening = "".join(text.read(4096).split())
    if opening.startswith(('{"', "[{", "[]")) or {".jsonl", ".ndjson"}.intersection(path.suffixes):
        return open_json(path, encoding)
    return open_delimited(path, expected, form, encoding)


def _seekable(path: Path) -> IO[bytes]:
    file = open_bytes(path)
    if not isinstance(file, gzip.GzipFile):
        return file
    with file:
        return io.BytesIO(file.read())


def _parquet_batches(parquet: pq.ParquetFile, names: list[str]) -> Iterator[pl.DataFrame]:
    first = 1
    try:
        for batch in parquet.iter_batches(BATCH_ROWS):
            frame = pl.DataFrame(_flat(pa.table(batch)).rename_columns(names))
            yield frame.with_columns(pl.int_range(first, first + len(frame)).alias(ROW))
            first += len(frame)
    finally:
        parquet.close(force=True)


def _flat(table: pa.Table) -> pa.Table:
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table


def tidied(path: Path | str, batches: Iterator[pl.DataFrame], form: FileFormat) -> Iterator[pl.DataFrame]:
    with _as_bad_file(path):
        for batch in batches:
            batch = batch.with_columns(pl.col(pl.Categorical, pl.Enum, pl.Null).cast(pl.String))
            trimmed = pl.col(pl.String).str.strip_chars()
            batch = batch.with_columns(pl.when(~trimmed.is_in(["", *form.missing_values])).then(trimmed).name.keep())
            cells = [name for name in batch.columns if name != ROW]
            unwanted = pl.all_horizontal(pl.col(name).is_null() for name in cells) if cells else pl.lit(True)
            if len(cells) > 1 and all(batch.schema[name] == pl.String for name in cells):
                unwanted |= pl.all_horizontal(pl.col(name).eq_missing(name) for name in cells)
            yield batch.filter(~unwanted)


@contextmanager
def _as_bad_file(path: Path | str) -> Iterator[None]:
    """The libraries' own messages may quote a row, and so are not passed on."""
    try:
        yield
    except FileNotFoundError:
        raise BadFile(path, "there is no such file.") from None
    except (PermissionError, IsADirectoryError) as error:
        raise BadFile(path, f"it cannot be read: {error.strerror}.") from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise BadFile(path, "the gzip data is truncated or damaged.") from None
    except json.JSONDecodeError as error:
        raise BadFile(path, f"the JSON is truncated or damaged at line {error.lineno}.") from None
    except (UnicodeError, pa.ArrowException, OSError, CalamineError, csv.Error, pl.exceptions.PolarsError) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            reason = "it is not text in one encoding. Save it as UTF-8, or name its encoding in the setting `encoding`."
        elif "straddl" in str(error):
            reason = f"a row is longer than the limit of {MAX_ROW_BYTES >> 20} MB, or a quote is never closed."
        else:
            reason = "it is truncated or damaged, or is not CSV, JSON Lines, Parquet or Excel."
        raise BadFile(path, reason) from None
