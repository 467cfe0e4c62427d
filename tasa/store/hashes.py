"""The hashes that the events table keeps. They are part of the stored format, and so may never change."""

from __future__ import annotations

import secrets
from typing import TypeAlias

import numpy as np
import polars as pl
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from tasa.core.schema import BUCKETS, CATEGORIES
from tasa.core.trails import Array

Column: TypeAlias = pl.Series | pa.Array | pa.ChunkedArray
_FEW = 1_000  # for so few, finding the distinct texts takes longer than hashing them all
_SEED = secrets.randbits(64)


def content_hashes(events: pl.DataFrame | pa.Table) -> Array:
    content = _mix(_arrow(events["timestamp"]).cast(pa.int64()).to_numpy().view(np.uint64))
    for name in ("activity", *CATEGORIES):
        content = _mix(content ^ hash_texts(events[name]))
    content = _mix(content ^ _arrow(events["value"]).fill_null(np.inf).to_numpy().view(np.uint64))
    return (content >> 33).astype(np.int32)


def layout_hash(*names: object) -> int:
    return xxh3_64_intdigest(repr(names).encode()) >> 33


def buckets_of(users: Column) -> Array:
    return (hash_texts(users) % BUCKETS).astype(np.int32)


def hash_texts(column: Column) -> Array:
    """XXH3 of each text, and 0 for a null."""
    if (column.null_count() if isinstance(column, pl.Series) else column.null_count) == len(column):
        return np.zeros(len(column), np.uint64)
    if len(column) <= _FEW:
        few = (xxh3_64_intdigest(text.encode()) if text is not None else 0 for text in _arrow(column).to_pylist())
        return np.fromiter(few, np.uint64, len(column))
    texts, places = distinct(column if isinstance(column, pl.Series) else pl.Series(column))
    as_bytes = texts.fill_null("").to_arrow().cast(pa.large_binary()).to_numpy(zero_copy_only=False)
    return (np.fromiter(map(xxh3_64_intdigest, as_bytes), np.uint64, len(texts)) * texts.is_not_null().to_numpy())[
        places
    ]


def distinct(column: pl.Series) -> tuple[pl.Series, Array]:
    """The distinct values, and the place of each row's value among them.

    Values are told apart by a 64-bit hash with a secret seed, which is three times as fast as by their text.
    """
    coded = column.hash(_SEED).to_arrow().dictionary_encode()
    places, rows = coded.indices.to_numpy(), np.empty(len(coded.dictionary), np.uint32)
    rows[places] = np.arange(len(places))
    return column.gather(rows), places


def _arrow(column: Column) -> pa.Array:
    if isinstance(column, pl.Series):
        return column.to_arrow()
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _mix(x: Array) -> Array:
    """The finaliser of SplitMix64."""
    x = x ^ (x >> 30)
    x *= np.uint64(0xBF58476D1CE4E5B9)
    x ^= x >> 27
    x *= np.uint64(0x94D049BB133111EB)
    x ^= x >> 31
    return x
