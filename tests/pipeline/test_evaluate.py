"""What an evaluation says and records, and predictions."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tasa import Pipeline
from tasa.config import Task
from tasa.evaluation.automatic import AutomaticFeatures
from tasa.store.events import querying_events
from tasa.store.home import Home
from tests.logs import TASTES, day, rich_log, shop_log, user

SHELF = {"category": "shelf-0", "days": 10}


def test_a_task_that_one_count_solves_shows_no_lift(site):
    log = shop_log(users=600)
    labels = log.group_by("user_id").agg(label=(pl.col("activity") == "item-0-0").sum() > 0)
    result = site.tasa("run", site.write(log), "--labels", site.write(labels), "--json").json["evaluate"]
    (task,) = result["tasks"]
    assert (task["auc_without"], task["lift"]) == pytest.approx((1, 0), abs=1e-3)
    assert [result["headlines"][question]["answer"] for question in ("replace", "add")] == ["No.", "No."]
    assert [point["labels"] for point in task["curve"]] == [100, 300, 480]


def test_no_later_event_reaches_any_automatic_feature(new_site):
    log, tables = rich_log(), []
    users, times = pl.Series([user(n) for n in range(120)]), pl.Series([day(30), day(40)] * 60).dt.epoch().to_numpy()
    own_time = pl.when(pl.col("user_id").str.tail(1).cast(int) % 2 == 0).then(day(30)).otherwise(day(40))
    for events in (log, log.filter(pl.col("timestamp") < own_time)):
        site = new_site()
        site.tasa("run", site.write(events), "--attributes", "all", "--as-of", day(30))
        with querying_events(Home(site.settings)) as (db, _):
            features = AutomaticFeatures.fit(db, site.client.published_run().fitted.vocabulary, int(times[0]))
            names, table = features.of(db, users, times, Task(**SHELF))
        tables.append(table)
    np.testing.assert_allclose(*tables, rtol=1e-6)  # sums in another order
    mine = log.filter(pl.col("timestamp") < day(30), user_id=user(0), category="shelf-0")
    row = dict(zip(names, table[0], strict=True))
    assert row["this task's events"] == row["count of category shelf-0"] == len(mine)
    assert row["this task's total value"] == pytest.approx(mine["value"].sum())


def test_only_a_versions_own_figures_stand_on_it_and_every_report_is_kept(site, log):
    tasks = {
        "spend < 100": SHELF,
        "spend > 100": {**SHELF, "measure": "value"},
        "spend ≥ 100": SHELF,
        "spend ≤ 100": SHELF,
    }
    site.configure(evaluation={"tasks": tasks}).tasa("ingest", site.write(log))
    site.tasa("train", "--as-of", day(45))
    site.tasa("train")
    assert site.status()["evaluation_due"]
    first, second = (site.tasa("evaluate", "--json").json for _ in range(2))
    assert not site.status()["evaluation_due"]
    assert {task["scored"] for task in first["tasks"]} == {"refit"}
    assert [(task["metric"], task["auc_with"] is None) for task in first["tasks"][:2]] == [("AUC", False), ("R²", True)]
    assert {(one["model_version"], one["cutoff"][:10]) for one in first["served"]} == {(1, "2024-02-15")}
    assert (second["served"], first["report"] != second["report"], Path(first["report"]).exists()) == ([], True, True)

    registry = site.registry()
    old, new = (registry.get_run(registry.get_model_version("tasa", v).run_id).data.metrics for v in "12")
    assert sorted(value for key, value in old.items() if key.endswith("/lift")) == sorted(
        one["lift"] for one in first["served"]
    )
    assert not [key for key in new if "lift" in key]
    assert [run.info.run_name for run in site.runs("evaluate")] == ["evaluate a refit of v2"] * 2


def test_a_teams_features_stay_the_baseline_with_their_coverage(running):
    labels = pl.DataFrame({"user_id": [user(n) for n in range(120)], "label": [f"t{n % TASTES}" for n in range(120)]})
    features = running.write(labels[:40].select("user_id", age=pl.int_range(40) // 8))
    shown = running.tasa("evaluate", "--labels", running.write(labels), "--features", features).out
    result = running.status()["evaluation"]
    assert (result["tasks"][0]["metric"], result["headlines"]["add"]["answer"]) == ("macro AUC", "Yes.")
    assert result["headlines"]["add_to_automatic"]["answer"] != "Yes."
    assert "any of the team's features: 33% in label" in shown
    page = Path(result["report"]).read_text()
    assert "As few as 33% of the rows" in page
    assert "With fewer labels" not in page  # there are too few for a curve


def test_features_that_no_row_of_a_task_has_fail_that_task(running):
    labels = pl.DataFrame({"user_id": [user(n) for n in range(120)], "label": [n % 2 for n in range(120)]})
    features = running.write(labels[:60].select("user_id", age=pl.int_range(60) // 8))
    tasks = running.write(labels.with_columns(task=pl.Series(["covered"] * 60 + ["bare"] * 60)))
    assert "match none of its users" in running.fails("evaluate", "--labels", tasks, "--features", features)


def test_a_failed_evaluation_needs_attention_until_one_succeeds(running):
    running.fails("evaluate", "--labels", running.write("user_id,label\nstranger,1\n"))
    assert "The last evaluation failed" in Pipeline(running.home).overview()
    running.configure(evaluation={"tasks": {"shelf": SHELF}}).tasa("evaluate")
    assert "Needs attention" not in Pipeline(running.home).overview()
    running.tasa("train")
    assert "of version 1, not the champion" in Pipeline(running.home).overview()


@pytest.mark.parametrize("measure", ["any", "value"])
def test_every_user_is_scored_with_reasons_after_a_back_test(site, measure):
    log = shop_log(users=600, events=30)
    site.configure(evaluation={"tasks": {"shelf": {**SHELF, "measure": measure}}}).tasa("ingest", site.write(log))
    site.tasa("train")
    test = site.tasa("predict", "shelf", out := site.folder / "scores.parquet", "--json").json["back_test"]
    scores = pl.read_parquet(out)
    assert (scores.columns, len(scores)) == (["user_id", "prediction", "reasons"], 600)
    assert test["score"] > {"any": 0.75, "value": 0.4}[measure]
    assert test["mean_predicted"] == pytest.approx(test["mean_observed"], rel=0.15)
    likes_it = scores["user_id"].str.tail(5).cast(int) % TASTES == 0
    assert scores["prediction"].filter(likes_it).mean() > 3 * scores["prediction"].filter(~likes_it).mean()
    assert scores["reasons"].list.n_unique().to_list() == [3] * 600
    assert scores["reasons"].list.join(" ").str.contains("shelf-0|item-0|this task").mean() > 0.8
    (run,) = site.runs("predict")
    assert run.data.metrics["back_test/score"] == test["score"]
    assert "model/MLmodel" in [file.path for file in site.registry().list_artifacts(run.info.run_id, "model")]
    assert "Its tasks are: shelf" in site.fails("predict", "churn", out)
