"""Telling from a column's name and values what kind of attribute it is, and whether it should be one at all."""

from __future__ import annotations

import re

import polars as pl

from tasa.core.schema import Kind
from tasa.ingest.ids import as_text
from tasa.ingest.numbers import NumberReader, is_blank
from tasa.ingest.personal_data import strip_column
from tasa.ingest.table import ROW

_SAMPLE = 20_000
_CODE = re.compile(
    r"(?:^|_)(?:id|uid|uuid|guid|key|code|no|sku|zip|zipcode|postcode|mcc|type|kind|category|class|group|status|state"
    r"|country|region|city|store|branch|channel|platform|os|device|browser|environment|currency|brand|department)$"
)
_PROSE = re.compile(r"title|query|search|desc|text|comment|subject|message|review|keyword|tags|(?:item|product)_name")
_PERSONAL = re.compile(
    r"(?:^|_)(?:e_?mail|phone|mobile|tel|fax|ip|address|street|zip|zipcode|postal|postcode|lat|latitude|lon|lng|longitude"
    r"|birth\w*|dob|age|gender|sex|race|ethnicity|religion|ssn|passport|iban|card|password|token|secret|cookie|agent"
    r"|surname|username|(?:first|last|full|given|family|user|customer|contact|billing|shipping)_?name|^name)(?:_|$)"
)


def infer_kind(column: pl.Series, neighbours: pl.DataFrame | None = None) -> Kind | None:
    """None for a column that is empty, or that holds times: those may lie after the event.

    If its `neighbours` have types, then whoever stored whole numbers as text meant them as codes.
    """
    values = _sample(column)
    if values.is_empty() or column.dtype.is_temporal():
        return None
    text, name = as_text(values), _words(column.name)
    if text.str.contains(r"^\d{4}-\d\d-\d\d|^\d\d?[./-]\d\d?[./-](?:19|20)\d\d").all():
        return None
    has_types = neighbours is not None and any(
        dtype != pl.String for dtype in neighbours.drop(ROW, strict=False).dtypes
    )
    is_coded = has_types and column.dtype == pl.String and text.str.contains(r"^\d{1,8}$").all()
    if column.dtype == pl.Boolean or is_coded or _CODE.search(name):
        return "category"
    numbers = NumberReader().parse(values)
    if numbers.count() >= 0.95 * len(values) and not text.str.contains(r"^0\d").any():
        is_epoch = re.search(r"time|date|(?:^|_)(?:at|ts)$", name) and (numbers > 5e8).all()
        return None if is_epoch else "number"
    distinct = text.unique()
    words = distinct.str.count_matches(r"\S+").sum() / len(distinct)
    return "text" if (words > 1 and _PROSE.search(name)) or (words >= 2.5 and len(distinct) > 100) else "category"


def is_worth_proposing(column: pl.Series) -> bool:
    """Not a constant, an id, or anything that looks personal."""
    kind, text, name = infer_kind(column), as_text(_sample(column)), _words(column.name)
    if kind is None or text.n_unique() < 2 or _PERSONAL.search(name):
        return False
    is_id = re.search(r"(?:^|_)(?:id|uid|uuid|guid|key|no|number|index)$", name) is not None
    is_nearly_unique = kind == "category" and text.n_unique() > max(20, len(text) / 2)
    is_personal = kind != "number" and (strip_column(text) != text).sum() > len(text) / 10
    return not (is_id or is_nearly_unique or is_personal)


def _sample(column: pl.Series) -> pl.Series:
    """Spread over the whole column."""
    filled = column.drop_nulls()
    filled = filled.gather_every(1 + len(filled) // _SAMPLE)
    return filled.filter(~is_blank(filled))


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", name).strip("_").lower()
