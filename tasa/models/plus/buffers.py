"""Moving what is fitted with numpy in and out of a module's buffers, on whichever device they are."""

from __future__ import annotations

import torch
from torch import Tensor

from tasa.core.trails import Array


def as_array(tensor: Tensor) -> Array:
    return tensor.detach().cpu().numpy()


def store(tensor: Tensor, values: Array | float) -> None:
    tensor.detach().copy_(torch.as_tensor(values, dtype=tensor.dtype))
