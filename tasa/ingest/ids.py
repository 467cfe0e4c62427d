"""Any column as text, and ids as exact text, whether they come from a file or from a program."""

from __future__ import annotations

import re
from collections.abc import Iterable
from decimal import Decimal

import polars as pl

from tasa.core.errors import BadFile, TasaError

MAX_ID_LENGTH = 1_000
_NEEDS_READING = re.compile(r"[\s.+]")  # spaces around an id, or the marks of a float


def as_text(column: pl.Series) -> pl.Series:
    """The column as a CSV would hold it. An all-digit value loses a trailing `.0`, which pandas adds to integers."""
    dtype = column.dtype
    if dtype.is_integer():
        return column.cast(pl.String)
    if dtype.is_float():
        column = column.fill_nan(None)
        whole = column.set(((column != column.round()) | (column.abs() >= 2**63)).fill_null(False), None)
        return whole.cast(pl.Int64).cast(pl.String).fill_null(column.cast(pl.String))
    if dtype.is_decimal():
        return column.cast(pl.String).str.replace(r"\.0*$|(\.\d*[1-9])0+$", "$1")
    if dtype == pl.Binary:
        column = pl.Series(column.name, [value and _bytes_as_text(value) for value in column], pl.String)
    elif dtype.is_nested() or dtype in (pl.Duration, pl.Object):
        column = pl.Series(column.name, [None if v is None else str(v) for v in column.to_list()], pl.String)
    text = column.cast(pl.String)
    return text.str.replace(r"^(-?[0-9]+)\.0$", "$1") if text.str.ends_with(".0").any() else text


def _bytes_as_text(value: bytes) -> str:
    return value.decode() if value.isascii() and value.decode().isprintable() else value.hex()


def parse_ids(column: pl.Series, origin: object) -> pl.Series:
    """Ids that went through a float and may have lost digits are refused: two users could have become one."""
    if column.dtype.is_float():
        rounded = column.filter(column.fill_nan(0).abs() >= 2 ** (53 if column.dtype == pl.Float64 else 24))
    elif column.dtype == pl.String:
        floats = column.filter(column.str.contains(r"^-?(?:[0-9]{16,}\.0|[0-9](?:[.,][0-9]+)?[eE]\+[0-9]{2})$"))
        rounded = floats.filter(~floats.str.ends_with(".0") | (floats.cast(pl.Float64, strict=False).abs() >= 2**53))
    else:
        rounded = column.clear()
    if len(rounded):
        raise BadFile(
            origin,
            f"the column {column.name!r} holds ids as floating-point numbers, such as {rounded[0]}, "
            "which have lost digits. Export it again as text or as integers.",
        )
    return as_text(column)


def user_ids(values: Iterable[object] | str | int) -> list[str | None]:
    """Ids that a program passed, as the text that ingest would have stored: 7, 7.0 and "7" are one user."""
    if not isinstance(values, pl.Series):
        single = isinstance(values, str) or not isinstance(values, Iterable)
        texts = [_id_text(value) for value in ([values] if single else values)]  # type: ignore[union-attr]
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


def _id_text(value: object) -> str | None:
    if isinstance(value, list | tuple | dict):
        raise TasaError("A user id must be text or an integer.")
    if isinstance(value, str):
        return value
    return None if str(value) in ("None", "nan", "<NA>") else spelled(value)


def spelled(value: object) -> str:
    """A Python value as text. A decimal loses its trailing zeros, as it does in a typed column."""
    text = format(value, "f") if isinstance(value, Decimal) else str(value)
    return text.rstrip("0").rstrip(".") if isinstance(value, Decimal) and "." in text else text
