"""Trails as the models see them: flat columns plus offsets, with no user ids and no strings."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

UNKNOWN = 0
"""The id of an activity or category that is missing, or not in the vocabulary."""

MAX_SAMPLED_EVENTS = 10_000
"""A sample takes at most this many of each user's events, the newest, so that no bot can fill it."""

_EVENT_COLUMNS = ("activity", "time", "category", "value", "text", "utc_offset")


@dataclass(frozen=True)
class Words:
    """The known words of each distinct text: text `i` is `ids[offsets[i]:offsets[i + 1]]`. Text 0 is empty."""

    offsets: Array  # int64, one more than there are texts
    ids: Array  # int32, from 1

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @staticmethod
    def empty() -> Words:
        return Words(np.zeros(2, np.int64), np.zeros(0, np.int32))

    @staticmethod
    def concatenate(tables: Sequence[Words]) -> tuple[Words, Array]:
        """One table with the texts of all, and the row at which each table begins in it."""
        first_rows = offsets_of(np.array([len(table) for table in tables]))[:-1]
        if len(tables) == 1:
            return tables[0], first_rows
        offsets = offsets_of(np.concatenate([np.diff(table.offsets) for table in tables]))
        return Words(offsets, np.concatenate([table.ids for table in tables])), first_rows


@dataclass(frozen=True)
class Trails:
    """Trail `i` is rows `offsets[i]:offsets[i + 1]` of the other columns, oldest event first."""

    offsets: Array  # int64, one more than there are trails
    activity: Array  # int32
    time: Array  # int64, microseconds since the epoch
    category: Array  # int32, events × category columns; the columns share one range of ids
    value: Array  # float32, events × number columns; NaN where there is none
    text: Array  # int32, events × text columns; each is a row of `words`
    utc_offset: Array  # int32, the seconds by which local time is ahead of `time`
    words: Words

    @staticmethod
    def of(offsets: Array, activity: Array, time: Array, **attributes: Any) -> Trails:
        """Trails in UTC, with no attributes but those that are given by their fields' names."""
        events = len(time)
        ids, value = np.zeros((events, 0), np.int32), np.zeros((events, 0), np.float32)
        bare = Trails(offsets, activity, time, ids, value, ids, np.zeros(events, np.int32), Words.empty())
        return replace(bare, **attributes)

    @staticmethod
    def from_arrays(arrays: Mapping[str, Array]) -> Trails:
        """The inverse of `arrays`."""
        words = Words(arrays["word_offsets"], arrays["word_ids"])
        return Trails(arrays["offsets"], **{name: arrays[name] for name in _EVENT_COLUMNS}, words=words)

    def arrays(self) -> dict[str, Array]:
        """Every array by name, for saving."""
        columns = {name: getattr(self, name) for name in ("offsets", *_EVENT_COLUMNS)}
        return {**columns, "word_offsets": self.words.offsets, "word_ids": self.words.ids}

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
    def local_time(self) -> Array:
        """Each event's time on the local clock, in microseconds. Days, hours and weekends are read from it."""
        return self.time + self.utc_offset * np.int64(1_000_000)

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
        columns = {name: getattr(self, name)[index] for name in _EVENT_COLUMNS}
        return Trails(offsets, **columns, words=self.words)

    @staticmethod
    def concatenate(parts: Sequence[Trails]) -> Trails:
        """The trails of all parts, in order. Parts that were sliced from the same trails go on sharing `words`."""
        tables = {id(part.words): part.words for part in parts}
        words, first_rows = Words.concatenate(list(tables.values()))
        shift = dict(zip(tables, first_rows.tolist(), strict=True))
        parts = [replace(part, text=np.where(part.text, part.text + shift[id(part.words)], 0)) for part in parts]
        columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _EVENT_COLUMNS}
        return Trails(offsets_of(np.concatenate([part.lengths for part in parts])), **columns, words=words)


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
