"""From events to a trained model: vocabulary, trails, training."""

from __future__ import annotations

import math
import uuid
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tasa.core import clock
from tasa.core.errors import TasaError
from tasa.core.progress import log, progress
from tasa.core.trails import Corpus
from tasa.embedding.fitted import FittedModel
from tasa.embedding.metadata import ModelMetadata, Recipe
from tasa.models import model_class
from tasa.models.base import Earlier
from tasa.pipeline.cluster import LOCAL, Cluster
from tasa.store.db import Database
from tasa.trails.build import Selection
from tasa.trails.corpus import build_corpus
from tasa.trails.vocabulary import Vocabulary
from tasa.training.loop import Checkpoints, Job


@dataclass(frozen=True)
class TrainingData:
    """What Stage 1 hands to training. The trails last as long as the folder that they were built in."""

    vocabulary: Vocabulary
    corpus: Corpus
    cluster: Cluster = LOCAL
    attributes: list[str] = field(default_factory=list)  # the optional columns that some event has


def training_data(db: Database, recipe: Recipe, folder: Path, cluster: Cluster = LOCAL) -> TrainingData:
    period = {"since": recipe.since, "until": recipe.until}
    floors = {"min_users": recipe.min_users, "min_events": recipe.min_events}
    with progress("Building the vocabulary"):
        vocabulary = Vocabulary.build(db, **period, size=recipe.vocabulary_size, **floors)
    if not len(vocabulary.activities):
        often = f", {recipe.min_events} or more times (`vocabulary.min_events`)" * (recipe.min_events > 1)
        raise TasaError(
            f"There is nothing to learn from: before {clock.iso(recipe.until)}, no activity was done by "
            f"{recipe.min_users} or more users{often}. Add events, or lower `vocabulary.min_users`."
        )
    corpus = build_corpus(db, vocabulary, Selection(recipe.since, recipe.until), folder / uuid.uuid4().hex, cluster)
    attributes = [name for name, filled in db.row("filled_attributes", **period).items() if filled]
    return TrainingData(vocabulary, corpus, cluster, attributes)


def fit_model(
    recipe: Recipe, data: TrainingData, start_from: FittedModel | None = None, checkpoints: Checkpoints | None = None
) -> FittedModel:
    """A model in a space of its own."""
    vocabulary, options = data.vocabulary, recipe.options
    same = np.zeros(1, np.int64)
    earlier = Earlier(start_from.model, *vocabulary.ids_in(start_from.vocabulary), same, same) if start_from else None
    job = Job(model_class(recipe.name), vocabulary.sizes, options, data.corpus, earlier, checkpoints)
    with progress(f"Training {recipe.name}", 1) as report:
        model, history = data.cluster.fit(
            job, lambda so_far: report(max(so_far.epochs_done / options.epochs, so_far.steps / options.max_steps))
        )
    if not all(map(math.isfinite, history.train_loss)):
        raise TasaError(f"Training {recipe.name} diverged. Lower `model.learning_rate`.")
    if model.needs_steps and not history.steps:
        raise TasaError(
            f"The model {recipe.name} learns from trails of three or more known activities: there are none."
        )
    steps = f" in {history.steps:,} steps" if history.steps else ""
    log.info("Trained %s on %s activities%s", recipe.name, f"{len(vocabulary.activities):,}", steps)
    losses = {
        name: [None if math.isnan(loss) else loss for loss in getattr(history, name)]
        for name in ("train_loss", "held_out_loss")
    }
    space = f"{recipe.name}-{options.dimensions}-{uuid.uuid4().hex[:8]}"
    metadata = ModelMetadata(
        recipe, model.idle_curves(), space, {**losses, "steps": history.steps}, tie_breakers=data.attributes
    )
    return FittedModel(metadata, vocabulary, model)
