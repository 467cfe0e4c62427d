"""What retraining costs a consumer who never refits, and how much a champion trained later flatters a join.

python -m benchmarks.stability ONLINE_RETAIL_FOLDER

Online Retail is replayed through the product: a first model, then eight weekly retrains. The consumer predicts who
returns, and who buys each of the 15 most common products, within 28 days. It is fitted once, on version 1's vectors
and the labels that follow them, and is always scored on users that it was not fitted on.
"""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from tasa import Client, Pipeline
from tasa.core.trails import Array

FIRST = datetime(2011, 9, 1, tzinfo=UTC)
WEEK, HORIZON = timedelta(days=7), timedelta(days=28)
RETRAINS = 8
FOLDS = 5
COLUMNS: dict[str, Any] = {"user_column": "CustomerID", "time_column": "InvoiceDate", "activity_column": "StockCode"}
CONSUMERS: dict[str, Callable[[], Any]] = {
    "logistic regression": lambda: make_pipeline(StandardScaler(), LogisticRegression(C=0.01, max_iter=500)),
    "XGBoost": lambda: XGBClassifier(
        n_estimators=100, max_depth=3, learning_rate=0.075, colsample_bytree=0.5, min_child_weight=5, max_bin=64
    ),
}


class Replay:
    def __init__(self, events: pl.DataFrame) -> None:
        self.events = events
        early = events.filter(pl.col("timestamp") < FIRST)
        self.users = early["user_id"].unique().sort()
        reach = early.group_by("activity").agg(users=pl.col("user_id").n_unique())
        self.products = reach.sort("users", "activity", descending=True)["activity"][:15]
        self.fold = np.random.default_rng(0).integers(FOLDS, size=len(self.users))

    def labels(self, time: datetime) -> list[Array]:
        later = self.events.filter(pl.col("timestamp").is_between(time, time + HORIZON, "left"))
        doers = [later, *(later.filter(activity=product) for product in self.products)]
        return [self.users.is_in(rows["user_id"].implode()).to_numpy() for rows in doers]

    def vectors(self, home: Path, time: datetime) -> Array:
        return Client(home).get(self.users, time, wide=True).select("^embedding_.*$").to_numpy()

    def consumer(self, vectors: Array, time: datetime) -> Callable[[Array, datetime], Array]:
        """Fits each kind of consumer, and returns what scores them: the mean AUC of each over the tasks."""
        models = [
            [[make().fit(vectors[self.fold != k], y[self.fold != k]) for k in range(FOLDS)] for y in self.labels(time)]
            for make in CONSUMERS.values()
        ]

        def auc(folds: list[Any], given: Array, labels: Array) -> float:
            scores = np.choose(self.fold, [model.predict_proba(given)[:, 1] for model in folds])
            return float(roc_auc_score(labels, scores))

        return lambda given, then: np.array(
            [
                np.mean([auc(folds, given, y) for folds, y in zip(tasks, self.labels(then), strict=True)])
                for tasks in models
            ]
        )

    def refitted(self, home: Path, time: datetime) -> Array:
        vectors = self.vectors(home, time)
        return self.consumer(vectors, time)(vectors, time)


def show(what: str, values: Array) -> None:
    print(
        f"{what}: " + ", ".join(f"{name} {value:+.4f}" for name, value in zip(CONSUMERS, values, strict=True)),
        flush=True,
    )


def retrain(home: Path, time: datetime | None) -> None:
    summary = Pipeline(home).train(time)
    print(
        f"  version {summary.version}{'' if summary.promoted else ' was not promoted'}: {summary.reason}",
        file=sys.stderr,
    )


def main(data: str, folder: Path) -> None:
    home, first = folder / "home", folder / "first"
    Pipeline(home).ingest(data, **COLUMNS)
    Pipeline(home).export("events", folder / "events.parquet")
    replay = Replay(pl.read_parquet(folder / "events.parquet"))
    fresh, hindsight = (shutil.copytree(home, folder / name) for name in ("fresh", "hindsight"))

    retrain(home, FIRST)
    shutil.copytree(home, first)
    score = replay.consumer(replay.vectors(first, FIRST), FIRST)
    for week in range(1, RETRAINS + 1):
        retrain(home, now := FIRST + week * WEEK)
        if week in (1, RETRAINS):
            kept = score(replay.vectors(first, now), now)  # had nobody retrained
            show(f"AUC change for the consumer after {week} retrains", score(replay.vectors(home, now), now) - kept)

    retrain(fresh, now)
    show("The same with one independent retrain", score(replay.vectors(fresh, now), now) - kept)
    show("Refitted on the aligned model, less on a fresh one", replay.refitted(home, now) - replay.refitted(fresh, now))
    retrain(hindsight, None)
    for time, honest in ((FIRST, first), (now, fresh)):
        inflation = replay.refitted(hindsight, time) - replay.refitted(honest, time)
        show(f"Joined at {time:%Y-%m-%d} with a champion of the whole log, less with one of that day", inflation)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
