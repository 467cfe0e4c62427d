"""Adam that touches only the rows of the activity tables that a batch used.

It calls PyTorch's fused kernel directly. `SparseAdam` is slower, and the optimiser classes import
PyTorch's compiler, which slows the start of every training.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

_PLAIN: dict[str, Any] = {"fused": True, "amsgrad": False, "weight_decay": 0.0, "eps": 1e-8, "maximize": False}


class Adam:
    def __init__(self, weights: Sequence[Tensor], rate: float, betas: tuple[float, float] = (0.9, 0.999)) -> None:
        self.weights, self.rate = weights, rate
        self._settings = {**_PLAIN, "beta1": betas[0], "beta2": betas[1]}
        self._states = [
            {"exp_avg": torch.zeros_like(one), "exp_avg_sq": torch.zeros_like(one), "step": one.new_zeros(())}
            for one in weights
        ]

    def state(self) -> dict[str, Tensor]:
        """The tensors themselves: copying into them restores a checkpoint."""
        return {f"{index}/{name}": one for index, state in enumerate(self._states) for name, one in state.items()}

    @torch.no_grad()
    def step(self) -> None:
        """Follow the weights' gradients, and clear them."""
        updates, scatters = [], []
        for weight, state in zip(self.weights, self._states, strict=True):
            gradient, weight.grad = weight.grad, None
            if gradient is None:
                continue
            *tensors, count = weight, *state.values()
            if gradient.is_sparse:
                gradient = gradient.coalesce()
                rows, gradient = gradient.indices()[0], gradient.values()
                whole, tensors = tensors, [tensor.index_select(0, rows) for tensor in tensors]
                scatters += [(tensor, rows, part) for tensor, part in zip(whole, tensors, strict=True)]
            updates.append((gradient, count, *tensors))
        gradients, counts, weights, means, squares = ([update[i] for update in updates] for i in range(5))
        adam(weights, gradients, means, squares, [], counts, lr=self.rate, **self._settings)
        for tensor, rows, part in scatters:
            tensor.index_copy_(0, rows, part)
