"""Writing a result as Parquet or CSV, a part at a time. The file appears whole or not at all."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from tasa.core.errors import TasaError
from tasa.core.files import replacing


def check_output(path: Path) -> None:
    if path.suffix.lower() not in (".parquet", ".csv"):
        raise TasaError(f"{path}: the output's name must end in .parquet or .csv.")


def write_frames(frames: Iterable[pl.DataFrame | pa.Table], path: Path) -> int:
    """Takes at least one frame, which may be empty. Returns the number of rows."""
    check_output(path)
    with replacing(path) as draft:
        if path.suffix.lower() == ".csv":
            return sum(_write_csv(map(pl.DataFrame, frames), draft))
        return sum(_write_parquet((f.to_arrow() if isinstance(f, pl.DataFrame) else f for f in frames), draft))


def _write_parquet(tables: Iterator[pa.Table], path: Path) -> Iterator[int]:
    first = next(tables)
    texts = [field.name for field in first.schema if field.type in (pa.string(), pa.large_string())]
    with pq.ParquetWriter(path, first.schema, use_dictionary=texts) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
            yield len(table)


def _write_csv(frames: Iterator[pl.DataFrame], path: Path) -> Iterator[int]:
    text = pl.col(pl.String)
    # A spreadsheet would run these as formulas; the apostrophe keeps them text.
    is_formula = text.str.contains(r"^[=+\-@\t\r]") & ~text.str.contains(r"^-[0-9]+(?:\.[0-9]+)?$")
    with path.open("wb") as file:
        for index, frame in enumerate(frames):
            terms = pl.col(pl.List(pl.String)).list.join("; ")
            frame = frame.with_columns(terms).with_columns(
                pl.when(is_formula).then("'" + text).otherwise(text).name.keep()
            )
            lists = [name for name, dtype in frame.schema.items() if dtype == pl.List]
            frame = frame.with_columns(
                ("[" + pl.col(name).cast(pl.List(pl.String)).list.join(",") + "]").alias(name) for name in lists
            )
            frame.write_csv(file, include_header=index == 0, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ")
            yield len(frame)
