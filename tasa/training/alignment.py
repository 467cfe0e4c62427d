"""Keeping a new model in the champion's space, so that models fitted on the old vectors go on working."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.linalg import orthogonal_procrustes

from tasa.core.trails import Array
from tasa.embedding.fitted import FittedModel
from tasa.store.db import Database
from tasa.trails.build import Selection, read_shard, sample_shard

_EVENTS = 2_000_000
_USERS = 50_000
_PRIOR_USERS = 1.0


def align(db: Database, candidate: FittedModel, champion: FittedModel) -> FittedModel:
    """Both models embed the same trails, and the candidate gets the map that takes its vectors to the champion's."""
    selection = Selection(until=candidate.metadata.recipe.until)
    shard = sample_shard(db, selection, _EVENTS)

    def blocks(fitted: FittedModel) -> Array:
        trails = read_shard(db, fitted.vocabulary, selection, shard).trails
        return fitted.encode(trails.take(np.arange(min(len(trails), _USERS)))).astype(np.float64)

    new, old = blocks(candidate), blocks(champion)
    both = ~np.isnan(new[:, 0] + old[:, 0])
    metadata = replace(
        candidate.metadata, space=champion.metadata.space, idle=champion.metadata.idle, dimensions=champion.dimensions()
    )
    return replace(candidate, metadata=metadata, alignment=affine_map(new[both], old[both]) if both.any() else None)


def affine_map(source: Array, target: Array) -> Array:
    """Least squares, drawn towards the best rotation, which decides the directions that the users do not span."""
    source_mean, target_mean = source.mean(axis=0), target.mean(axis=0)
    source, target = source - source_mean, target - target_mean
    rotation, _ = orthogonal_procrustes(source, target)
    pull = (_PRIOR_USERS * source.var(axis=0).mean() + 1e-12) * np.eye(source.shape[1])
    matrix = np.linalg.solve(source.T @ source + pull, source.T @ target + pull @ rotation)
    return np.vstack([matrix, target_mean - source_mean @ matrix]).astype(np.float32)
