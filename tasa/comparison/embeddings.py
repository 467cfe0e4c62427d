"""Fitting each embedding model afresh on the same trails, and scoring its reconstruction."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tasa.embedding.card import Recipe
from tasa.embedding.embedder import Embedder
from tasa.evaluation.reconstruction import Scores, reconstruction_scores
from tasa.models.trails import Trails
from tasa.training.fitting import Material, fit_embedder

_STOPPING_STRIDE = 3
_SCORED_EVENTS = 100_000


@dataclass(frozen=True)
class Entrant:
    name: str
    recipe: Recipe
    fit_seconds: float
    fit_cpu_seconds: float  # summed over threads
    history: dict[str, Any]
    reconstruction: dict[str, Scores]  # by mode; empty for a model that has no decoder


def set_test_trails_aside(material: Material) -> tuple[Material, Trails]:
    """A third of the held-out users decide when training stops. The others are scored, and decide nothing."""
    held_out = material.corpus.held_out
    stops = np.arange(len(held_out)) % _STOPPING_STRIDE == _STOPPING_STRIDE - 1
    corpus = replace(material.corpus, held_out=held_out.take(np.flatnonzero(stops)))
    return replace(material, corpus=corpus), held_out.take(np.flatnonzero(~stops))


def fit_entrant(recipe: Recipe, material: Material, test: Trails) -> tuple[Embedder, Entrant]:
    started, cpu_started = time.monotonic(), time.process_time()
    embedder = fit_embedder(recipe, material)
    seconds = time.monotonic() - started, time.process_time() - cpu_started
    scores = reconstruction_scores(embedder.model, test, _SCORED_EVENTS)
    return embedder, Entrant(recipe.name, recipe, *seconds, embedder.card.history, scores)
