"""JSON objects, in lines, joined or in an array. Numbers stay the text that was written; nested keys get dots."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Iterator
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import polars as pl

from tasa.config import FileFormat
from tasa.core.errors import BadFile
from tasa.ingest.formats.text import open_text
from tasa.ingest.table import BATCH_ROWS, ROW, Table, is_within, plain, time_names

_decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda name: None).raw_decode
_SPACE = re.compile(r"\s*")


def open_json(path: Path, expected: Collection[str], form: FileFormat, encoding: str) -> Table:
    malformed: list[tuple[int, str]] = []
    times, holds_events = time_names(form), cache(partial(is_within, expected))
    records = _records(path, encoding, malformed)
    batches = _batches((row, event) for row, record in records for event in _events(record, holds_events, times))
    first = list(islice(batches, 1))
    columns = [name for frame in first for name in frame.columns if name != ROW]
    return Table(path, columns, chain(first, batches), malformed, typed=True)


def _records(path: Path, encoding: str, malformed: list[tuple[int, str]]) -> Iterator[tuple[int, dict[str, Any]]]:
    """An array, or objects that are spread over lines, are read whole and numbered. Other rows are numbered by line."""
    with open_text(path, encoding) as file:
        is_whole = re.match(r"\s*(?:\[|\{\s*\n)", file.read(4096)) is not None
    with open_text(path, encoding) as file:
        number = 0
        for line, text in enumerate([file.read()] if is_whole else file, 1):
            try:
                for value in _values(text):
                    for record in value if isinstance(value, list) and is_whole else [value]:
                        number = max(number + 1, line)
                        if isinstance(record, dict):
                            yield number, record
                        else:
                            malformed.append((number, "not a JSON object"))
            except (json.JSONDecodeError, RecursionError) as error:
                # Past a fault in a stream with no line breaks, there is no telling where the next object begins.
                if is_whole or text.count("}{") > 1:
                    at = line - 1 + getattr(error, "lineno", 1)
                    raise BadFile(path, f"the JSON is truncated or damaged at line {at}.") from None
                malformed.append((number := max(number + 1, line), "not a JSON object"))


def _values(text: str) -> Iterator[Any]:
    place = 0
    while (place := _SPACE.match(text, place).end()) < len(text):  # type: ignore[union-attr]
        value, place = _decode(text, place)
        yield value


def _events(record: dict[str, Any], holds_events: Callable[[str], bool], times: list[str]) -> Iterator[dict[str, Any]]:
    """A list is unfolded if it holds an expected column, or beside a list of times."""
    flat = _flat(record)
    lists = {key: value for key, value in flat.items() if isinstance(value, list)}
    for key, items in lists.items():
        if holds_events(key):
            rest = {name: value for name, value in flat.items() if name != key}
            for item in items:
                yield from _events({**rest, key: item}, holds_events, times)
            return
        if plain(key) in times:
            beside = {name: values for name, values in lists.items() if len(values) == len(items)}
            yield from (flat | {name: values[place] for name, values in beside.items()} for place in range(len(items)))
            return
    yield flat


def _batches(records: Iterator[tuple[int, dict[str, Any]]]) -> Iterator[pl.DataFrame]:
    names: dict[str, None] = {}
    while chunk := list(islice(records, BATCH_ROWS)):
        rows = [record for _, record in chunk]
        names.update(dict.fromkeys(chain.from_iterable(rows)))
        columns = [pl.Series(name, [_text(row.get(name)) for row in rows], pl.String) for name in names]
        yield pl.DataFrame([*columns, pl.Series(ROW, [number for number, _ in chunk])])


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat.update(_flat(value, f"{prefix}{key}."))
        else:
            flat[prefix + key] = value
    return flat


def _text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value)
