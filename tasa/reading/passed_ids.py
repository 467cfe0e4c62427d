"""User ids that a program or a command line passed."""

from __future__ import annotations

import re
from collections.abc import Iterable

import polars as pl

from tasa.errors import TasaError
from tasa.reading.ids import parse_ids

_NEEDS_READING = re.compile(r"[\s.+]")  # spaces around an id, or the marks of a float


def user_ids(values: Iterable[object] | str | int) -> list[str | None]:
    """Ids that a program passed, as the text that ingest would have stored: 7, 7.0 and "7" are one user."""
    if not isinstance(values, pl.Series):
        single = isinstance(values, str) or not isinstance(values, Iterable)
        texts = [_spelled(value) for value in ([values] if single else values)]  # type: ignore[union-attr]
        if not _NEEDS_READING.search(valid_text("".join(filter(None, texts)))):
            return texts
        values = pl.Series("user_id", texts, pl.String)
    if values.dtype in (pl.String, pl.Categorical, pl.Enum):
        values = values.cast(pl.String).str.strip_chars()
    return parse_ids(values, "The request").to_list()


def valid_text(text: str) -> str:
    """JSON escapes and command lines can carry lone surrogates, which no table can hold."""
    try:
        text.encode()
    except UnicodeEncodeError:
        raise TasaError("The request holds text that is not valid Unicode.") from None
    return text


def _spelled(value: object) -> str | None:
    if isinstance(value, list | tuple | dict):
        raise TasaError("A user id must be text or an integer.")
    if isinstance(value, str):
        return value
    return None if str(value) in ("None", "nan", "<NA>") else str(value)
