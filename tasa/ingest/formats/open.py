"""Opening a file by what is in it, whatever it is called."""

from __future__ import annotations

import csv
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path, PurePath, PurePosixPath
from typing import cast

import polars as pl
import pyarrow as pa
from python_calamine import CalamineError

from tasa.config import FileFormat
from tasa.core.errors import BadFile
from tasa.ingest.discovery import is_data, partition_of
from tasa.ingest.formats.delimited import MAX_ROW_BYTES, open_delimited
from tasa.ingest.formats.json_lines import open_json
from tasa.ingest.formats.text import encoding_of, open_bytes, open_seekable, open_text
from tasa.ingest.formats.typed import open_parquet
from tasa.ingest.formats.workbook import open_workbook
from tasa.ingest.table import ROW, Table

_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_AS_SOURCE = "Give it as a source's `url: {}:///PATH`, with a `table`"
_CONVERT = "Export it as Parquet or CSV"
_UNREAD = {  # by where a format's mark stands, and the mark
    (0, b"SQLite format 3"): ("a SQLite database", _AS_SOURCE.format("sqlite")),
    (8, b"DUCK"): ("a DuckDB database", _AS_SOURCE.format("duckdb")),
    (0, b"Obj\x01"): ("an Avro file", _CONVERT),
    (0, b"ARROW1"): ("an Arrow or Feather file", _CONVERT),
    (0, b"\x89HDF"): ("an HDF5 file", _CONVERT),
    (0, b"<?xml"): ("an XML file", _CONVERT),
    (0, b"%PDF"): ("a PDF", _CONVERT),
    (0, b"PGDMP"): ("a PostgreSQL dump", "Restore it, and give the database as a source's `url`"),
    (257, b"ustar"): ("a tar archive", "Unpack it"),
    (0, b"7z\xbc\xaf"): ("a 7-Zip archive", "Unpack it"),
    (0, b"Rar!\x1a"): ("a RAR archive", "Unpack it"),
    (0, b"\xff\x06\0\0sNaPpY"): ("compressed with Snappy", "Unpack it"),
    **{
        (0, b"ORC" + bytes([next_byte])): ("an ORC file", _CONVERT)
        for next_byte in (*range(9), *range(10, 32), *range(128, 256))
    },
    **{(0, bytes([0x80, protocol])): ("a Python pickle", _CONVERT) for protocol in range(2, 6)},
}


def open_table(path: Path, expected: Collection[str], form: FileFormat) -> Table:
    """`expected` are the columns that tell the header from a title above it.

    Text comes trimmed, with null for an empty cell. Blank rows and repeats of the header are left out.
    """
    with as_bad_file(path):
        table = _open(path, expected, form)
    table.batches = tidied(path, table.batches, form)
    return table


def _open(path: Path, expected: Collection[str], form: FileFormat) -> Table:
    with open_bytes(path) as file:
        start = file.read(262)
    for (place, mark), (what, cure) in _UNREAD.items():
        if start[place:].startswith(mark):
            raise BadFile(path, f"it is {what}, which tasa does not read as a file. {cure}.")
    if start.startswith(b"PAR1") or path.suffix == ".parquet":
        return open_parquet(path, expected, form)
    if start.startswith((_ZIP, _OLD_EXCEL)) or path.suffix == ".xlsx":
        with open_seekable(path) as file:
            if start.startswith(_ZIP) and not {"[Content_Types].xml", "mimetype"} & {*zipfile.ZipFile(file).namelist()}:
                return _open_archive(path, expected, form)
            file.seek(0)
            return open_workbook(path, file, expected, form)
    encoding = form.encoding or encoding_of(path)
    with open_text(path, encoding) as text:
        opening = "".join(text.read(4096).split())
    if opening.startswith(('{"', "[{", "[]")) or {".jsonl", ".ndjson"}.intersection(path.suffixes):
        return open_json(path, expected, form, encoding)
    return open_delimited(path, expected, form, encoding)


def _open_archive(path: Path, expected: Collection[str], form: FileFormat) -> Table:
    """The data files of a zip archive as one table, whose rows are numbered on from file to file."""
    table = Table(path, [], iter(()), typed=True)

    def batches() -> Iterator[pl.DataFrame]:
        before = 0
        with open_seekable(path) as file, zipfile.ZipFile(file) as archive:
            if any(entry.flag_bits & 1 for entry in archive.infolist()):
                raise BadFile(path, "it is a zip archive with a password. Unpack it.")
            for name in sorted(name for name in archive.namelist() if name[-1] != "/" and is_data(PurePosixPath(name))):
                try:
                    member, last = _open(cast("Path", zipfile.Path(archive, name)), expected, form), before
                    for batch in with_partition(member, PurePosixPath(name)).batches:
                        table.retyped |= member.retyped
                        yield (batch := batch.with_columns(pl.col(ROW) + before))
                        last = max(0, last, *batch[ROW].tail(1))
                except BadFile as error:
                    raise BadFile(path, f"in {name}, {error.reason}") from None
                table.malformed += [(row + before, reason) for row, reason in member.malformed]
                before = max([last, *dict(table.malformed)])

    first = list(islice(rest := batches(), 1))
    table.columns, table.batches = [c for batch in first for c in batch.columns if c != ROW], chain(first, rest)
    return table


def with_partition(table: Table, path: PurePath) -> Table:
    """The keys of Hive's `key=value` folders become columns, unless the file has them itself."""
    values = {key: value for key, value in partition_of(path).items() if table.columns and not table.find(key)}
    columns = [pl.lit(value, pl.String).alias(key) for key, value in values.items()]
    table.columns, table.partition = [*table.columns, *values], list(values)
    table.batches = (batch.with_columns(columns) for batch in table.batches)
    return table


def tidied(path: Path | str, batches: Iterator[pl.DataFrame], form: FileFormat) -> Iterator[pl.DataFrame]:
    with as_bad_file(path):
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
def as_bad_file(path: Path | str) -> Iterator[None]:
    """The libraries' own messages may quote a row, and so are not passed on."""
    try:
        yield
    except FileNotFoundError:
        raise BadFile(path, "there is no such file.") from None
    except (PermissionError, IsADirectoryError) as error:
        raise BadFile(path, f"it cannot be read: {error.strerror}.") from None
    except (EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, zipfile.BadZipFile):
        raise BadFile(path, "its compressed data (gzip, zip or the like) is truncated or damaged.") from None
    except NotImplementedError:
        raise BadFile(path, "it is compressed or typed in a way that cannot be read. Export it again.") from None
    except (UnicodeError, pa.ArrowException, OSError, CalamineError, csv.Error, pl.exceptions.PolarsError) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            reason = "it is not text in one encoding. Save it as UTF-8, or name its encoding in the setting `encoding`."
        elif "straddl" in str(error):
            reason = f"a row is longer than the limit of {MAX_ROW_BYTES >> 20} MB, or a quote is never closed."
        else:
            reason = "it is truncated or damaged, or is not CSV, JSON Lines, Parquet or Excel."
        raise BadFile(path, reason) from None
