"""What every autoencoder here shares: activity embeddings going in, a softmax over activities coming out."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from tasa.models.base import ActivityTable, Earlier, Model
from tasa.models.batches import length_buckets, step_buckets
from tasa.models.cores import steps_at_once
from tasa.models.options import Options, Sizes
from tasa.models.softmax import Softmax
from tasa.models.steps import Batch, Steps, steps_of
from tasa.models.tables import small_random_table
from tasa.models.trails import UNKNOWN, Array, Corpus, Trails
from tasa.models.warm_start import take_over

MIN_TRAINING_EVENTS = 3


class Autoencoder(Model):
    needs_steps = True
    reads_attributes = False

    def __init__(self, sizes: Sizes, options: Options) -> None:
        super().__init__(sizes, options)
        self.start, self.end = sizes.activities, sizes.activities + 1
        self.tokens = sizes.activities + 2
        self.activities = small_random_table(self.tokens, options.dimensions)
        self.softmax = Softmax(options.dimensions, self.tokens, options)

    @abstractmethod
    def embedding(self, steps: Steps) -> Tensor:
        """The user's vector for each trail."""

    @abstractmethod
    def reconstruct(self, trails: Trails, *, teacher_forcing: bool) -> Array:
        """The decoder's activity for each event of trails that have been through `kept`."""

    def kept(self, trails: Trails) -> Trails:
        """The part of each trail that the model reads."""
        return trails.known().last(self.options.max_events)

    def prepare(self, corpus: Corpus, earlier: Earlier | None) -> None:
        counts = np.zeros(self.tokens)
        for shard in corpus.shards:
            counts += np.bincount(self.kept(shard).activity, minlength=self.tokens)
            counts[self.end] += len(shard)
        self.softmax.set_frequencies(counts)
        if earlier is not None:
            old_start = earlier.model.sizes.activities
            tokens = np.concatenate([earlier.activity, [old_start, old_start + 1]])
            take_over(self, earlier.model, tokens, tokens != UNKNOWN)

    def batches(self, trails: Trails, end: int, rng: np.random.Generator) -> Iterator[Batch]:
        trails = self.kept(trails)
        lengths = np.where(trails.lengths >= MIN_TRAINING_EVENTS, trails.lengths, 0)
        for rows in length_buckets(lengths, self.options.batch_size, rng):
            yield self.batch(trails, rows)

    @torch.inference_mode()
    def encode(self, trails: Trails) -> Array:
        trails, device = self.kept(trails), self.device
        vectors = np.full((len(trails), self.options.dimensions), np.nan, np.float32)
        for rows in step_buckets(trails.lengths, steps_at_once(device)):
            vectors[rows] = self.embedding(steps_of(trails, rows, self.end, device, encoder=True)).cpu().numpy()
        return vectors

    def activity_table(self) -> ActivityTable:
        return ActivityTable(self.activities.weight[: self.start].detach().cpu().numpy())

    def batch(self, trails: Trails, rows: Array) -> Batch:
        decoder = steps_of(trails, rows, self.start, self.device, encoder=False)
        target = decoder.activity.roll(-1, dims=1)
        target[torch.arange(len(rows)), decoder.real.sum(1) - 1] = self.end
        return Batch(steps_of(trails, rows, self.end, self.device, encoder=True), decoder, target)
