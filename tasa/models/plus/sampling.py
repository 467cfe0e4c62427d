"""Bounded samples of the training users, and cuts of their trails into pasts and futures."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from tasa.core.trails import MAX_SAMPLED_EVENTS, Array, Corpus, Trails, Words, offsets_of
from tasa.models.plus.tokens import VISIT_GAP, Events

_USERS = (30_000, 200_000)  # the size of the sample for a small vocabulary, and for the largest
_EVENTS = (2_000_000, 6_000_000)
_USERS_PER_ID = 3
_EVENTS_PER_ID = 100
_MAX_CELLS = 30_000_000  # events × attributes
_TEST_ONE_IN = 5
_MIN_TEST_USERS = 20


def sample_users(corpus: Corpus, ids: int, rng: np.random.Generator) -> Trails:
    """Non-empty trails, drawn from every shard alike: more of them for a vocabulary of more `ids`.

    A log within the limits is taken whole.
    """
    users, events = int(np.clip(_USERS_PER_ID * ids, *_USERS)), int(np.clip(_EVENTS_PER_ID * ids, *_EVENTS))
    parts = []
    for shard in corpus.shards:
        lengths = np.minimum(shard.lengths, MAX_SAMPLED_EVENTS)
        rows = rng.permutation(np.flatnonzero(lengths))[: -(-users // len(corpus.shards))]
        columns = 1 + shard.category.shape[1] + shard.value.shape[1] + shard.text.shape[1]
        rows = np.sort(within(rows, lengths[rows], min(events, _MAX_CELLS // columns) // len(corpus.shards)))
        parts.append(_with_own_texts(shard.spans(shard.offsets[rows + 1] - lengths[rows], shard.offsets[rows + 1])))
    return Trails.concatenate(parts)


def _with_own_texts(trails: Trails) -> Trails:
    """The same trails, without the words of their shard's other texts."""
    used = np.zeros(len(trails.words), bool)
    used[0] = used[trails.text] = True
    lengths = np.diff(trails.words.offsets)
    words = Words(offsets_of(lengths[used]), trails.words.ids[np.repeat(used, lengths)])
    return replace(trails, text=(np.cumsum(used, dtype=np.int32) - 1)[trails.text], words=words)


def within(rows: Array, sizes: Array, limit: int) -> Array:
    """The first rows, as far as the one whose size takes the total past the limit."""
    return rows[offsets_of(sizes)[:-1] <= limit]


def split_users(users: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Masks of the users to fit on, and of those to test on. Where there are too few to split, both mark everyone."""
    is_test = rng.permutation(users) % _TEST_ONE_IN == 0
    return (~is_test, is_test) if is_test.sum() >= _MIN_TEST_USERS else (np.ones(users, bool),) * 2


def random_halves(events: Events, rows: Array, limit: int, rng: np.random.Generator) -> tuple[Events, Events]:
    """Some of the trails `rows`, of about `limit` events in all, with each one's events dealt at random into two."""
    lengths = events.trails.lengths
    rows = rng.permutation(rows[lengths[rows] > 1])
    trails = events.trails.take(within(rows, lengths[rows], limit))
    side = rng.random(len(trails.time)) < 0.5
    side[trails.offsets[:-1]] = ~side[trails.offsets[1:] - 1]  # neither half may be empty
    return events.of(trails.where(side)), events.of(trails.where(~side))


def cut_in_later_half(events: Events, cuts: int, limit: int, rng: np.random.Generator) -> tuple[Events, Events]:
    """Pasts and whole futures, from at most `cuts` cuts of each trail. None falls between simultaneous events."""
    trails = events.trails
    rows = rng.permutation(np.repeat(np.arange(len(trails)), cuts))
    rows = within(rows, trails.lengths[rows], limit)
    starts, stops = trails.offsets[rows], trails.offsets[rows + 1]
    at = trails.cut(rows, trails.time[starts + (rng.uniform(0.5, 1, len(rows)) * (stops - starts)).astype(np.int64)])
    usable = at > starts
    return events.of(trails.spans(starts[usable], at[usable])), events.of(trails.spans(at[usable], stops[usable]))


def cut_after_visits(
    events: Events, horizon: int, end: int, count: int, limit: int, rng: np.random.Generator
) -> tuple[Array, Events, Trails]:
    """At most `count` cuts that each follow a visit: the trail of each, its past, and its next `horizon`.

    The chance of a cut depends on its past alone, so that being drawn says nothing about its future. It falls with
    the length of the past, so that the busiest users do not take every cut.
    """
    trails = events.trails
    closes_visit = np.roll(events.gap > VISIT_GAP, -1)
    closes_visit[trails.offsets[1:] - 1] = True
    at = 1 + np.flatnonzero(closes_visit & (trails.time + horizon <= end))
    lengths = at - trails.offsets[events.owner[at - 1]]
    order = np.argsort(rng.exponential(size=len(at)) * np.sqrt(lengths))[:count]
    at = at[within(order, lengths[order], limit)]
    rows = events.owner[at - 1]
    future = trails.spans(at, trails.cut(rows, trails.time[at - 1] + horizon))
    return rows, events.of(trails.spans(trails.offsets[rows], at)), future
