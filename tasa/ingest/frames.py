"""Polars and pandas frames, in and out. The caller's frame is never changed."""

from __future__ import annotations

import sys
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import polars as pl

from tasa.config import FileFormat
from tasa.core.errors import TasaError
from tasa.ingest.formats.open import tidied
from tasa.ingest.formats.typed import typed_table
from tasa.ingest.ids import spelled, valid_text
from tasa.ingest.table import Table

Frame = Any
_BATCH_ROWS = 1 << 19
_AS_TEXT = ("object", "extension<arrow.uuid>[pyarrow]")  # pandas types


def is_pandas(value: object) -> bool:
    pandas = sys.modules.get("pandas")  # whoever has a pandas object has imported it
    return pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series | pandas.Index)


def to_polars(frame: Frame, names: list[str] | None = None) -> pl.DataFrame:
    """Only the columns `names` are converted, so the others may hold anything."""
    if isinstance(frame, list):
        keys = dict.fromkeys(key for record in frame for key in record)
        return pl.DataFrame([_texts(key, [record.get(key) for record in frame]) for key in keys])
    if isinstance(frame, pl.DataFrame):
        return frame.select(frame[name] for name in names or frame.columns)
    if not (is_pandas(frame) and frame.ndim == 2):
        raise TasaError(f"Expected a Polars or pandas DataFrame, not {type(frame).__name__}.")
    if not names and len(set(map(str, frame.columns))) < len(frame.columns):
        raise TasaError("Two of the frame's columns have the same name. Rename one.")
    columns = {str(name): column for name, column in frame.items()}
    chosen = {name: columns[name] for name in names or columns}
    return pl.DataFrame(
        _texts(name, column.where(column.notna(), None)) if str(column.dtype) in _AS_TEXT else pl.Series(name, column)
        for name, column in chosen.items()
    )


def append_columns(frame: Frame, columns: pl.DataFrame) -> Frame:
    """A new column whose name the frame already has gets the prefix `tasa_`."""
    while taken := [name for name in columns.columns if name in frame.columns]:
        columns = columns.rename({name: f"tasa_{name}" for name in taken})
    if is_pandas(frame):
        return sys.modules["pandas"].concat([frame, columns.to_pandas().set_axis(frame.index)], axis=1)
    return frame.hstack(columns)


def _texts(name: str, values: Any) -> pl.Series:
    """Values of mixed types, as a CSV would hold them."""
    return pl.Series(
        valid_text(name), [None if value is None else valid_text(spelled(value)) for value in values], pl.String
    )


@dataclass(frozen=True)
class FrameInput:
    """A frame that was passed in, to be read as a file would be."""

    frame: pl.DataFrame
    name: str = "The frame"

    def open(self, expected: Collection[str] = (), form: FileFormat | None = None) -> Table:
        form = form or FileFormat()
        table = typed_table(self.name, [self.frame.clear(), *self.frame.iter_slices(_BATCH_ROWS)], expected, form)
        table.batches = tidied(self.name, table.batches, form)
        return table

    def __str__(self) -> str:
        return self.name


def like(given: object, answer: pl.DataFrame) -> Frame:
    """The answer as the kind of frame that the caller gave."""
    return answer.to_pandas() if is_pandas(given) else answer
