"""What every autoencoder shares, and the LSTM encoder and decoder of sections 3.1, 3.3 and 3.4 of the paper."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from tasa.core.options import Options, Sizes
from tasa.core.trails import UNKNOWN, Array, Corpus, Trails
from tasa.models.base import ActivityTable, Earlier, Model, small_random_table, take_over
from tasa.models.batches import length_buckets, padded_index, step_buckets
from tasa.models.devices import steps_at_once
from tasa.models.lstm import Batch, Lstm, State, Steps, steps_of
from tasa.models.softmax import Softmax

MIN_TRAINING_EVENTS = 3
_DECODING_BATCH = 256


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


class SequenceAutoencoder(Autoencoder):
    """An LSTM encodes the trail, and another decodes it. Subclasses say what the LSTMs read, in `inputs`."""

    lstm: type[Lstm] = Lstm
    extra_inputs = 0

    def __init__(self, sizes: Sizes, options: Options) -> None:
        super().__init__(sizes, options)
        width = options.dimensions
        self.encoder = self.lstm(width + self.extra_inputs, width)
        self.decoder = self.lstm(width + self.extra_inputs, width)

    def inputs(self, steps: Steps) -> Tensor:
        return self.activities(steps.activity)

    def loss(self, batch: Batch) -> Tensor:
        _, state = self.read(batch.encoder)
        return self.reconstruction_loss(batch, state)

    def read(self, steps: Steps) -> tuple[Tensor, State]:
        """Equation 9: every hidden state, and the last state, whose hidden part is the user's embedding."""
        return self.encoder(self.inputs(steps), steps)

    def embedding(self, steps: Steps) -> Tensor:
        _, (hidden, _) = self.read(steps)
        return hidden[0]

    def reconstruction_loss(self, batch: Batch, state: State) -> Tensor:
        """Equations 10 to 13."""
        outputs, _ = self.decoder(self.inputs(batch.decoder), batch.decoder, state)
        real = batch.decoder.real.flatten().nonzero()[:, 0]  # indexing by a mask is slower
        return self.softmax.loss(outputs.flatten(0, 1).index_select(0, real), batch.target.flatten()[real])

    @torch.inference_mode()
    def reconstruct(self, trails: Trails, *, teacher_forcing: bool) -> Array:
        """With teacher forcing the decoder reads the true activity before each step; free-running, its own answer.

        Either way it is given the trail's length and times.
        """
        decoded = np.zeros(len(trails.activity), np.int64)
        for rows in length_buckets(trails.lengths, _DECODING_BATCH):
            batch = self.batch(trails, rows)
            _, state = self.read(batch.encoder)
            index, real = padded_index(trails, rows, left=False)
            answer = batch.decoder.activity[:, 0]
            for step in range(index.shape[1]):
                steps = batch.decoder.at(step, batch.decoder.activity[:, step] if teacher_forcing else answer)
                output, state = self.decoder(self.inputs(steps), steps, state)
                answer = self.softmax.best(output[:, 0])
                decoded[index[real[:, step], step]] = answer.cpu().numpy()[real[:, step]]
        return decoded
