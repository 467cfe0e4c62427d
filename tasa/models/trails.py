"""Trails as the models see them: flat columns plus offsets, with no user ids and no text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

UNKNOWN = 0
"""The id of an activity or category that is missing, or not in the vocabulary."""


@dataclass(frozen=True)
class Trails:
    """Trail `i` is rows `offsets[i]:offsets[i + 1]` of the other columns, oldest event first."""

    offsets: Array  # int64, one more than there are trails
    activity: Array  # int32
    time: Array  # int64, microseconds since the epoch
    category: Array  # int32, events × category columns; the columns share one range of ids
    value: Array  # float32, NaN where there is none

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    @property
    def owner(self) -> Array:
        """For each event, the index of its trail."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @property
    def last_time(self) -> Array:
        """The time of each trail's newest event; 0 for an empty trail."""
        last = np.zeros(len(self), np.int64)
        filled = self.lengths > 0
        last[filled] = self.time[self.offsets[1:][filled] - 1]
        return last

    def spans(self, starts: Array, stops: Array) -> Trails:
        """New trails made of the event rows `starts[i]:stops[i]`."""
        offsets = offsets_of(stops - starts)
        return self._events(np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], stops - starts), offsets)

    def take(self, rows: Array) -> Trails:
        return self.spans(self.offsets[rows], self.offsets[rows + 1])

    def last(self, count: int) -> Trails:
        """The newest `count` events of each trail."""
        return self.spans(np.maximum(self.offsets[:-1], self.offsets[1:] - count), self.offsets[1:])

    def where(self, keep: Array) -> Trails:
        """The same trails, holding only the events that `keep` marks."""
        return self._events(np.flatnonzero(keep), offsets_of(keep)[self.offsets])

    def known(self) -> Trails:
        return self.where(self.activity != UNKNOWN)

    def cut(self, rows: Array, times: Array) -> Array:
        """For each of the trails `rows`, the event row at which its events from `times[i]` onwards begin."""
        low, high = self.offsets[rows], self.offsets[rows + 1]
        while (searching := low < high).any():
            middle = (low + high) // 2
            earlier = searching & (self.time[np.minimum(middle, len(self.time) - 1)] < times)
            low, high = np.where(earlier, middle + 1, low), np.where(earlier, high, middle)
        return low

    def before(self, rows: Array, times: Array) -> Trails:
        """The trails `rows` as they stood at `times`. A row may be asked for more than once."""
        return self.spans(self.offsets[rows], self.cut(rows, times))

    def chunks(self, events: int) -> Iterator[Trails]:
        """Consecutive groups of whole trails, of about `events` events each."""
        for rows in split_by_size(self.lengths, events):
            offsets = self.offsets[rows.start : rows.stop + 1]
            yield self._events(slice(offsets[0], offsets[-1]), offsets - offsets[0])

    def _events(self, index: Array | slice, offsets: Array) -> Trails:
        return Trails(offsets, self.activity[index], self.time[index], self.category[index], self.value[index])

    @staticmethod
    def concatenate(parts: Sequence[Trails]) -> Trails:
        columns = ("activity", "time", "category", "value")
        return Trails(
            offsets_of(np.concatenate([part.lengths for part in parts])),
            *(np.concatenate([getattr(part, column) for part in parts]) for column in columns),
        )


@dataclass(frozen=True)
class Corpus:
    """What a model may learn from. The shards are read from disk one at a time: never hold them all."""

    shards: Sequence[Trails]  # each a random sample of the training users; none is empty
    held_out: Trails  # users who are never trained on; may be empty
    end: int  # every event is earlier than this


def offsets_of(lengths: Array) -> Array:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def split_by_size(sizes: Array, limit: int) -> Iterator[slice]:
    """Consecutive slices whose sizes add up to at most `limit`, or that hold one larger item alone."""
    totals = offsets_of(sizes)
    start = 0
    while start < len(sizes):
        stop = max(start + 1, int(np.searchsorted(totals, totals[start] + limit, side="right")) - 1)
        yield slice(start, stop)
        start = stop
