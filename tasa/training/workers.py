"""Who takes each training step: one process, or several that share every batch and average their gradients."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn

from tasa.core.trails import Trails
from tasa.models.base import Model


class WorkerGroup:
    """A group of one."""

    size = 1
    rank = 0

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def share(self, trails: Trails) -> Trails:
        return trails

    def objective(self, model: Model) -> Callable[[Any], Tensor]:
        return model.loss

    def all(self, mine: bool) -> bool:
        """Whether this holds for every member. All must ask at the same point."""
        return mine


SINGLE_PROCESS = WorkerGroup()


class DistributedGroup(WorkerGroup):
    """The members of torch.distributed's default group."""

    def __init__(self) -> None:
        self.size, self.rank = distributed.get_world_size(), distributed.get_rank()

    def share(self, trails: Trails) -> Trails:
        return trails.take(np.arange(self.rank, len(trails), self.size))

    def objective(self, model: Model) -> Callable[[Any], Tensor]:
        if not any(weight.requires_grad for weight in model.parameters()):
            return model.loss
        return nn.parallel.DistributedDataParallel(_Loss(model), broadcast_buffers=False, find_unused_parameters=True)

    def all(self, mine: bool) -> bool:
        distributed.all_reduce(votes := torch.tensor(int(mine)), distributed.ReduceOp.MIN)
        return bool(votes)


class _Loss(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Any) -> Tensor:
        return self.model.loss(batch)
