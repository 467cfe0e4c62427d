"""JSON Lines, or one JSON array of objects. Numbers stay the text that was written; nested keys are joined by dots."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import polars as pl

from tasa.ingest.formats.text import open_text
from tasa.ingest.table import BATCH_ROWS, ROW, Table

_decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda name: None).decode


def open_json(path: Path, encoding: str) -> Table:
    malformed: list[tuple[int, str]] = []
    batches = _batches(_records(path, encoding, malformed))
    first = list(islice(batches, 1))
    columns = [name for frame in first for name in frame.columns if name != ROW]
    return Table(path, columns, chain(first, batches), malformed, typed=True)


def _records(path: Path, encoding: str, malformed: list[tuple[int, str]]) -> Iterator[tuple[int, dict[str, Any]]]:
    with open_text(path, encoding) as file:
        is_array = file.read(4096).lstrip().startswith("[")
        file.seek(0)
        for number, item in enumerate(_decode(file.read()) if is_array else file, 1):
            try:
                record = item if is_array else _decode(item)
            except (ValueError, RecursionError):
                record = None
            if isinstance(record, dict):
                yield number, record
            elif is_array or item.strip():
                malformed.append((number, "not a JSON object"))


def _batches(records: Iterator[tuple[int, dict[str, Any]]]) -> Iterator[pl.DataFrame]:
    names: dict[str, None] = {}
    while chunk := list(islice(records, BATCH_ROWS)):
        rows = [_flat(record) for _, record in chunk]
        names.update(dict.fromkeys(chain.from_iterable(rows)))
        columns = [pl.Series(name, [row.get(name) for row in rows], pl.String) for name in names]
        yield pl.DataFrame([*columns, pl.Series(ROW, [number for number, _ in chunk])])


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, str | None]:
    flat: dict[str, str | None] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat.update(_flat(value, f"{prefix}{key}."))
        else:
            flat[prefix + key] = value if value is None or isinstance(value, str) else json.dumps(value)
    return flat
