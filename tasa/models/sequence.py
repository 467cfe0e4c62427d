"""The encoder-decoder skeleton that the sequence autoencoders share (sections 3.1, 3.3 and 3.4 of the paper)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from tasa.models.base import ActivityTable, Earlier, Model
from tasa.models.batches import length_buckets, padded_index, step_buckets
from tasa.models.cores import steps_at_once
from tasa.models.options import Options, Sizes
from tasa.models.softmax import Softmax
from tasa.models.trails import SECOND, UNKNOWN, Array, Corpus, Trails
from tasa.models.warm_start import take_over

MIN_TRAINING_EVENTS = 3
_DECODING_BATCH = 256

State = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class Steps:
    """What an LSTM reads, as trails × steps."""

    activity: Tensor
    stop: Tensor  # the stop feature τ
    gap: Tensor  # seconds since the step before
    real: Tensor  # false on padding

    def at(self, step: int, activity: Tensor) -> Steps:
        """One step, with other activities in place of its own."""
        column = slice(step, step + 1)
        return Steps(activity[:, None], self.stop[:, column], self.gap[:, column], self.real[:, column])


@dataclass(frozen=True)
class Batch:
    encoder: Steps  # a_1 … a_L, end; padded on the left
    decoder: Steps  # start, a_1 … a_L; padded on the right
    target: Tensor  # a_1 … a_L, end; aligned with the decoder


class Lstm(nn.Module):
    """Equations 3 to 8.

    The biases are the weights of an extra input that is 1 on real steps and 0 on padding. A zero state then passes
    unchanged through padding on the left, so trails of unequal length share the fused kernel with no packing.
    """

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.fused = nn.LSTM(inputs + 1, width, bias=False, batch_first=True)
        with torch.no_grad():
            for gate in (*self.input_weights.chunk(4), *self.state_weights.chunk(4)):
                gate.copy_(nn.init.orthogonal_(torch.empty(gate.shape)))
            self.biases.zero_()
            self.biases[width : 2 * width] = 1.0  # the forget gate starts open

    @property
    def input_weights(self) -> Tensor:
        """W, for the gates in the order input, forget, candidate, output."""
        return self.fused.get_parameter("weight_ih_l0")[:, :-1]

    @property
    def state_weights(self) -> Tensor:
        return self.fused.get_parameter("weight_hh_l0")

    @property
    def biases(self) -> Tensor:
        return self.fused.get_parameter("weight_ih_l0")[:, -1]

    def forward(self, inputs: Tensor, steps: Steps, state: State | None = None) -> tuple[Tensor, State]:
        real = steps.real[..., None].to(inputs.dtype)
        return self.fused(torch.cat([inputs * real, real], dim=2), state)


class SequenceAutoencoder(Model):
    """An LSTM encodes the trail, and another decodes it. Subclasses say what the LSTMs read, in `inputs`."""

    lstm: type[Lstm] = Lstm
    extra_inputs = 0
    needs_steps = True

    def __init__(self, sizes: Sizes, options: Options) -> None:
        super().__init__(sizes, options)
        width = options.dimensions
        self.start, self.end = sizes.activities, sizes.activities + 1
        self.tokens = sizes.activities + 2
        self.activities = nn.Embedding(self.tokens, width, sparse=True)
        nn.init.uniform_(self.activities.weight, -0.05, 0.05)
        self.encoder = self.lstm(width + self.extra_inputs, width)
        self.decoder = self.lstm(width + self.extra_inputs, width)
        self.softmax = Softmax(width, self.tokens, options)

    def inputs(self, steps: Steps) -> Tensor:
        return self.activities(steps.activity)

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

    def loss(self, batch: Batch) -> Tensor:
        _, state = self.read(batch.encoder)
        return self.reconstruction_loss(batch, state)

    def read(self, steps: Steps) -> tuple[Tensor, State]:
        """Equation 9: every hidden state, and the last state, whose hidden part is the user's embedding."""
        return self.encoder(self.inputs(steps), steps)

    def reconstruction_loss(self, batch: Batch, state: State) -> Tensor:
        """Equations 10 to 13."""
        outputs, _ = self.decoder(self.inputs(batch.decoder), batch.decoder, state)
        real = batch.decoder.real.flatten().nonzero()[:, 0]  # a mask would take five times as long
        return self.softmax.loss(outputs.flatten(0, 1).index_select(0, real), batch.target.flatten()[real])

    @torch.inference_mode()
    def encode(self, trails: Trails) -> Array:
        trails = self.kept(trails)
        vectors = np.full((len(trails), self.options.dimensions), np.nan, np.float32)
        for rows in step_buckets(trails.lengths, steps_at_once(self.device)):
            _, (hidden, _) = self.read(self._steps(trails, rows, encoder=True))
            vectors[rows] = hidden[0].cpu().numpy()
        return vectors

    @torch.inference_mode()
    def reconstruct(self, trails: Trails, *, teacher_forcing: bool) -> Array:
        """The decoder's activity for each event of trails that have been through `kept`.

        With teacher forcing it reads the true activity before each step; free-running, its own last answer.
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

    def activity_table(self) -> ActivityTable:
        return ActivityTable(self.activities.weight[: self.start].detach().cpu().numpy())

    def batch(self, trails: Trails, rows: Array) -> Batch:
        decoder = self._steps(trails, rows, encoder=False)
        target = decoder.activity.roll(-1, dims=1)
        target[torch.arange(len(rows)), decoder.real.sum(1) - 1] = self.end
        return Batch(self._steps(trails, rows, encoder=True), decoder, target)

    def _steps(self, trails: Trails, rows: Array, *, encoder: bool) -> Steps:
        """The encoder's steps close with the end token (τ = 1); the decoder's open with the start token (τ = 0)."""
        index, real = padded_index(trails, rows, left=encoder)
        # Time runs from the trail's first event: with Unix times, every τ would be about 1.
        elapsed = trails.time[index] - trails.time[trails.offsets[rows], None]
        duration = elapsed[:, -1:]
        stop = np.where(duration > 0, elapsed / np.maximum(duration, 1), 1.0)
        gap = np.diff(elapsed, axis=1, prepend=0) / SECOND

        def with_token(columns: Array, token: float, dtype: type) -> Tensor:
            joined: Array = np.full((len(rows), columns.shape[1] + 1), token, dtype)
            joined[:, slice(-1) if encoder else slice(1, None)] = columns
            return torch.from_numpy(joined).to(self.activities.weight.device)

        return Steps(
            activity=with_token(trails.activity[index], self.end if encoder else self.start, np.int64),
            stop=with_token(stop, 1.0 if encoder else 0.0, np.float32),
            gap=with_token(gap, 0.0, np.float32),
            real=with_token(real, True, np.bool_),
        )
