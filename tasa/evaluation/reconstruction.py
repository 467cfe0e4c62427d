"""How well an autoencoder rebuilds held-out trails."""

from __future__ import annotations

import numpy as np

from tasa.models.base import Model
from tasa.models.sequence import MIN_TRAINING_EVENTS, SequenceAutoencoder
from tasa.models.trails import Trails


def reconstruction_accuracy(model: Model, held_out: Trails, max_events: int = 10_000) -> dict[str, float]:
    """The share of a trail's activities that come back in their place, averaged over trails.

    Empty for a model that does not reconstruct.
    """
    if not isinstance(model, SequenceAutoencoder):
        return {}
    trails = model.kept(held_out)
    for sample in trails.take(np.flatnonzero(trails.lengths >= MIN_TRAINING_EVENTS)).chunks(max_events):
        return {
            f"reconstruction_accuracy_{mode}": float(np.mean(np.bincount(sample.owner, right) / sample.lengths))
            for mode, forced in (("teacher_forced", True), ("free_running", False))
            for right in [model.reconstruct(sample, teacher_forcing=forced) == sample.activity]
        }
    return {}
