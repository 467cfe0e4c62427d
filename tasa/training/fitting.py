"""From events to a trained model: vocabulary, trails, training."""

from __future__ import annotations

import math
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from tasa.core import clock
from tasa.core.errors import TasaError
from tasa.core.progress import log, progress
from tasa.core.schema import STANDARD_ATTRIBUTES
from tasa.core.trails import Corpus
from tasa.embedding.fitted import FittedModel
from tasa.embedding.metadata import ModelMetadata, Recipe
from tasa.models import model_class
from tasa.models.base import Earlier, Model
from tasa.store.db import Database, ShardMap, map_here
from tasa.store.events import filled_columns
from tasa.trails.build import Selection, UserTrails
from tasa.trails.corpus import build_corpus
from tasa.trails.vocabulary import Vocabulary
from tasa.training.loop import Checkpoints, History, Job


@dataclass(frozen=True)
class TrainingData:
    """What Stage 1 hands to training. The trails last as long as the folder that they were built in."""

    vocabulary: Vocabulary
    corpus: Corpus
    tie_breakers: list[str] = field(default_factory=list)  # the filled columns that order events of one time
    built: list[UserTrails] = field(default_factory=list)  # everyone's trails, if there was no folder


def training_data(db: Database, recipe: Recipe, folder: Path | None, map_shards: ShardMap = map_here) -> TrainingData:
    period = {"since": recipe.since, "until": recipe.until}
    floors = {"min_users": recipe.min_users, "min_events": recipe.min_events}
    filled = filled_columns(db, **period)
    with progress("Building the vocabulary"):
        vocabulary = Vocabulary.build(
            db, **period, size=recipe.vocabulary_size, **floors, filled=filled, map_shards=map_shards
        )
        vocabulary = replace(vocabulary, timezones=recipe.timezones)
    if not len(vocabulary.activities):
        often = f", {recipe.min_events} or more times (`vocabulary.min_events`)" * (recipe.min_events > 1)
        raise TasaError(
            f"There is nothing to learn from: before {clock.iso(recipe.until)}, no activity was done by "
            f"{recipe.min_users} or more users{often}. Add events, or lower `vocabulary.min_users`."
        )
    corpus, built = build_corpus(
        db, vocabulary, Selection(recipe.since, recipe.until), folder and folder / uuid.uuid4().hex, map_shards
    )
    return TrainingData(
        vocabulary, corpus, [name for name in (*STANDARD_ATTRIBUTES, "position") if name in filled], built
    )


def fit_model(
    recipe: Recipe,
    data: TrainingData,
    start_from: FittedModel | None = None,
    checkpoints: Checkpoints | None = None,
    run: Callable[[Job, Callable[[History], None]], tuple[Model, History]] = Job.run,
) -> FittedModel:
    """A model in a space of its own. `run` takes the training job to wherever it is done."""
    vocabulary, options = data.vocabulary, recipe.options
    earlier = Earlier(start_from.model, *vocabulary.ids_in(start_from.vocabulary)) if start_from else None
    job = Job(model_class(recipe.name), vocabulary.sizes, options, data.corpus, earlier, checkpoints)
    with progress(f"Training {recipe.name}", 1) as report:
        model, history = run(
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
        recipe, model.idle_curves(), space, {**losses, "steps": history.steps}, tie_breakers=data.tie_breakers
    )
    return FittedModel(replace(metadata, dimensions=model.describe(vocabulary.names())), vocabulary, model)
