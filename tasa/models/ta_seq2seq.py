"""`ta-seq2seq`: an autoencoder of T-LSTMs, whose short-term memory fades with the time between activities."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from tasa.models.lstm import Lstm, State
from tasa.models.sequence import SequenceAutoencoder
from tasa.models.steps import Steps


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
    lstm = TimeAwareLstm
