"""`isa`: the integrated sequence autoencoder, which learns a trail's whole outline and its steps together."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from tasa.models.options import Options, Sizes
from tasa.models.sequence import SequenceAutoencoder
from tasa.models.steps import Batch, Steps


class Isa(SequenceAutoencoder):
    extra_inputs = 1

    def __init__(self, sizes: Sizes, options: Options) -> None:
        super().__init__(sizes, options)
        self.next_step = nn.Linear(options.dimensions, options.dimensions)

    def inputs(self, steps: Steps) -> Tensor:
        """Each activity's embedding, with its stop feature as one more input."""
        return torch.cat([self.activities(steps.activity), steps.stop[..., None]], dim=2)

    def loss(self, batch: Batch) -> Tensor:
        """The whole trail from the encoder's last state, plus the next activity from each of its other states."""
        states, last = self.read(batch.encoder)
        has_next = batch.encoder.real[:, :-1]
        guesses, following = self.next_step(states[:, :-1][has_next]), batch.encoder.activity[:, 1:][has_next]
        return self.reconstruction_loss(batch, last) + self.softmax.loss(guesses, following)
