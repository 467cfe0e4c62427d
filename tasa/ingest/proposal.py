"""Guessing a column mapping from a file's names and first rows, for `tasa init` to show."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import polars as pl

from tasa.config import Source
from tasa.core.errors import BadFile
from tasa.ingest.attributes import infer_kind, is_worth_proposing
from tasa.ingest.formats.open import open_table
from tasa.ingest.ids import as_text
from tasa.ingest.numbers import NumberReader
from tasa.ingest.table import ROW, is_index, plain
from tasa.ingest.times import TimeReader

_WHO = ["user", "customer", "client", "member", "account", "visitor", "household", "player", "patient", "person"]
_WHO += ["shopper", "subscriber", "device", "anonymous", "distinct", "case", "session", "visit"]
_WHAT = ["item", "product", "sku", "stock", "article", "movie", "track", "content", "page", "url", "path", "query"]
_NAMES = {
    "user_column": [*(who + end for who in _WHO for end in ("id", "", "no", "number", "key")), "uid", "login"],
    "time_column": ["timestamp", "eventtime", "datetime", "time", "ts", "createdat", "occurredat", "date"],
    "kind": ["activity", "event", "eventname", "eventtype", "action", "activitytype", "behavior", "type"],
    "item": [what + end for what in _WHAT for end in ("id", "code", "", "name")],
    "activity_name_column": [what + end for what in ("item", "product", "activity") for end in ("name", "title")],
    "category_column": ["category", "categoryid", "categorycode", "productcategory", "department", "genre", "brand"],
    "value_column": ["value", "amount", "revenue", "salesvalue", "total", "price", "unitprice"],
}


def propose_mapping(path: Path, given: Source) -> dict[str, Any]:
    """Whatever `given` already sets is kept."""
    table = open_table(path, [name for names in _NAMES.values() for name in names], given)
    rows = next(table.batches, pl.DataFrame({ROW: []})).head(10_000).drop(ROW)
    if rows.is_empty():
        raise BadFile(path, "it holds no rows to propose a mapping from.")
    mapping = given.model_dump(exclude_unset=True)
    taken = {
        plain(name)
        for role, value in mapping.items()
        if "column" in role
        for name in ([value] if isinstance(value, str) else value or [])
    }
    free = {plain(name): name for name in rows.columns if not is_index(name) and plain(name) not in taken}

    def named(role: str) -> list[str]:
        return [free[name] for name in _NAMES[role] if name in free]

    def pick(role: str, candidates: list[str]) -> None:
        if role not in mapping and candidates:
            mapping[role] = free.pop(plain(candidates[0]))

    times = [name for name in free.values() if _readable(TimeReader(given).parse(rows[name]), rows[name])]
    hinted = [name for name in times if "time" in plain(name) or "date" in plain(name)]
    pick("user_column", named("user_column") or [n for key, n in free.items() if any(who in key for who in _WHO)])
    pick("time_column", [n for n in (*named("time_column"), *hinted, *times) if n in times and plain(n) in free])
    pick("time_column", named("time_column"))
    pick("category_column", named("category_column"))
    pick("value_column", [n for n in named("value_column") if _readable(NumberReader().parse(rows[n]), rows[n])])
    if "activity_column" not in mapping:
        repeating = [name for name in free.values() if 1 < as_text(rows[name]).n_unique() <= max(2, len(rows) / 2)]
        parts = named("kind")[:1] + named("item")[:1] * ("activity" not in free)
        mapping["activity_column"] = parts or repeating[:1] or list(free.values())[:1]
    for name in mapping["activity_column"]:
        free.pop(plain(name), None)
    pick("activity_name_column", named("activity_name_column"))
    free.pop("eventid", None)
    if "attributes" not in mapping and (worthy := [name for name in free.values() if is_worth_proposing(rows[name])]):
        mapping["attributes"] = {name: infer_kind(rows[name], rows) for name in worthy}
    for role in ("user_column", "time_column", "activity_column"):
        if not mapping.get(role):
            table.require(role.removesuffix("_column"), f"--{role.replace('_', '-')}")
    return mapping


def _readable(parsed: pl.Series, written: pl.Series) -> bool:
    return parsed.count() > 0.5 * written.count()
