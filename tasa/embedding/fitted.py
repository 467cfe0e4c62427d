"""A trained model with its vocabulary and its map into the published space: all that it takes to embed."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save

from tasa.core.options import Dimension
from tasa.core.schema import STANDARD_ATTRIBUTES
from tasa.core.trails import Array, Trails
from tasa.embedding.metadata import ModelMetadata
from tasa.models import model_class
from tasa.models.base import ActivityTable, Model
from tasa.models.devices import best_device, each_trail, full_precision
from tasa.trails.vocabulary import Vocabulary

_WEIGHTS, _ALIGNMENT = "weights.safetensors", "alignment"


@dataclass(frozen=True)
class FittedModel:
    metadata: ModelMetadata
    vocabulary: Vocabulary
    model: Model
    alignment: Array | None = None  # an affine map: a square matrix with the shift as an extra row

    @property
    def stored_dimensions(self) -> int:
        return self.metadata.recipe.options.dimensions - len(self.metadata.idle.columns)

    @cached_property
    def attributes(self) -> list[str]:
        """The columns that the vectors depend on. A model of format 1 lists some that its events never had."""
        categories = self.vocabulary.columns("category")
        filled = {categories[slot - 1] for slot in self.vocabulary.categories["slot"].unique().to_pylist()}
        unfilled = set(STANDARD_ATTRIBUTES) - filled - set(self.metadata.tie_breakers)
        return [
            column for column in self.vocabulary.attributes if self.model.reads_attributes and column not in unfilled
        ]

    def dimensions(self) -> list[Dimension]:
        """What each column of the vectors means."""
        return self.metadata.dimensions or self.model.describe(self.vocabulary.names())

    def encode(self, trails: Trails) -> Array:
        """Stored blocks, with NaN rows where the model can say nothing."""
        with full_precision(self.model.device):
            blocks = each_trail(self.model.encode, trails, self.stored_dimensions, self.model.device)
        blocks[~np.isfinite(blocks).all(axis=1)] = np.nan
        return blocks if self.alignment is None else blocks @ self.alignment[:-1] + self.alignment[-1]

    def activity_table(self) -> ActivityTable:
        """In the order of the vocabulary's rows, without the unknown."""
        table = self.model.activity_table()
        return replace(table, **{name: column[1:] for name, column in vars(table).items() if column is not None})

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        tensors = {name: tensor.cpu().contiguous().clone() for name, tensor in self.model.state_dict().items()}
        if self.alignment is not None:
            tensors[_ALIGNMENT] = torch.from_numpy(np.ascontiguousarray(self.alignment))
        (folder / _WEIGHTS).write_bytes(save(tensors))
        self.vocabulary.save(folder)
        self.metadata.save(folder)

    @staticmethod
    def load(folder: Path) -> FittedModel:
        metadata, vocabulary = ModelMetadata.load(folder), Vocabulary.load(folder)
        tensors = load_file(folder / _WEIGHTS)
        alignment = tensors.pop(_ALIGNMENT).numpy() if _ALIGNMENT in tensors else None
        with torch.random.fork_rng(devices=[]):  # by default it would initialise every GPU
            model = model_class(metadata.recipe.name)(vocabulary.sizes, metadata.recipe.options)
        model.load_state_dict(tensors)
        return FittedModel(metadata, vocabulary, model.to(best_device()).eval(), alignment)
