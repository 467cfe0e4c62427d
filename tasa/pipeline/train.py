"""Stage 2: train a candidate, register it, and publish it if it passes the gate."""

from __future__ import annotations

import time
from dataclasses import asdict, dataclass, field, replace

from tasa.config import Settings
from tasa.core import clock
from tasa.core.errors import TasaError
from tasa.core.options import DEFAULT_MODEL
from tasa.embedding.fitted import FittedModel
from tasa.embedding.metadata import ModelMetadata, Recipe
from tasa.evaluation.reconstruction import reconstruction_accuracy
from tasa.models import model_class
from tasa.pipeline.cluster import open_cluster
from tasa.pipeline.cut_off import cut_off, expire
from tasa.pipeline.embed import EmbedSummary, publish_model, too_early
from tasa.registry.records import begin_training, record_publication, record_verdict
from tasa.registry.tracking import Tracker, best_effort
from tasa.registry.versions import load_model
from tasa.store.db import Database
from tasa.store.embeddings import Embeddings, Publication
from tasa.store.events import Events
from tasa.store.home import Home, keep_model, model_folder
from tasa.store.retry import retry_on_conflict
from tasa.store.sources import stripping
from tasa.training.alignment import align
from tasa.training.fitting import fit_model, training_data
from tasa.training.gate import Probe, Verdict, judge
from tasa.training.resume import ResumeState


@dataclass(frozen=True)
class TrainSummary:
    version: int
    model: str
    space: str
    promoted: bool
    reason: str
    as_of: str
    metrics: dict[str, float] = field(default_factory=dict)
    embedding: EmbedSummary | None = None


def recipe_for(settings: Settings, until: int, published: Publication | None = None) -> Recipe:
    """Unless the settings say otherwise, the model and its size stay the champion's."""
    name = settings.model.name or (published.model_name if published else DEFAULT_MODEL)
    size = {"dimensions": published.dimensions} if published and published.model_name == name else {}
    options = settings.model.options({**model_class(name).defaults, **size})
    vocabulary, window, stripped = settings.vocabulary, settings.training.window_days, stripping(settings)
    return Recipe(name, options, vocabulary.size, vocabulary.min_users, window, until, vocabulary.min_events, stripped)


@retry_on_conflict
def train(
    settings: Settings, as_of: int | None = None, *, fresh: bool = False, new_space: bool = False
) -> TrainSummary:
    """`fresh` uses no earlier weights; `new_space` also skips the alignment and the comparison."""
    home = Home(settings.home)
    expire(settings)
    with home.lock("train"):
        events, published = Events(home), Embeddings(home).publication
        recipe = recipe_for(settings, cut_off(as_of, events, published), published)
        tracker = Tracker(settings)
        inputs = {"recipe": asdict(recipe), "events": [events.state.batch, events.rows], "how": [fresh, new_space]}
        resume = ResumeState(home.checkpoints, inputs)
        champion = published.model_version if published else None

        if published and resume.run_id and resume.champion != champion and _made_by(home, published, resume):
            # The interrupted run got as far as publishing: only the records are missing.
            metadata, version = ModelMetadata.load(model_folder(home, published.model_version)), published.model_version
            verdict = Verdict(True, published.reason)
        else:
            if resume.run_id is None or resume.champion != champion:
                begin_training(tracker, resume, recipe, events, champion)
            try:
                rival = _rival(settings, recipe, published, as_of, new_space)
                candidate, verdict = _candidate(settings, events, recipe, rival, resume, fresh=fresh)
                tracker.log(candidate.metadata.run_id, {**verdict.metrics, **candidate.metadata.history})
            except TasaError:
                with best_effort("The failure"):
                    tracker.finish(str(resume.run_id), "FAILED")
                raise
            metadata, version = candidate.metadata, _register(home, tracker, candidate, champion)
            verdict, published = _promote(settings, version, verdict, as_of, champion)

        summary = TrainSummary(
            version,
            recipe.name,
            metadata.space,
            verdict.promote,
            verdict.reason,
            clock.iso(recipe.until),
            verdict.metrics,
        )
        if verdict.promote and published:
            record_publication(settings, published)
            summary = replace(summary, embedding=EmbedSummary.of(published))
        with best_effort("The gate's decision"):
            record_verdict(tracker, metadata, summary)
        resume.end()
    return summary


def _made_by(home: Home, published: Publication, resume: ResumeState) -> bool:
    return ModelMetadata.load(model_folder(home, published.model_version)).run_id == resume.run_id


def _rival(
    settings: Settings, recipe: Recipe, published: Publication | None, as_of: int | None, new_space: bool
) -> FittedModel | str:
    """The champion to start from, align with and beat; or else why there is none."""
    if published is None:
        return "The first model."
    if as_of is not None and as_of < published.as_of:
        return too_early(as_of, published)
    if (published.model_name, published.dimensions) != (recipe.name, recipe.options.dimensions):
        change = f"{published.model_name} ({published.dimensions}) to {recipe.name} ({recipe.options.dimensions})"
        return f"A deliberate change from {change}: not compared, and it starts a new space."
    if new_space:
        return "A new space was asked for: not compared."
    if published.trained_until > recipe.until:
        return "The champion was trained up to a later time, on events since replaced or set aside: a new space."
    return load_model(settings, published.model_version)


def _candidate(
    settings: Settings, events: Events, recipe: Recipe, rival: FittedModel | str, resume: ResumeState, *, fresh: bool
) -> tuple[FittedModel, Verdict]:
    champion = None if isinstance(rival, str) else rival
    with Home(settings.home).scratch() as scratch, Database(scratch) as db, open_cluster(settings, scratch) as cluster:
        events.attach(db)
        data = training_data(db, recipe, scratch, cluster)
        started = time.monotonic()
        candidate = fit_model(recipe, data, None if fresh else champion, resume.checkpoint)
        seconds = time.monotonic() - started
        if champion and settings.training.align:
            candidate = align(db, candidate, champion)
        verdict = judge(candidate, rival, Probe.build(db, recipe), settings.training)

    metrics = {
        **verdict.metrics,
        **reconstruction_accuracy(candidate.model, data.corpus.held_out),
        "activities": len(data.vocabulary.activities),
        "fit_seconds": seconds,
    }
    metadata = replace(candidate.metadata, run_id=str(resume.run_id))
    return replace(candidate, metadata=metadata), replace(verdict, metrics=metrics)


def _register(home: Home, tracker: Tracker, candidate: FittedModel, champion: int | None) -> int:
    with home.scratch() as scratch:
        candidate.save(files := scratch / "model")
        version = tracker.register(candidate.metadata.run_id, files, scratch)
        if champion is not None and version <= champion:
            raise TasaError(
                f"The registry numbered this model {version}, but version {champion} is already published: "
                "it is not the registry that this home was using. Restore it, or correct `mlflow.tracking_uri`."
            )
        tracker.describe(version, "Awaiting the gate.", {"vocabulary_version": candidate.vocabulary.version})
        tracker.log(candidate.metadata.run_id, {}, [files / "activities.parquet"])
        keep_model(home, version, files)
    return version


def _promote(
    settings: Settings, version: int, verdict: Verdict, as_of: int | None, champion: int | None
) -> tuple[Verdict, Publication | None]:
    """The only part of training that holds up other writers, who may have published since it began."""
    if not verdict.promote:
        return verdict, None
    home = Home(settings.home)
    with home.lock():
        last = Embeddings(home).publication
        if last and as_of is not None and as_of < last.as_of:
            return replace(verdict, promote=False, reason=too_early(as_of, last)), None
        if last and last.model_version != champion:
            return replace(verdict, promote=False, reason="The champion was rolled back during training."), None
        earlier = [*last.earlier_champions, last.model_version] if last else []
        return verdict, publish_model(settings, version, as_of, verdict.reason, earlier)
