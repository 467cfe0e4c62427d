"""Padded batches of trails of about the same length."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tasa.core.trails import Array, Trails


def length_buckets(lengths: Array, size: int, rng: np.random.Generator | None = None) -> Iterator[Array]:
    """The rows of the non-empty trails, in batches of similar length; in random order if `rng` is given."""
    rows = np.flatnonzero(lengths)
    if rng is not None:
        rows = rng.permutation(rows)
    rows = rows[np.argsort(lengths[rows], kind="stable")]
    starts = np.arange(0, len(rows), size)
    for start in starts if rng is None else rng.permutation(starts):
        yield rows[start : start + size]


def step_buckets(lengths: Array, steps: int) -> Iterator[Array]:
    """The rows of the non-empty trails, longest first, in batches that pad to at most `steps` or hold one trail."""
    rows = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    while len(rows):
        batch, rows = np.split(rows, [max(1, steps // lengths[rows[0]])])
        yield batch


def padded_index(trails: Trails, rows: Array, *, left: bool) -> tuple[Array, Array]:
    """Event rows as a trails × steps matrix, padded on the left or the right, and the mask of the real steps."""
    starts, stops = trails.offsets[rows, None], trails.offsets[rows + 1, None]
    steps = np.arange((stops - starts).max())
    index = stops - len(steps) + steps if left else starts + steps
    return np.clip(index, starts, stops - 1), (index >= starts) & (index < stops)
