"""Reading what only the whole input settles: the order of day and month, and the decimal mark."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from tasa.config import FileFormat, changed
from tasa.ingest.numbers import NumberReader
from tasa.ingest.times import TimeReader

T = TypeVar("T")
F = TypeVar("F", bound=FileFormat)

SettingName = Callable[[str], str]
"""How a message names a setting to the user: as a flag, a key of tasa.yaml, or an argument."""


def as_argument(name: str) -> str:
    return f"`{name}=`"


class Parser:
    """The readers of one pass over one input."""

    def __init__(self, form: FileFormat) -> None:
        self.times = TimeReader(form)
        self.numbers = NumberReader(form.decimal)

    @property
    def in_doubt(self) -> bool:
        return self.times.in_doubt or self.numbers.in_doubt


def read_settled(read: Callable[[F, Parser], T], form: F, origin: object, setting: SettingName) -> T:
    """`read` goes through the input with the parser. If its first guesses prove wrong, it is called once more."""
    result = read(form, parser := Parser(form))
    order = parser.times.settle_date_order(origin, form.date_order, setting("date_order"))
    decimal = parser.numbers.settled(origin, setting("decimal"))
    misread_dates = parser.times.ambiguous and order != (form.date_order or "dmy")
    if misread_dates or decimal != (form.decimal or "."):
        form = changed(form, date_order=order, decimal=decimal if parser.numbers.open_question else None)
        return read(form, Parser(form))
    return result
