"""Typed rows, from Parquet, a table, a database or a frame. Each value keeps its meaning."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from tasa.config import FileFormat
from tasa.ingest.formats.text import open_seekable
from tasa.ingest.table import ROW, Table, is_within, plain, time_names, unique_names

BATCH_ROWS = 1 << 20


def open_parquet(path: Path, expected: Collection[str], form: FileFormat) -> Table:
    """Spark's INT96 times are instants, although Arrow reads them with no zone."""
    with open_seekable(path) as file:
        parquet = pq.ParquetFile(file, coerce_int96_timestamp_unit="us")
        schema, instants = parquet.schema_arrow, [c.path for c in parquet.schema if c.physical_type == "INT96"]

    def batches() -> Iterator[pa.Table]:
        with open_seekable(path) as file:
            rows = pq.ParquetFile(file, coerce_int96_timestamp_unit="us").iter_batches(BATCH_ROWS)
            yield from map(pa.table, rows)

    table = typed_table(path, chain([schema.empty_table()], batches()), expected, form)
    table.batches = (
        batch.with_columns(
            pl.col(name).dt.replace_time_zone("UTC") for name in instants if batch.schema.get(name) == pl.Datetime
        )
        for batch in table.batches
    )
    table.retyped |= dict.fromkeys(instants if form.timezone != "UTC" else (), str)
    return table


def typed_table(
    name: Path | str, parts: Iterable[pa.Table | pl.DataFrame], expected: Collection[str], form: FileFormat
) -> Table:
    """The first part gives the columns, and may be empty."""
    table = Table(name, [], iter(()), typed=True)

    def numbered() -> Iterator[pl.DataFrame]:
        first = 1
        for part in parts:
            rows = _from_arrow(part, table) if isinstance(part, pa.Table) else part
            for column, dtype in rows.schema.items():
                if isinstance(dtype, pl.Decimal) and dtype.scale > 1:
                    table.retyped[column] = partial(_with_places, dtype.scale)
            yield _one_event_each(rows.with_columns(pl.int_range(first, first + len(rows)).alias(ROW)), expected, form)
            first += len(part)

    batches = numbered()
    head = next(batches)
    table.columns, table.batches = head.drop(ROW).columns, filter(len, chain([head], batches))
    return table


def _one_event_each(rows: pl.DataFrame, expected: Collection[str], form: FileFormat) -> pl.DataFrame:
    """Nested names are joined by dots. A list is unfolded if it holds an expected column, or beside a list of times."""
    while nested := [name for name, dtype in rows.schema.items() if dtype == pl.Struct]:
        rows = rows.unnest(nested, separator=".")
    lists = [name for name, dtype in rows.schema.items() if dtype in (pl.List, pl.Array)]
    for name in lists:
        if rows.schema[name].inner == pl.Struct and is_within(expected, name):  # type: ignore[attr-defined]
            return _one_event_each(rows.explode(name), expected, form)
        if plain(name) in time_names(form):
            lengths = rows.select(pl.col(one).cast(pl.List(rows.schema[one].inner)).list.len() for one in lists)  # type: ignore[attr-defined]
            return rows.explode([one for one in lists if lengths[one].equals(lengths[name])])
    return rows


def _from_arrow(part: pa.Table, table: Table) -> pl.DataFrame:
    """Polars would take a UUID for bytes."""
    while any(pa.types.is_struct(field.type) for field in part.schema):
        part = part.flatten()
    part = part.rename_columns(unique_names(part.column_names))
    uuids = [field.name for field in part.schema if field.type == pa.uuid()]
    table.retyped |= dict.fromkeys(uuids, lambda text: text.replace("-", ""))
    dashed = (
        pl.col(name).bin.encode("hex").str.replace(r"^(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-") for name in uuids
    )
    return pl.DataFrame(part).with_columns(dashed)


def _with_places(scale: int, text: str) -> str:
    return f"{text}.{'0' * scale}"
