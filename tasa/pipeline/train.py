"""Stage 2: train a candidate, register it, and publish it if it passes the gate."""

from __future__ import annotations

import time
from dataclasses import asdict, replace

from tasa.core import clock
from tasa.core.errors import DamagedModel, TasaError
from tasa.core.files import write_json
from tasa.embedding.fitted import FittedModel
from tasa.embedding.metadata import ModelMetadata, Recipe
from tasa.evaluation.reconstruction import reconstruction_accuracy
from tasa.pipeline.cluster import open_cluster
from tasa.pipeline.cut_off import cut_off, expire
from tasa.pipeline.embed import publish_model, too_early
from tasa.registry.records import begin_training, record_publication, record_verdict
from tasa.registry.tracking import Tracker, best_effort
from tasa.registry.versions import load_model
from tasa.reporting.summaries import EmbedSummary, TrainSummary
from tasa.store.delta import retry_on_conflict
from tasa.store.embeddings import Embeddings, Publication
from tasa.store.events import Events, querying_events
from tasa.store.home import Home, keep_model, model_folder
from tasa.store.sources import sources_in_use
from tasa.training.alignment import align
from tasa.training.fitting import TrainingData, fit_model, training_data
from tasa.training.gate import Probe, Rival, Verdict, judge
from tasa.training.resume import ResumeState

_TRIAL_SHARE = 0.25  # a champion that saw less of the events than this has nothing to hand on


def train(
    home: Home, as_of: int | None = None, *, fresh: bool = False, new_space: bool = False, promote: bool = True
) -> TrainSummary:
    """`fresh` uses no earlier weights, and `new_space` also skips the alignment."""
    retry_on_conflict(expire)(home)
    with home.lock("train"):
        events, published = Events(home), Embeddings(home).publication
        kind = (published.model_name, published.dimensions) if published else None
        recipe = Recipe.of(home.settings, sources_in_use(home), cut_off(as_of, events, published), kind)
        recipe, tracker = replace(recipe, rereadings=events.state.rereadings), Tracker(home)
        inputs = {"recipe": asdict(recipe), "events": [events.state.batch, events.rows], "how": [fresh, new_space]}
        resume = ResumeState(home.checkpoints, inputs)
        champion, outcome = published.model_version if published else None, "rejected"

        if published and resume.run_id and resume.champion != champion and _made_by(home, published, resume):
            # The interrupted run got as far as publishing: only the records are missing.
            metadata, version = ModelMetadata.load(model_folder(home, published.model_version)), published.model_version
            verdict = Verdict(True, published.reason)
        else:
            if resume.run_id is None or resume.champion != champion:
                begin_training(tracker, resume, recipe, events, champion)
            try:
                rival = _rival(home, recipe, published, as_of, new_space)
                candidate, verdict = _candidate(home, recipe, rival, resume, fresh=fresh)
                tracker.log(candidate.metadata.run_id, {**verdict.metrics, **candidate.metadata.history})
            except TasaError:
                with best_effort("The failure"):
                    tracker.finish(str(resume.run_id), "FAILED")
                raise
            metadata, version = candidate.metadata, _register(home, tracker, candidate, champion)
            if verdict.promote and not promote:
                verdict = replace(
                    verdict, promote=False, reason=f"{verdict.reason} `tasa promote {version}` publishes it."
                )
                outcome = "passed"
            verdict, published = _promote(home, version, verdict, as_of, champion)

        summary = TrainSummary(
            version,
            recipe.name,
            metadata.space,
            verdict.promote,
            verdict.reason,
            clock.iso(recipe.until),
            verdict.metrics,
            None if outcome == "passed" else verdict.new_space_gain,
        )
        write_json(home.last_training, asdict(summary))
        if verdict.promote and published:
            record_publication(home, published)
            summary = replace(summary, embedding=EmbedSummary.of(published))
        with best_effort("The gate's decision"):
            record_verdict(tracker, metadata, version, "promoted" if verdict.promote else outcome, verdict.reason)
        resume.end()
    return summary


def _made_by(home: Home, published: Publication, resume: ResumeState) -> bool:
    return ModelMetadata.load(model_folder(home, published.model_version)).run_id == resume.run_id


def _rival(home: Home, recipe: Recipe, published: Publication | None, as_of: int | None, new_space: bool) -> Rival:
    if published is None:
        return Rival(new_space="The first model.")
    if as_of is not None and as_of < published.as_of:
        return Rival(new_space=too_early(as_of, published))
    reason = "A new space was asked for." * new_space
    if (published.model_name, published.dimensions) != (recipe.name, recipe.options.dimensions):
        change = f"{published.model_name} ({published.dimensions}) to {recipe.name} ({recipe.options.dimensions})"
        reason = f"A deliberate change from {change}, which starts a new space."
    try:
        champion = load_model(home, published.model_version)
    except DamagedModel:
        if reason:
            return Rival(new_space=f"{reason} The champion is damaged, so it was not compared.")
        raise
    if not reason and champion.metadata.recipe.rereadings != recipe.rereadings:
        reason = "A source is now read differently, which starts a new space."
    return Rival(champion, reason or "Alignment is off, so it starts a new space." * (not home.settings.training.align))


def _start(rival: Rival, recipe: Recipe, data: TrainingData) -> FittedModel | None:
    """The champion, unless it saw later events, or was a trial on a small part of the log."""
    if rival.model is None or rival.new_space or rival.model.metadata.recipe.until > recipe.until:
        return None
    return rival.model if rival.model.vocabulary.events >= _TRIAL_SHARE * data.vocabulary.events else None


def _candidate(
    home: Home, recipe: Recipe, rival: Rival, resume: ResumeState, *, fresh: bool
) -> tuple[FittedModel, Verdict]:
    """The events are read before the fit and after it, so that an erasure meanwhile repeats only the reading."""

    @retry_on_conflict
    def read() -> TrainingData:
        with querying_events(home) as (db, _):
            return training_data(db, recipe, scratch, cluster.map)

    @retry_on_conflict
    def judged(fitted: FittedModel) -> tuple[FittedModel, Verdict]:
        with querying_events(home) as (db, _):
            fitted = align(db, fitted, rival.model) if rival.model and not rival.new_space else fitted
            return fitted, judge(fitted, rival, Probe.build(db, recipe), home.settings.training)

    with home.scratch() as scratch, open_cluster(home.settings, scratch) as cluster:
        data, started = read(), time.monotonic()
        candidate = fit_model(
            recipe, data, None if fresh else _start(rival, recipe, data), resume.checkpoint, cluster.fit
        )
        seconds = time.monotonic() - started
    candidate, verdict = judged(candidate)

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


@retry_on_conflict
def _promote(
    home: Home, version: int, verdict: Verdict, as_of: int | None, champion: int | None
) -> tuple[Verdict, Publication | None]:
    """The only part of training that holds up other writers, who may have published since it began."""
    if not verdict.promote:
        return verdict, None
    with home.lock():
        last = Embeddings(home).publication
        if last and as_of is not None and as_of < last.as_of:
            return replace(verdict, promote=False, reason=too_early(as_of, last)), None
        if last and last.model_version != champion:
            return replace(verdict, promote=False, reason="The champion was changed during training."), None
        return verdict, publish_model(home, version, as_of, verdict.reason)
