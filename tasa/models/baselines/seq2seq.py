"""The LSTM autoencoders that TASA is compared with: `seq2seq`, `ta-seq2seq` and `isa`."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from tasa.core.options import Options, Sizes
from tasa.models.autoencoder import SequenceAutoencoder
from tasa.models.lstm import Batch, Lstm, State, Steps


class Seq2Seq(SequenceAutoencoder):
    """A plain LSTM autoencoder: it knows the order of the activities, and nothing of their times."""


class TimeAwareLstm(Lstm):
    """Before each step, the short-term part tanh(Wc + b) of the cell is discounted by 1 / ln(e + Δt), Δt in seconds.

    Where no time has passed it is a plain LSTM.
    """

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__(inputs, width)
        self.short_term = nn.Linear(width, width)
        nn.init.orthogonal_(self.short_term.weight)
        nn.init.zeros_(self.short_term.bias)

    def forward(self, inputs: Tensor, steps: Steps, state: State | None = None) -> tuple[Tensor, State]:
        width = self.short_term.in_features
        real = steps.real.T[..., None]
        # Padding brings no input, no bias and no gap, so a zero state passes through it unchanged.
        from_inputs = functional.linear(inputs.transpose(0, 1), self.input_weights, self.biases) * real
        faded = (1 - 1 / torch.log(math.e + steps.gap.T[..., None])) * real
        hidden, cell = (part[0] for part in state or inputs.new_zeros(2, 1, len(inputs), width))
        recurrent, outputs = self.state_weights.T, []
        for from_input, share in zip(from_inputs.unbind(), faded.unbind(), strict=True):
            cell = cell - share * torch.tanh(self.short_term(cell))
            enter, forget, candidate, leave = torch.addmm(from_input, hidden, recurrent).chunk(4, dim=1)
            cell = forget.sigmoid() * cell + enter.sigmoid() * candidate.tanh()
            hidden = leave.sigmoid() * cell.tanh()
            outputs.append(hidden)
        return torch.stack(outputs, dim=1), (hidden[None], cell[None])


class TaSeq2Seq(SequenceAutoencoder):
    """An autoencoder of T-LSTMs, whose short-term memory fades with the time between activities."""

    lstm = TimeAwareLstm


class Isa(SequenceAutoencoder):
    """The integrated sequence autoencoder, which learns a whole trail and its single steps together."""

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
