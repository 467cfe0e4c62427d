"""Labels and features as people save them."""

import numpy as np
import polars as pl
import pytest

from tasa.config import EvaluationSettings
from tasa.core.errors import BadFile
from tasa.evaluation.automatic import activity_counts
from tasa.evaluation.tasks import read_labels
from tasa.evaluation.team_features import Features
from tests.logs import TASTES, day, user

FORM = EvaluationSettings()
LABELS = pl.DataFrame({"user_id": [user(n) for n in range(120)], "label": np.arange(120) % TASTES == 0})


@pytest.mark.parametrize(
    "content",
    [
        "user_id,label\n007,1\n7,0\n",
        "Labels\n\nUser ID;Label\r\n007;Yes\r\n7.0;no\r\n8;\r\n007;yes\r\n".encode("utf-16"),
        "label\tuser_id\nTRUE\t007\nfalse\t7\n",
        "user_id,label\n007,1e+00\n7,０\n8,#DIV/0!\n",
        "user_id;label\n007;1,0\n7;-1\n",
        '{"user_id": "007", "label": true}\n{"user_id": 7, "label": 0.0}\n',
    ],
)
def test_labels_are_read_as_meant(site, content):
    assert read_labels(site.write(content), FORM)["label"].select("user_id", "label").rows() == [
        ("007", True),
        ("7", False),
    ]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("user_id,label\na,1\nb,maybe\n", "row 3.*'label'.*'maybe'"),
        ("user_id,label\na,1\na,0\n", "row 3 contradicts"),
        ("user_id,churned\na,1\n", "'churned'.*evaluation.label_column"),
        ("user_id,label\na,1,2\nb,0\nc,0\n", "row 2: too many fields"),
        ("user_id,label,timestamp\na,1,01/02/2024\n", "01/02/2024.*evaluation.date_order"),
        ("user_id,label,timestamp\na,1,soon\n", "'soon' is not a time"),
    ],
)
def test_labels_that_cannot_be_read_name_the_cause(site, content, words):
    with pytest.raises(BadFile, match=words):
        read_labels(site.write(content), FORM)


@pytest.mark.parametrize(
    ("labels", "kinds", "expected"),
    [
        (["0", "2,5", "7"], {}, [0, 2.5, 7]),
        (["1", "2", "3"], {"label": "classes"}, [0, 1, 2]),
        (["Gold", "free", "gold ", "trial"], {}, [1, 0, 1, 2]),
        (["stayed", "left"], {}, [True, False]),
    ],
)
def test_numbers_and_classes_are_labels_too(site, labels, kinds, expected):
    path = site.write("user_id;label\n" + "".join(f"u{n};{label}\n" for n, label in enumerate(labels)))
    found = read_labels(path, EvaluationSettings(kinds=kinds))["label"]["label"]
    assert (found.to_list(), found.dtype.is_float()) == (expected, 2.5 in expected)


def test_dated_features_are_joined_as_of_each_labels_time(site):
    path = site.write("user_id,month,spend\na,2024-02-01,2\na,2024-01-01,1\nb,2024-02-01,5\n")
    with pytest.raises(BadFile, match="features_time_column"):
        Features.read(path, FORM)
    times = pl.Series([day(40), day(30), day(31), day(30)]).dt.epoch().to_numpy()
    found = Features.read(path, EvaluationSettings(features_time_column="month")).of(pl.Series(list("aaab")), times)
    np.testing.assert_array_equal(found[:, 0], [2, 1, 2, np.nan])


def test_features_with_text_gaps_and_decimal_commas(site):
    path = site.write("user_id;age;name;plan;spend\na;31;Al;gold;1.234\nb;n/a;Bo;;2,5\nc;;Cy;gold;\nd;5;Di;free;1\n")
    found = Features.read(path, FORM).of(pl.Series(["c", "stranger", "a", "b"]), np.zeros(4, int))
    nan = np.nan
    np.testing.assert_array_equal(found, [[nan, 1, nan], [nan, nan, nan], [31, 1, 1234], [nan, nan, 2.5]])
    with pytest.raises(BadFile, match="second row"):
        Features.read(site.write("user_id,age\na,1\na,2\n"), FORM)


def test_baseline_counts_see_only_earlier_events(published, log):
    mine = log.filter(user_id=user(2))["timestamp"].sort()
    with published.client.published_run().events() as db:
        counts = activity_counts(db, pl.Series([user(2)] * 2), mine[[0, -1]].dt.epoch().to_numpy())
    assert np.isnan(counts[0]).all()
    assert counts[1, 0] == (mine < mine[-1]).sum()


def test_the_lift_reaches_the_terminal_and_mlflow(running):
    features = running.write(LABELS.select("user_id", coin=pl.int_range(120) // 7 % 2))
    running.configure(evaluation={"tasks": {"shelf @0": {"activity": "item-0-*", "days": 20}}})
    shown = running.tasa("evaluate", "--labels", running.write(LABELS), "--features", features).out
    taste, shelf = running.status()["evaluation"]["tasks"]
    assert taste["auc_without"] < 0.65 < 0.9 < taste["auc_with"]
    assert 0 < taste["low"] < taste["lift"] < taste["high"]
    assert f"{taste['lift']:+.4f}" in shown
    assert features.name in shown
    (run,) = running.runs("evaluate")
    assert (run.data.metrics["label/lift"], run.data.metrics["shelf_0/auc_with"]) == (taste["lift"], shelf["auc_with"])


def test_a_tasks_labels_come_from_its_window(running, log):
    running.configure(evaluation={"tasks": {"t": {"category": "shelf-1", "days": 5, "cutoff": "2024-01-21"}}})
    result = running.tasa("evaluate", "--json").json
    known = set(log.filter(pl.col("timestamp") < day(20))["user_id"])
    did = log.filter(pl.col("timestamp").is_between(day(20), day(25), "left"), category="shelf-1")["user_id"]
    assert (result["tasks"][0]["rows"], result["tasks"][0]["positives"]) == (len(known), len(known & set(did)))
    assert "automatic features" in result["baseline"]


def test_a_task_that_cannot_be_scored_is_named_and_the_others_are(running):
    tasks = [
        LABELS.with_columns(task=pl.lit("good")),
        LABELS.with_columns(task=pl.lit("flat"), label=True),
        LABELS.with_columns(task=pl.lit("strangers"), user_id="0" + pl.col("user_id")),
    ]
    result = running.attempt("evaluate", "--labels", running.write(pl.concat(tasks)), "--json")
    assert (result.code, [task["task"] for task in result.json["tasks"]]) == (1, ["good"])
    assert "flat: its labels have only one class" in result.err
    assert "strangers: its labels match no user" in result.err
