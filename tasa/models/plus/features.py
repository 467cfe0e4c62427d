"""What each feature of the model is, so that a column can be named, and found again in an earlier model."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from tasa.core.options import Dimension, Names
from tasa.core.trails import UNKNOWN, Array
from tasa.models.base import Earlier
from tasa.models.plus.tokens import Tokens, earlier_tokens

_TERMS = 5
_MIN_TERM = 0.25  # of a column's heaviest weight
_MIN_NAMED = 0.6


class Kind(IntEnum):
    """Stored with models: add new kinds at the end."""

    TOKEN = 0
    WORD = 1
    TRANSITION = 2
    RECENCY = 3
    LEVEL = 4
    LAST = 5
    HIGHEST = 6
    LOWEST = 7
    EXTREMES = 8
    COUNT = 9
    TOTAL = 10
    RETURNS = 11
    EVENTS = 12
    VISITS = 13


_WORDING = {
    Kind.TOKEN: ("taste", "{token}"),
    Kind.WORD: ("words", "{word}"),
    Kind.TRANSITION: ("order", "{token} then {second}"),
    Kind.RECENCY: ("recency", "{token}"),
    Kind.LEVEL: ("levels", "level of {measure}"),
    Kind.LAST: ("levels", "last {measure}"),
    Kind.HIGHEST: ("levels", "highest {measure}"),
    Kind.LOWEST: ("levels", "lowest {measure}"),
    Kind.EXTREMES: ("levels", "unusual {measure}"),
    Kind.COUNT: ("levels", "count of {counted}"),
    Kind.TOTAL: ("levels", "total {measure}"),
    Kind.RETURNS: ("forecast", "returns"),
    Kind.EVENTS: ("forecast", "events"),
    Kind.VISITS: ("forecast", "visits"),
}


def feature_table(
    kind: Array | int, token: Array | int = 0, second: Array | int = 0, word: Array | int = 0, number: Array | int = 0
) -> Array:
    """A row for each feature. 0 is none, so number columns count from 1."""
    return np.column_stack(np.broadcast_arrays(kind, token, second, word, number)).astype(np.int32)


def earlier_weights(table: Array, earlier: Earlier, earlier_table: Array, weights: Array) -> Array:
    """The earlier model's `weights`, moved from the rows of its table to those of `table`; zero for a new feature."""
    if not weights.size:
        return np.zeros((len(table), 0), np.float32)
    token, moved = earlier_tokens(earlier), table.copy()
    for field, ids in enumerate((token, token, earlier.word, np.append(0, earlier.number + 1)), start=1):
        found = ids[table[:, field]]
        moved[:, field] = np.where((found == UNKNOWN) & (table[:, field] != UNKNOWN), -1, found)
    rows = {key: row for row, key in enumerate(map(bytes, earlier_table))}
    index = np.array([rows.get(key, -1) for key in map(bytes, moved)], np.int64)
    return np.vstack([weights, np.zeros((1, weights.shape[1]), weights.dtype)])[index]


@dataclass(frozen=True)
class Namer:
    """Puts features and columns into words."""

    names: Names
    tokens: Tokens

    def token(self, token: int) -> str:
        if token < self.tokens.activities:
            return self.names.activities[token]
        category = self.names.categories[token - self.tokens.activities + 1]
        columns, column = self.names.category_columns, self.tokens.column[token]
        return f"{columns[column - 1]} {category}" if column and len(columns) > 1 else category

    def measure(self, number: int, token: int) -> str:
        """A number column, on the events of one token or on all. A lone `value` needs no name beside an activity."""
        column = self.names.number_columns[number - 1]
        if token == UNKNOWN:
            return column
        is_implied = self.names.number_columns == ["value"] and token < self.tokens.activities
        return self.token(token) if is_implied else f"{column} of {self.token(token)}"

    def feature(self, row: Array) -> str:
        kind, token, second, word, number = row.tolist()
        return _WORDING[kind][1].format(
            token=self.token(token),
            second=self.token(second),
            word=self.names.words[word] if word else "",
            measure=self.measure(number, token) if number else "",
            counted=self.token(token) if token or not number else self.measure(number, token),
        )

    def columns(self, table: Array, weights: Array, part: str | None = None) -> list[Dimension]:
        """Each column is named after its heaviest features. `part` is by default that of the very heaviest."""
        dimensions = []
        for column in weights.T:
            size = np.abs(column)
            rows = np.argsort(-size, kind="stable")[:_TERMS]
            rows = rows[size[rows] >= _MIN_TERM * size[rows[0]]]
            # Two number columns of the same events have the same count, which is named once.
            terms = list(dict.fromkeys(("less " if column[row] < 0 else "") + self.feature(table[row]) for row in rows))
            own = part or _WORDING[table[rows[0], 0]][0]
            named = ", ".join(terms[: min(2, int((size[rows] >= _MIN_NAMED * size[rows[0]]).sum()))])
            dimensions.append(Dimension(named if own == "levels" else f"{own}: {named}", own, terms))
        return dimensions


def with_distinct_names(dimensions: list[Dimension]) -> list[Dimension]:
    """A name that comes again is numbered."""
    seen: Counter[str] = Counter()
    distinct = []
    for dimension in dimensions:
        name = dimension.name
        while seen[name]:
            seen[dimension.name] += 1
            name = f"{dimension.name} ({seen[dimension.name]})"
        seen[name] += 1
        distinct.append(replace(dimension, name=name))
    return distinct
