"""Starting a model from an earlier one whose vocabulary differs."""

from __future__ import annotations

import torch
from torch import nn

from tasa.models.trails import Array


@torch.no_grad()
def take_over(model: nn.Module, earlier: nn.Module, ids: Array, shared: Array) -> None:
    """Copy the earlier parameters. Of each embedding table, row `i` becomes the earlier row `ids[i]` if `shared[i]`."""
    tables = {id(module.weight) for module in model.modules() if isinstance(module, nn.Embedding)}
    rows, old_rows = torch.from_numpy(shared.nonzero()[0]), torch.from_numpy(ids[shared]).long()
    for name, parameter in model.named_parameters():
        old = earlier.get_parameter(name).to(parameter.device)
        if id(parameter) in tables:
            parameter[rows] = old[old_rows]
        elif old.shape == parameter.shape:  # a changed setting may have resized a layer
            parameter.copy_(old)
