"""A sample of the training users that is small enough to hold, whatever the size of the log."""

from __future__ import annotations

import numpy as np

from tasa.core.trails import Corpus, Trails, offsets_of

_MAX_USERS = 200_000
_MAX_EVENTS = 6_000_000
_MAX_TRAIL = 10_000  # so that one bot cannot use up the sample


def sample_users(corpus: Corpus, rng: np.random.Generator) -> Trails:
    """Non-empty trails, drawn from every shard alike. A log within the limits is taken whole."""
    parts = []
    for shard in corpus.shards:
        lengths = np.minimum(shard.lengths, _MAX_TRAIL)
        rows = rng.permutation(np.flatnonzero(lengths))[: -(-_MAX_USERS // len(corpus.shards))]
        within = offsets_of(lengths[rows])[:-1] <= _MAX_EVENTS // len(corpus.shards)
        rows = np.sort(rows[within])
        parts.append(shard.spans(shard.offsets[rows + 1] - lengths[rows], shard.offsets[rows + 1]))
    return Trails.concatenate(parts)
