"""Lines, tables and JSON on the terminal. Users' text is never read as markup."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

_console = Console(markup=False, highlight=False, emoji=False)
if not _console.is_terminal:
    _console.width = 200


def line(text: str) -> None:
    _console.print(_printable(text), soft_wrap=True)


def as_json(content: Any) -> None:
    def plain(value: Any) -> Any:
        return asdict(value) if hasattr(value, "__dataclass_fields__") else value.isoformat()

    print(json.dumps(content, indent=2, default=plain))


def table(headers: Sequence[str], rows: Iterable[Sequence[Any]], title: str | None = None) -> None:
    cells = [["" if cell is None else _printable(str(cell)) for cell in row] for row in rows]
    columns = [
        Column(
            _printable(header), justify="right" if _is_numbers(row[index] for row in cells) else "left", overflow="fold"
        )
        for index, header in enumerate(headers)
    ]
    if title:
        line(title)
    shown = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for row in cells:
        shown.add_row(*row)
    _console.print(shown, "")


def _is_numbers(cells: Iterable[str]) -> bool:
    return all(re.fullmatch(r"[-+\d.,% ]*", cell) for cell in cells)


def _printable(text: str) -> str:
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)
