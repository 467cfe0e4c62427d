"""The encoder-decoder skeleton that the sequence autoencoders share (sections 3.1, 3.3 and 3.4 of the paper)."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from tasa.models.autoencoder import Autoencoder
from tasa.models.batches import length_buckets, padded_index
from tasa.models.lstm import Lstm, State
from tasa.models.options import Options, Sizes
from tasa.models.steps import Batch, Steps
from tasa.models.trails import Array, Trails

_DECODING_BATCH = 256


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
