"""What retraining costs a consumer who never refits, and one who does.

python -m benchmarks.stability SEEDS EVENTS:RETRAINS:DAYS_APART:HORIZON_DAYS ...

Each log is replayed through the product: a first model, then the retrains, ending one horizon before the log does. The
consumer predicts who returns, and who has each of the 15 most common categories (or activities), within the horizon.
It is always scored on users that it was not fitted on.
"""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable
from datetime import datetime, timedelta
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
from tasa.config import ModelSettings, Settings
from tasa.core.trails import Array

FOLDS, TASKS, MAX_USERS = 3, 15, 10_000
CONSUMERS: dict[str, Callable[[], Any]] = {
    "logistic regression": lambda: make_pipeline(StandardScaler(), LogisticRegression(C=0.01, max_iter=500)),
    "XGBoost": lambda: XGBClassifier(
        n_estimators=100, max_depth=3, learning_rate=0.075, colsample_bytree=0.5, min_child_weight=5, max_bin=64
    ),
}


class Consumer:
    def __init__(self, events: pl.DataFrame, first: datetime, horizon: timedelta, seed: int) -> None:
        self.events, self.horizon = events, horizon
        self.column = "category" if "category" in events.columns else "activity"
        early = events.filter(pl.col("timestamp") < first)
        self.users = early["user_id"].unique().sort().shuffle(seed)[:MAX_USERS]
        reach = early.drop_nulls(self.column).group_by(self.column).agg(users=pl.col("user_id").n_unique())
        self.common = reach.sort("users", self.column, descending=True)[self.column][:TASKS]
        self.fold = np.arange(len(self.users)) % FOLDS

    def labels(self, time: datetime) -> list[Array]:
        later = self.events.filter(pl.col("timestamp").is_between(time, time + self.horizon, "left"))
        doers = [later, *(later.filter(pl.col(self.column) == value) for value in self.common)]
        return [self.users.is_in(rows["user_id"].implode()).to_numpy() for rows in doers]

    def vectors(self, home: Path, time: datetime) -> Array:
        return Client(home).get(self.users, time, wide=True).select("^embedding_.*$").to_numpy()

    def fitted(self, home: Path, time: datetime) -> Callable[[Path, datetime], Array]:
        """Fits each kind of consumer, and returns what scores them: the mean AUC of each over the tasks."""
        x, fold = self.vectors(home, time), self.fold
        tasks = {task: y for task, y in enumerate(self.labels(time)) if min(y.sum(), (~y).sum()) >= 30}
        models = [
            {task: [make().fit(x[fold != k], y[fold != k]) for k in range(FOLDS)] for task, y in tasks.items()}
            for make in CONSUMERS.values()
        ]

        def score(other: Path, then: datetime) -> Array:
            given, labels = self.vectors(other, then), self.labels(then)

            def auc(task: int, folds: list[Any]) -> float:
                return roc_auc_score(labels[task], np.choose(fold, [m.predict_proba(given)[:, 1] for m in folds]))

            return np.array([np.mean([auc(*item) for item in one.items() if labels[item[0]].any()]) for one in models])

        return score

    def refitted(self, home: Path, time: datetime) -> Array:
        return self.fitted(home, time)(home, time)


def replay(path: str, retrains: int, step: timedelta, horizon: timedelta, seed: int, folder: Path) -> dict[str, Array]:
    events = pl.read_parquet(path)
    end: Any = events["timestamp"].max()
    times = [end - horizon - n * step for n in range(retrains, -1, -1)]
    home, last, consumer = folder / "home", times[-1], Consumer(events, times[0], horizon, seed)

    def train(place: Path, time: datetime | None) -> None:
        summary = Pipeline(Settings(home=str(place), model=ModelSettings(seed=seed))).train(time)
        print(
            f"  version {summary.version}{'' if summary.promoted else ', not promoted'}: {summary.reason}",
            file=sys.stderr,
        )

    Pipeline(home).ingest(path, attributes="all")
    fresh = shutil.copytree(home, folder / "fresh")
    train(home, times[0])
    first = shutil.copytree(home, folder / "first")
    for time in times[1:]:
        train(home, time)
    train(fresh, last)
    frozen = consumer.fitted(first, times[0])
    kept = frozen(first, last)  # had nobody retrained
    return {
        "frozen on version 1": frozen(home, last) - kept,
        "frozen, given a fresh model": frozen(fresh, last) - kept,
        "refitted, less on a fresh model": consumer.refitted(home, last) - consumer.refitted(fresh, last),
        "a join by the last version, less by version 1": consumer.refitted(home, times[0]) - frozen(first, times[0]),
    }


def main(seeds: str, *logs: str) -> None:
    for log in logs:
        path, retrains, days, horizon = log.rsplit(":", 3)
        runs = []
        for seed in range(int(seeds)):
            with TemporaryDirectory() as scratch:
                periods = timedelta(float(days)), timedelta(float(horizon))
                runs.append(replay(path, int(retrains), *periods, seed, Path(scratch)))
        for what in runs[0]:
            by_consumer = zip(CONSUMERS, np.array([run[what] for run in runs]).T, strict=True)
            figures = (f"{name} {x.mean():+.4f} ({x.min():+.4f} to {x.max():+.4f})" for name, x in by_consumer)
            print(f"{Path(path).parent.name}, {what}: {', '.join(figures)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
