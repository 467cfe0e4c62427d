"""Activities and categories in one range of ids, and the per-event arrays that every part of the model reads."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from tasa.core.clock import SECOND
from tasa.core.options import Sizes
from tasa.core.resources import in_parallel
from tasa.core.trails import UNKNOWN, Array, Trails
from tasa.models.base import Earlier
from tasa.models.plus.fitted import Fitted

VISIT_GAP = 1800  # seconds of silence that end a visit

_GROUP_EVENTS = 100_000
_MAX_SYMBOLS = 128
_STEADY_REACH = 1.3
_LONGEST_TRAIL = 50_000  # five times the longest that is trained on: a bot's vector then costs no more than this


class Tokens(Fitted):
    """A token is an activity or a category; 0 is the unknown.

    The most widespread tokens also have a symbol: a small id, for the parts whose cost grows with the alphabet.
    """

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.activities = sizes.activities
        self.count = sizes.activities + sizes.categories - 1
        self.symbols = min(self.count, _MAX_SYMBOLS)
        self.longest_trail: Array = np.array(_LONGEST_TRAIL)
        self.reach: Array = np.ones(self.count, np.float32)  # the share of users who have each token, or one user's
        self.standing: Array = self.reach  # the reach, but held still in a retrain: what tokens are ranked by
        self.symbol: Array = np.zeros(self.count, np.int32)
        self.column: Array = np.zeros(self.count, np.int32)  # 0 for an activity, else its category column from 1

    def of(self, trails: Trails) -> Array:
        """Events × (1 + category columns)."""
        categories = np.where(trails.category == UNKNOWN, UNKNOWN, trails.category + (self.activities - 1))
        return np.column_stack([trails.activity, categories]).astype(np.int32, copy=False)

    @property
    def by_symbol(self) -> Array:
        """The token of each symbol."""
        tokens = np.zeros(self.symbols, np.int64)
        tokens[self.symbol[self.symbol > 0]] = np.flatnonzero(self.symbol)
        return tokens

    def widespread_symbols(self, count: int) -> Array:
        return 1 + np.argsort(-self.standing[self.by_symbol[1:]], kind="stable")[:count]

    def fit(self, trails: Trails) -> None:
        ids = self.of(trails)
        users = np.bincount(bag(trails, ids, self.count).indices, minlength=self.count)
        self.reach = self.standing = (np.maximum(users, 1) / len(trails)).astype(np.float32)
        for column in range(1, ids.shape[1]):
            self.column[ids[:, column]] = column
        self.column[UNKNOWN] = 0
        self.keep_symbols(np.zeros(self.count, np.int32))

    def take_over(self, earlier: Tokens, earlier_ids: Array) -> None:
        """Keep the symbols and the standings that still hold, so that the same tokens are chosen for each part."""
        self.keep_symbols(earlier.symbol[earlier_ids])
        held = np.clip(earlier.standing[earlier_ids], self.reach / _STEADY_REACH, self.reach * _STEADY_REACH)
        self.standing = np.where(earlier_ids == UNKNOWN, self.reach, held)

    def keep_symbols(self, earlier: Array) -> None:
        """Share out the symbols. A token keeps its `earlier` one unless another is twice as widespread."""
        earlier = np.where(earlier < self.symbols, earlier, UNKNOWN)
        claim = self.reach * np.where(earlier == UNKNOWN, 1, 2)
        widespread = 1 + np.argsort(-claim[1:], kind="stable")[: self.symbols - 1]
        symbol = np.zeros(self.count, np.int32)
        symbol[widespread] = earlier[widespread]
        symbol[widespread[earlier[widespread] == UNKNOWN]] = np.setdiff1d(np.arange(1, self.symbols), symbol)
        self.symbol = symbol


@dataclass(frozen=True)
class Events:
    """Trails, none of them empty, with arrays that have a row for each event and are computed once."""

    trails: Trails
    tokens: Tokens
    time_scale: float  # the age, in microseconds, at which an event stops being recent

    def __len__(self) -> int:
        """The number of trails."""
        return len(self.trails)

    def of(self, trails: Trails) -> Events:
        """Other trails, read in the same way."""
        return Events(trails, self.tokens, self.time_scale)

    def each(self, work: Callable[[Events], Array]) -> Array:
        """`work` gives a row for each trail. In groups that stay in a core's cache, it runs several times as fast."""
        return np.vstack(in_parallel(lambda trails: work(self.of(trails)), self.trails.chunks(_GROUP_EVENTS)))

    @cached_property
    def owner(self) -> Array:
        return self.trails.owner

    @cached_property
    def ids(self) -> Array:
        return self.tokens.of(self.trails)

    @cached_property
    def symbols(self) -> Array:
        return self.tokens.symbol.take(self.ids)

    @cached_property
    def age(self) -> Array:
        """Microseconds before the newest event of the trail."""
        return (np.repeat(self.trails.last_time, self.trails.lengths) - self.trails.time).astype(np.float32)

    @cached_property
    def recency(self) -> Array:
        """The stop feature τ: 1 at a trail's newest event, and decaying with age at the same rate for all users.

        The paper's τ, a fraction of the trail's own duration, cannot tell a minute from a year.
        """
        return np.exp(self.age / np.float32(-self.time_scale))

    @cached_property
    def gap(self) -> Array:
        """Seconds since the event before; 0 at the first event of a trail."""
        gaps = np.diff(self.trails.time, prepend=self.trails.time[:1])
        gaps[self.trails.offsets[:-1]] = 0
        return (gaps / SECOND).astype(np.float32)


def earlier_tokens(earlier: Earlier) -> Array:
    """For each token, its id in the earlier model, or UNKNOWN."""
    category = earlier.category[1:]
    shifted = np.where(category == UNKNOWN, UNKNOWN, category + (earlier.model.sizes.activities - 1))
    return np.concatenate([earlier.activity, shifted]).astype(np.int64)


def bag(trails: Trails, ids: Array, width: int, weights: Array | None = None) -> sparse.csr_array:
    """Trails × width: how often each known id occurs, or the sum of its weights. `ids` has a row for each event."""
    known = ids.ravel() != UNKNOWN
    data = known.astype(np.float32) if weights is None else weights.ravel() * known
    counts = sparse.csr_array((data, ids.flatten(), trails.offsets * ids.shape[1]), shape=(len(trails), width))
    if len(trails) * width <= ids.size:  # adding up in a table is then faster than sorting each trail's ids
        return sparse.csr_array(counts.toarray())
    counts.eliminate_zeros()
    counts.sum_duplicates()
    return counts
