"""`ae`: a fully connected autoencoder, which sees a trail as a fixed row of slots, one for each activity."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tasa.core.options import Options, Sizes
from tasa.core.trails import Array, Trails
from tasa.models.autoencoder import Autoencoder
from tasa.models.batches import length_buckets, padded_index
from tasa.models.lstm import Batch, Steps


class Ae(Autoencoder):
    """One dense layer encodes, and another decodes.

    The last slot holds the newest activity. Empty slots are zeros, so a batch multiplies only those that it fills.
    """

    def __init__(self, sizes: Sizes, options: Options) -> None:
        super().__init__(sizes, options)
        self.squeeze = nn.Linear(options.max_events * options.dimensions, options.dimensions)
        self.expand = nn.Linear(options.dimensions, options.max_events * options.dimensions)

    def embedding(self, steps: Steps) -> Tensor:
        inputs = self.activities(steps.activity) * steps.real[..., None]
        slots = inputs[:, :-1].flatten(1)  # the end token takes no slot
        return torch.tanh(functional.linear(slots, self.squeeze.weight[:, -slots.shape[1] :], self.squeeze.bias))

    def loss(self, batch: Batch) -> Tensor:
        return self.softmax.loss(*self._rebuilt(batch.encoder))

    @torch.inference_mode()
    def reconstruct(self, trails: Trails, *, teacher_forcing: bool) -> Array:
        """Every slot is decoded at once, from the embedding alone, so teacher forcing makes no difference."""
        decoded = np.zeros(len(trails.activity), np.int64)
        for rows in length_buckets(trails.lengths, self.options.batch_size):
            index, real = padded_index(trails, rows, left=True)
            outputs, _ = self._rebuilt(self.batch(trails, rows).encoder)
            decoded[index[real]] = self.softmax.best(outputs).cpu().numpy()
        return decoded

    def _rebuilt(self, steps: Steps) -> tuple[Tensor, Tensor]:
        """The decoder's output for each filled slot, and the activity that stands in it."""
        code, filled = self.embedding(steps), steps.real[:, :-1]
        used = slice(-filled.shape[1] * self.options.dimensions, None)
        outputs = functional.linear(code, self.expand.weight[used], self.expand.bias[used])
        return outputs.view(*filled.shape, -1)[filled], steps.activity[:, :-1][filled]
