"""The interface of every model, and the helpers that its implementations share."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from tasa.core.idle import IdleCurves
from tasa.core.options import Dimension, Names, Options, Sizes
from tasa.core.trails import Array, Corpus, Trails


@dataclass(frozen=True)
class ActivityTable:
    """What a model learned about each activity, indexed by activity id."""

    vectors: Array
    theta: Array | None = None
    mu: Array | None = None


@dataclass(frozen=True)
class Earlier:
    """A model of the same kind and size to start from, and where this vocabulary's ids stood in its vocabulary."""

    model: Model
    activity: Array  # this model's id → the earlier id, or UNKNOWN
    category: Array
    word: Array
    number: Array  # this model's number column → the earlier one, or -1


class Model(nn.Module, ABC):
    """`tasa.training.loop.fit` calls `prepare`, minimises `loss` over `batches`, and calls `finish`.

    Whatever is learned lives in parameters and buffers whose shapes follow from `sizes` and `options`,
    so that `state_dict()` is the whole model. Tables with `sparse=True` get sparse updates.
    """

    defaults: ClassVar[dict[str, Any]] = {}
    needs_steps: ClassVar[bool] = False  # whether the model is worthless if no trail made a batch
    reads_attributes: ClassVar[bool] = True
    training_cores: ClassVar[int | None] = None  # the most that one of its steps can use

    def __init__(self, sizes: Sizes, options: Options) -> None:
        super().__init__()
        self.sizes = sizes
        self.options = options

    @property
    def device(self) -> torch.device:
        return next(chain(self.parameters(), self.buffers())).device

    @property
    def longest_trail(self) -> int:
        """The most events of a trail, the newest, that `encode` reads."""
        return sys.maxsize

    def prepare(self, corpus: Corpus, earlier: Earlier | None) -> None:
        """Learn what needs no gradient, and take over what can be kept from an earlier model."""

    def batches(self, trails: Trails, end: int, rng: np.random.Generator) -> Iterator[Any]:
        """One pass over these trails, which were observed until `end`. All randomness comes from `rng`."""
        return iter(())

    def loss(self, batch: Any) -> Tensor:
        raise NotImplementedError

    def finish(self, corpus: Corpus) -> None:
        """Freeze whatever depends on the trained weights."""

    @abstractmethod
    def encode(self, trails: Trails) -> Array:
        """The stored block of each trail, as float32: a function of that trail alone.

        The row is NaN where the model can say nothing, as for an empty trail.
        """

    def idle_curves(self) -> IdleCurves:
        return IdleCurves()

    def describe(self, names: Names) -> list[Dimension]:
        """One entry for each of the vector's columns, the idle ones included."""
        return [Dimension(f"latent {column}", "latent", []) for column in range(self.options.dimensions)]

    @abstractmethod
    def activity_table(self) -> ActivityTable: ...


def small_random_table(rows: int, width: int, *, sparse: bool = True) -> nn.Embedding:
    return nn.Embedding.from_pretrained(torch.empty(rows, width).uniform_(-0.05, 0.05), freeze=False, sparse=sparse)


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
