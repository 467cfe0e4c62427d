"""Writing a result as Parquet or CSV, a part at a time. The file appears whole or not at all."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from tasa.errors import TasaError
from tasa.store.files import replacing


def check_output(path: Path) -> None:
    if path.suffix.lower() not in (".parquet", ".csv"):
        raise TasaError(f"{path}: the output's name must end in .parquet or .csv.")


def write_frames(frames: Iterable[pl.DataFrame], path: Path) -> int:
    """Takes at least one frame, which may be empty. Returns the number of rows."""
    check_output(path)
    with replacing(path) as draft:
        write = _write_csv if path.suffix.lower() == ".csv" else _write_parquet
        return sum(write(iter(frames), draft))


def _write_parquet(frames: Iterator[pl.DataFrame], path: Path) -> Iterator[int]:
    first = next(frames)
    texts = [name for name, dtype in first.schema.items() if dtype == pl.String]
    with pq.ParquetWriter(path, first.head(0).to_arrow().schema, use_dictionary=texts) as writer:
        for frame in chain([first], frames):
            writer.write_table(frame.to_arrow())
            yield len(frame)


def _write_csv(frames: Iterator[pl.DataFrame], path: Path) -> Iterator[int]:
    text = pl.col(pl.String)
    # A spreadsheet would run these as formulas; the apostrophe keeps them text.
    is_formula = text.str.contains(r"^[=+\-@\t\r]") & ~text.str.contains(r"^-[0-9]+(?:\.[0-9]+)?$")
    with path.open("wb") as file:
        for index, frame in enumerate(frames):
            frame = frame.with_columns(pl.when(is_formula).then("'" + text).otherwise(text).name.keep())
            lists = [name for name, dtype in frame.schema.items() if dtype == pl.List]
            frame = frame.with_columns(
                ("[" + pl.col(name).cast(pl.List(pl.String)).list.join(",") + "]").alias(name) for name in lists
            )
            frame.write_csv(file, include_header=index == 0, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ")
            yield len(frame)
