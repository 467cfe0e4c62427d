"""The LSTM of the sequence autoencoders."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from tasa.models.steps import Steps

State = tuple[Tensor, Tensor]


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
        real = steps.real.T[..., None].to(inputs.dtype)
        by_step = torch.cat([inputs.transpose(0, 1), real], dim=2).mul_(real)  # laid out as the kernel reads it
        return self.fused(by_step.transpose(0, 1), state)
