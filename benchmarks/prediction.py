"""The back-test of `tasa predict`, against XGBoost on a hand-made table, and against BG/NBD with Gamma-Gamma.

python -m benchmarks.prediction HANDMADE_SCRIPT EVENTS:DAYS ...

The script takes a folder with an events.parquet and a file, and writes `user_id` and `embedding` to it. The peer
`lifetimes` must be installed. Every system predicts the last DAYS of the log from what came before.
"""

from __future__ import annotations

import sys
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
from lifetimes import BetaGeoFitter, GammaGammaFitter
from sklearn.metrics import r2_score, roc_auc_score
from xgboost import XGBClassifier, XGBRegressor

from benchmarks.quality.methods import output_of
from tasa import Pipeline
from tasa.core.trails import Array
from tasa.evaluation.prediction import calibration_error

_TREES = {"n_estimators": 150, "max_depth": 3, "learning_rate": 0.06, "colsample_bytree": 0.5, "subsample": 0.8}


def outcomes(events: pl.DataFrame, users: pl.Series, cutoff: datetime, window: timedelta) -> dict[str, Array]:
    later = events.filter(pl.col("timestamp").is_between(cutoff, cutoff + window, "left"))
    amount = pl.col("value").sum() if "value" in events.columns else pl.len().cast(float)
    rows = users.to_frame().join(later.group_by("user_id").agg(amount=amount), "user_id", "left", maintain_order="left")
    return {"any": rows["amount"].is_not_null().to_numpy(), "amount": rows["amount"].fill_null(0).to_numpy()}


def hand_made(script: str, events: pl.DataFrame, cutoff: datetime, window: timedelta, folder: Path) -> pl.DataFrame:
    """Fitted at one cut-off, a window earlier. Both tables come from one call, so that their columns agree."""
    past, present = (events.filter(pl.col("timestamp") < end) for end in (cutoff - window, cutoff))
    past = past.with_columns(user_id="past " + pl.col("user_id"), timestamp=pl.col("timestamp") + window)
    pl.concat([past, present]).write_parquet(folder / "events.parquet")
    output_of(sys.executable, script, folder, folder / "table.parquet")
    table = pl.read_parquet(folder / "table.parquet")
    is_past = table["user_id"].str.starts_with("past ")
    fit, test = table.filter(is_past), table.filter(~is_past)
    labels = outcomes(events, fit["user_id"].str.strip_prefix("past "), cutoff - window, window)
    x, given = fit["embedding"].to_numpy(), test["embedding"].to_numpy()
    amounts = XGBRegressor(**_TREES, min_child_weight=5, objective="reg:tweedie", tweedie_variance_power=1.2)
    return test.select(
        "user_id",
        any=XGBClassifier(**_TREES, min_child_weight=5).fit(x, labels["any"]).predict_proba(given)[:, 1],
        amount=amounts.fit(x, labels["amount"].clip(0)).predict(given),
    )


def buy_till_you_die(events: pl.DataFrame, cutoff: datetime, window: timedelta) -> pl.DataFrame:
    """A purchase is a day with events. With no values, its amount is their number."""
    age = (cutoff - pl.col("timestamp")).dt.total_days()
    amount = pl.col("value").sum() if "value" in events.columns else pl.len()
    days = events.filter(pl.col("timestamp") < cutoff).group_by("user_id", age=age).agg(amount=amount)
    users = days.group_by("user_id").agg(
        x=pl.len() - 1,
        recency=pl.col("age").max() - pl.col("age").min(),
        T=pl.col("age").max() + 1,
        m=pl.col("amount").mean(),
    )
    x, recency, span, mean = (users[name].to_numpy().astype(float) for name in ("x", "recency", "T", "m"))
    timing = BetaGeoFitter(penalizer_coef=1e-3).fit(x, recency, span)
    spend = GammaGammaFitter(penalizer_coef=1e-4).fit(x[mean > 0] + 1, mean[mean > 0], q_constraint=True)
    visits = timing.conditional_expected_number_of_purchases_up_to_time(window.days, x, recency, span)
    r, alpha = timing.params_[["r", "alpha"]]
    stays_away = ((alpha + span) / (alpha + span + window.days)) ** (r + x)
    returns = timing.conditional_probability_alive(x, recency, span) * (1 - stays_away)
    visits = np.where(np.isfinite(visits), visits, returns)
    return users.select(
        "user_id", any=returns, amount=visits * spend.conditional_expected_average_profit(x + 1, mean.clip(0))
    )


def main(script: str, *logs: str) -> None:
    for log in logs:
        path, days = log.rsplit(":", 1)
        events, window = pl.read_parquet(path), timedelta(int(days))
        end: Any = events["timestamp"].max()
        cutoff, name = end + timedelta(microseconds=1) - window, Path(path).parent.name
        with TemporaryDirectory() as scratch:
            peers = {
                "hand-made": hand_made(script, events, cutoff, window, Path(scratch)),
                "BG/NBD": buy_till_you_die(events, cutoff, window),
            }
            pipeline, tests = Pipeline(Path(scratch) / "home"), []
            pipeline.run(path, attributes="all")
            for measure in ("any", "value" if "value" in events.columns else "count"):
                pipeline.predict("task", tasks={"task": {"days": days, "measure": measure}})
                tests.append(pipeline.results["predict"].back_test)
        rows = {"tasa": (tests[0]["score"], tests[0]["calibration_error"], tests[1]["score"], tests[1]["mae"])}
        for peer, predicted in peers.items():
            truth = outcomes(events, predicted["user_id"], cutoff, window)
            chance, amount = predicted["any"].to_numpy(), predicted["amount"].to_numpy()
            rows[peer] = (
                roc_auc_score(truth["any"], chance),
                calibration_error(truth["any"], chance),
                r2_score(truth["amount"], amount),
                np.abs(truth["amount"] - amount).mean(),
            )
        for system, figures in rows.items():
            print(
                "{}, {}: AUC {:.4f}, calibration error {:.4f}, R² {:.4f}, MAE {:.3f}".format(name, system, *figures),
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
