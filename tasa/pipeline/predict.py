"""Scoring every current user on a task of tasa.yaml, after a back-test on the latest finished window."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from tasa.core import clock
from tasa.core.errors import TasaError
from tasa.core.progress import progress, track
from tasa.evaluation.automatic import AutomaticFeatures
from tasa.evaluation.kinds import YES_OR_NO
from tasa.evaluation.prediction import Inputs, Predictor, calibration_error
from tasa.evaluation.tasks import Labelled, derive_labels, window_of
from tasa.pipeline.evaluate import blind_to
from tasa.registry.records import record_prediction
from tasa.reporting.summaries import PredictSummary
from tasa.serving.published import PublishedRun
from tasa.store.db import Database
from tasa.store.events import Events, querying_events
from tasa.store.home import Home

_USERS_AT_ONCE = 50_000


def predict(home: Home, name: str) -> tuple[PredictSummary, pl.DataFrame]:
    """The frame has `user_id`, `prediction` and `reasons`."""
    if (task := home.settings.evaluation.tasks.get(name)) is None:
        known = ", ".join(home.settings.evaluation.tasks) or "none"
        raise TasaError(f"There is no task {name!r} under `evaluation.tasks` in tasa.yaml. Its tasks are: {known}.")
    run = PublishedRun(home)
    as_of = run.published.as_of
    end = min(as_of, Events(home).end + 1)
    cutoff = end - window_of(task)
    with querying_events(home) as (db, scratch):
        if task.measure == "value" and "value" not in run.fitted.vocabulary.attributes:
            raise TasaError(f"Task {name}: the champion's events have no value. Set the source's `value_column`.")
        tested = Labelled.from_rows(name, derive_labels(db, name, task, cutoff), _USERS_AT_ONCE)
        blind = blind_to(cutoff, home.settings, db, run.fitted, scratch)
        features = AutomaticFeatures.fit(db, blind.vocabulary, cutoff)
        oldest = cutoff - int(features.span)
        with progress("Back-testing"):
            back_test = _back_test(db, tested, Inputs(blind, features, task), oldest, cutoff)

        inputs = Inputs(run.fitted, AutomaticFeatures.fit(db, run.fitted.vocabulary, as_of), task)
        with progress("Fitting"):
            predictor = Predictor.fit(db, name, inputs, oldest, end)
        users = pl.Series(db.table("users_in_order", until=as_of)["user_id"])
        parts = [users[first : first + _USERS_AT_ONCE] for first in range(0, len(users), _USERS_AT_ONCE)]
        scored = pl.concat(_scored(db, predictor, inputs, part, as_of) for part in track(parts, "Scoring", len(parts)))
    summary = PredictSummary(
        name, task.measure, task.days, run.published.model_version, clock.iso(as_of), len(scored), back_test
    )
    details = {key: getattr(predictor, key) for key in ("columns", "link", "floor", "shift")}
    record_prediction(home, asdict(summary), predictor.booster, details)
    return summary, scored


def _back_test(db: Database, tested: Labelled, inputs: Inputs, oldest: int, cutoff: int) -> dict[str, Any]:
    """Neither the predictor nor its inputs have seen anything from the cut-off onwards."""
    predictor, labels = Predictor.fit(db, tested.name, inputs, oldest, cutoff), tested.labels
    predicted = predictor.predict(inputs.of(db, tested.users, np.full(len(labels), cutoff))[1])
    errors = {"calibration_error": calibration_error(labels, predicted)}
    if tested.kind is not YES_OR_NO:
        errors = {"mae": np.abs(labels - predicted).mean(), "rmse": np.sqrt(np.square(labels - predicted).mean())}
    score = tested.kind.score(labels, predicted)
    return {
        "cutoff": clock.iso(cutoff),
        "users": len(labels),
        "metric": tested.kind.metric_name,
        "score": None if np.isnan(score) else score,
        **{name: float(error) for name, error in errors.items()},
        "mean_predicted": float(predicted.mean()),
        "mean_observed": float(labels.mean()),
    }


def _scored(db: Database, predictor: Predictor, inputs: Inputs, users: pl.Series, as_of: int) -> pl.DataFrame:
    x = inputs.of(db, users, np.full(len(users), as_of))[1]
    places = predictor.reasons(x)
    reasons = pl.Series(predictor.columns).gather(places.ravel()).reshape(places.shape).arr.to_list()
    return pl.DataFrame({"user_id": users, "prediction": predictor.predict(x), "reasons": reasons})
