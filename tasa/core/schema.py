"""The columns of an event: a user, a time, an activity, and any number of named attributes.

An attribute's column is called after its kind and its name, as in `number__discount`, so a schema says all about it.
The attributes that `category_column` and `value_column` fill have short names, and are in every table.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from typing import Literal, cast

import pyarrow as pa

Kind = Literal["category", "number", "text"]

TIME = pa.timestamp("us", "UTC")
BUCKETS = 1 << 16
CATEGORIES = ["category", "category_2", "category_3", "category_4"]
STANDARD_ATTRIBUTES = [*CATEGORIES, "value"]
ACTIVITY_NAME = "activity_name"  # an optional column that is only shown to people
EVENTS = pa.schema(
    {
        "user_id": pa.string(),
        "timestamp": TIME,
        "activity": pa.string(),
        "source": pa.string(),
        **dict.fromkeys(CATEGORIES, pa.string()),
        "value": pa.float64(),
        "event_id": pa.string(),
        "position": pa.int64(),  # from the source's order column
        "bucket": pa.int32(),  # a hash of the user: files are sorted by it, and it picks shards and held-out users
        "content_hash": pa.int32(),  # of the time, activity and standard attributes: breaks ties in time
        "extra_hash": pa.int32(),  # of the rest of the row: tells apart events that are otherwise alike
        "batch": pa.int64(),  # the ingest that stored the row
        "layout": pa.int32(),  # a hash of its file's column names: extra hashes compare only within one layout
    }
)
_FIRST, _LAST = ["user_id", "timestamp", "activity", "source"], [ACTIVITY_NAME, "event_id", "position"]
_TAKEN_NAMES = {name.replace("_", "") for name in (*_FIRST, *STANDARD_ATTRIBUTES, *_LAST, "as_of")}


def attribute_column(name: str, kind: Kind) -> str:
    """Where an attribute is stored. Its name may be spelled in any way, or be that of the column already."""
    words = re.sub(r"[\W_]+", "_", name.removeprefix(f"{kind}__")).strip("_").casefold()
    return f"{kind}__{words}"


def kind_of(column: str) -> Kind | None:
    """None for a column that is no attribute."""
    if column in STANDARD_ATTRIBUTES:
        return "number" if column == "value" else "category"
    kind, mark, _ = column.partition("__")
    return cast("Kind", kind) if mark and kind in ("category", "number", "text") else None


def attributes_in(columns: Iterable[str], kind: Kind | None = None) -> list[str]:
    """The standard ones first, and the others by name."""
    found = {column for column in columns if kind_of(column) and kind in (None, kind_of(column))}
    return sorted(found, key=lambda column: (column not in STANDARD_ATTRIBUTES, column))


def schema_with(columns: Iterable[str]) -> pa.Schema:
    """The events' schema with those of these columns that are optional."""
    columns = set(columns) - set(EVENTS.names)
    optional = attributes_in(columns) + [ACTIVITY_NAME] * (ACTIVITY_NAME in columns)
    return pa.schema([*EVENTS, *((c, pa.float64() if kind_of(c) == "number" else pa.string()) for c in optional)])


def public_names(columns: Iterable[str]) -> dict[str, str]:
    """The columns that users see, in order, with their names. An attribute keeps its kind only to avoid a clash."""
    columns = list(columns)
    short = {column: column.partition("__")[2] or column for column in attributes_in(columns)}
    uses = Counter(name.replace("_", "") for name in (*short.values(), *_TAKEN_NAMES))
    names = {column: name if uses[name.replace("_", "")] == 1 else column for column, name in short.items()}
    return {column: names.get(column, column) for column in (*_FIRST, *names, *_LAST) if column in columns}
