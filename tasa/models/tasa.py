"""TASA, the time-aware sequential autoencoder of Pavlovski et al. (KDD 2020), as published."""

from __future__ import annotations

from dataclasses import replace

import torch
from torch import Tensor

from tasa.core.options import Options, Sizes
from tasa.models.autoencoder import SequenceAutoencoder
from tasa.models.base import ActivityTable, small_random_table
from tasa.models.lstm import Steps


class Tasa(SequenceAutoencoder):
    def __init__(self, sizes: Sizes, options: Options) -> None:
        super().__init__(sizes, options)
        self.influence = small_random_table(self.tokens, 2)  # θ and μ of each activity

    def temporal_score(self, steps: Steps) -> Tensor:
        """Equation 1: δ = σ(θ + μτ)."""
        theta, mu = self.influence(steps.activity).unbind(-1)
        return torch.sigmoid(theta + mu * steps.stop)

    def inputs(self, steps: Steps) -> Tensor:
        """Equation 2: each activity's embedding, scaled by its temporal score."""
        return self.temporal_score(steps)[..., None] * self.activities(steps.activity)

    def activity_table(self) -> ActivityTable:
        theta, mu = self.influence.weight[: self.start].detach().cpu().numpy().T
        return replace(super().activity_table(), theta=theta, mu=mu)
