"""An opened file of any format: named columns, and rows a batch at a time."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from tasa.config import FileFormat
from tasa.core.errors import BadFile

ROW = "\0row"
"""The column that numbers the rows as a spreadsheet or an editor would."""

BATCH_ROWS = 1 << 18
HEADER_SEARCH_ROWS = 100


def plain(name: str) -> str:
    """`User ID `, `userId` and `user_id` are one name."""
    return re.sub(r"[\W_]+", "", name).casefold()


def is_within(expected: Collection[str], parent: str) -> bool:
    """Whether an expected column is nested in this one."""
    return any(plain(name.rpartition(".")[0]).startswith(plain(parent)) for name in expected if "." in name)


def time_names(form: FileFormat) -> list[str]:
    return [plain(name) for name in getattr(form, "time_columns", [form.time_column])]


@dataclass
class Table:
    path: Path | str
    columns: list[str]
    batches: Iterator[pl.DataFrame]
    malformed: list[tuple[int, str]] = field(default_factory=list)  # row and reason; filled as the batches are read
    typed: bool = False  # the format names its own columns, so the first row cannot be mistaken for them
    # The columns whose type release 0.2.0 read differently, each with how it spelled an id.
    retyped: dict[str, Callable[[str], str]] = field(default_factory=dict)
    partition: list[str] = field(default_factory=list)  # the columns that come from the file's folders

    def find(self, name: str) -> str | None:
        """The file's own spelling of a column."""
        matches = [column for column in self.columns if plain(column) == plain(name)]
        if len(matches) > 1 and (name not in matches or name + "_" in matches):
            raise BadFile(self.path, f"more than one column is called {name!r}. Rename all but one.")
        return name if name in matches else next(iter(matches), None)

    def require(self, name: str, setting: str) -> str:
        if (column := self.find(name)) is not None:
            return column
        raise BadFile(self.path, no_such_column(name, self.columns, setting, has_header=self.typed))


def no_such_column(name: str, columns: Sequence[str], setting: str, *, has_header: bool = False) -> str:
    # A first row of data must not reach the logs under the name of a header.
    if not has_header and any(re.search(r"@|^\W*\d|\d{4}|[\x00-\x08]", column) for column in columns):
        found = "The file seems to have no header; if so, name its columns with the setting `columns`"
    else:
        found = "Its columns are " + ", ".join(repr(column[:40]) for column in columns[:30])
    return f"there is no column {name!r}. {found}. Name the right one with {setting}."


def find_header(rows: Sequence[Sequence[str]], expected: Collection[str]) -> tuple[int, int]:
    """Which of a file's first rows is the header, and how many of the expected names it holds.

    It is the first row with the most expected names. With none anywhere, it is the first that is as full as most.
    """
    names = {plain(name) for name in expected}
    matches = [len(names.intersection(map(plain, row))) for row in rows]
    if best := max(matches, default=0):
        return matches.index(best), best
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = max(Counter(count for count in filled if count).items(), key=lambda item: item[::-1], default=(0, 0))[0]
    return next((index for index, count in enumerate(filled) if count >= usual), 0), 0


def unique_names(header: Iterable[str]) -> list[str]:
    names: list[str] = []
    for index, cell in enumerate(header):
        name = cell.strip().strip("\ufeff") or f"Unnamed: {index}"
        while name in names:
            name += "_"
        names.append(name)
    return names


def is_index(column: str) -> bool:
    """Whether a column only numbers the rows of one export, as pandas and R write by default."""
    return re.fullmatch(r"Unnamed: \d+|__index_level_\d+__", column) is not None
