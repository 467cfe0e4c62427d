"""`cbow`: the neural feature embedding. Activities that one user does lie close, and a user is their mean."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Any, ClassVar

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from tasa.core.options import Options, Sizes
from tasa.core.trails import UNKNOWN, Array, Corpus, Trails
from tasa.models.base import ActivityTable, Earlier, Model, take_over

_PARTNERS_EACH_SIDE = 2


class Cbow(Model):
    """CBOW with one context activity for each target, by negative sampling.

    With a single context, CBOW's objective is skip-gram's. So gensim's skip-gram, run over each user's set in a new
    random order every epoch, trains on pairs that are drawn from the set regardless of order.
    """

    defaults: ClassVar[dict[str, Any]] = {"max_events": 10_000, "learning_rate": 0.025, "negatives": 5}
    reads_attributes = False

    largest: Tensor  # each dimension's largest absolute value

    def __init__(self, sizes: Sizes, options: Options) -> None:
        super().__init__(sizes, options)
        width = options.dimensions
        self.activities = nn.Embedding.from_pretrained(torch.empty(sizes.activities, width).uniform_(-1, 1) / width)
        self.contexts = nn.Embedding.from_pretrained(torch.zeros(sizes.activities, width))
        self.activities.weight[UNKNOWN] = 0
        self.register_buffer("largest", torch.ones(width))

    def prepare(self, corpus: Corpus, earlier: Earlier | None) -> None:
        from gensim.models import Word2Vec  # slow to import, and not needed to embed

        if earlier is not None:
            take_over(self, earlier.model, earlier.activity, earlier.activity != UNKNOWN)
        options = self.options
        trainer = Word2Vec(
            vector_size=options.dimensions,
            alpha=options.learning_rate,
            min_alpha=options.learning_rate / 250,
            sg=1,
            window=_PARTNERS_EACH_SIDE,
            shrink_windows=False,
            negative=options.negatives,
            ns_exponent=0,  # negatives are uniform
            sample=0,
            min_count=1,
            sorted_vocab=0,
            seed=options.seed % 2**32,
            workers=1,  # more would not be repeatable
        )
        trainer.build_vocab_from_freq(dict.fromkeys(range(1, self.sizes.activities), 1))
        # gensim updates these views of the model's own tables in place.
        trainer.wv.vectors, trainer.syn1neg = (table.weight.numpy()[1:] for table in (self.activities, self.contexts))
        words = sum(self._sets(shard).nnz for shard in corpus.shards)
        # It refuses a bare generator, which could not serve a second pass.
        trainer.train(chain(self._shuffled_sets(corpus)), total_words=max(1, words * options.epochs), epochs=1)
        self.largest.copy_(self.activities.weight.abs().amax(0).clamp(min=1e-12))

    def encode(self, trails: Trails) -> Array:
        sets = self._sets(trails)
        counts = np.diff(sets.indptr)[:, None]
        means = sets @ self.activities.weight.cpu().numpy() / np.where(counts, counts, np.nan)
        return (means / self.largest.cpu().numpy()).astype(np.float32)

    def activity_table(self) -> ActivityTable:
        return ActivityTable((self.activities.weight / self.largest).cpu().numpy())

    def _sets(self, trails: Trails) -> csr_array:
        return activity_sets(trails, self.sizes.activities, self.options.max_events)

    def _shuffled_sets(self, corpus: Corpus) -> Iterator[list[int]]:
        """Every epoch, as one stream, over which gensim lowers the learning rate."""
        rng = np.random.default_rng(self.options.seed)
        deadline = time.monotonic() + 60 * (self.options.max_minutes or math.inf)
        for _ in range(self.options.epochs):
            for shard in rng.permutation(len(corpus.shards)):
                sets = self._sets(corpus.shards[shard])
                sets = sets[rng.permutation(sets.shape[0])]
                owner = np.repeat(np.arange(sets.shape[0]), np.diff(sets.indptr))
                shuffled = sets.indices[np.argsort(owner + rng.random(len(owner)) / 2)]
                for start, stop in pairwise(sets.indptr.tolist()):
                    if time.monotonic() > deadline:
                        return
                    yield shuffled[start:stop].tolist()


def activity_sets(trails: Trails, activities: int, max_events: int) -> csr_array:
    """One-hot rows, trails × activity ids, of the newest `max_events` known activities."""
    trails = trails.known().last(max_events)
    ones = np.ones(len(trails.activity), np.float32)
    sets = csr_array((ones, trails.activity, trails.offsets), shape=(len(trails), activities))
    sets.sum_duplicates()
    sets.data[:] = 1
    return sets
