"""`tasa compare`, from files to tables, plots and MLflow runs."""

import json
import shutil
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from mlflow import MlflowClient
from typer.testing import CliRunner

from tasa.cli.main import app
from tasa.config import load_settings
from tasa.core.errors import TasaError
from tasa.core.options import MODELS
from tasa.registry.database import tracking_uri
from tasa.store.embeddings import Embeddings
from tasa.store.home import Home
from tests.logs import Site

EXAMPLE = Path(__file__).parents[3] / "examples" / "yoochoose"
AUTOENCODERS = {"ae", "seq2seq", "ta-seq2seq", "isa", "tasa"}
START = datetime(2024, 1, 1)
USERS = 240
AWKWARD_TASK = r"spends $\frac{ [bold]$5 ☃ 購入"
SETTINGS = """
model: {dimensions: 8, epochs: 3, learning_rate: 0.03, batch_size: 32}
comparison: {label_counts: [40, 1000], sizes: [2, 8]}
"""


def tasa(folder, *arguments, config="tasa.yaml"):
    places = ["--home", folder / "home", "--config", folder / config]
    return CliRunner().invoke(app, list(map(str, [*arguments, *places])))


def compared(folder, *arguments, **where):
    result = tasa(folder, "compare", "--json", *arguments, **where)
    assert result.exit_code == 0, result.exception
    return json.loads(result.stdout)


def write_events(path, *, shift_days=0, prefix="item"):
    """Even users keep to one half of the activities, and odd users to the other."""
    rng = np.random.default_rng(0)
    rows = [
        (f"person-{user}", START + timedelta(shift_days, int(second)), f"{prefix}-{user % 2 * 8 + rng.integers(8)}")
        for user in range(USERS)
        for second in rng.integers(86_400, size=rng.integers(3, 8))
    ]
    pl.DataFrame(rows, ["user_id", "timestamp", "activity"], orient="row").write_csv(path)


def write_labels(path, tasks, **columns):
    users = [f"person-{user}" for user in range(USERS)]
    frames = [pl.DataFrame({"user_id": users, "task": name, "label": y, **columns}) for name, y in tasks.items()]
    pl.concat(frames).write_csv(path)
    return path


def aucs(task):
    return {system: result["auc"] for system, result in task["systems"].items()}


ODD = np.arange(USERS) % 2
COIN = np.random.default_rng(1).integers(2, size=USERS)


@pytest.fixture(scope="module")
def full_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    (folder / "tasa.yaml").write_text(SETTINGS)
    write_events(folder / "events.csv")
    labels = write_labels(folder / "labels.csv", {"odd": ODD, AWKWARD_TASK: COIN})
    result = tasa(folder, "compare", folder / "events.csv", "--labels", labels)
    assert result.exit_code == 0, result.exception
    return folder, result.stdout, json.loads((folder / "home/reports/comparison/comparison.json").read_text())


@pytest.fixture
def folder(full_run, tmp_path):
    """A home that holds the events, with MLflow's database already made."""
    shutil.copytree(full_run[0], tmp_path, dirs_exist_ok=True)
    return tmp_path


def test_every_model_and_baseline_is_scored(full_run):
    _, _, report = full_run
    odd, coin = map(aucs, report["auc"])
    baselines = {"LR counts", "LR 1-hot", "LR 1-hot + tasa", "attRNN", "attRNN + tasa"}
    assert set(odd) == {f"LR({name})" for name in MODELS} | baselines
    assert odd.pop("LR counts") < 0.65
    assert min(odd.values()) > 0.85
    assert max(coin.values()) < 0.65
    assert {model["name"] for model in report["models"] if model["reconstruction"]} == AUTOENCODERS
    assert all(model["fit_seconds"] > 0 for model in report["models"])


def test_scarce_labels_are_tried_at_each_count_and_size(full_run):
    rows = [row for row in full_run[2]["scarce"] if row["task"] == "odd"]
    assert [(row["labels"], row["all_labels"]) for row in rows] == [(40, False), (153, True)]
    for row in rows:
        assert min(row["auc"][system] for system in ("SB", "DR", "SB+DR")) > 0.95
        assert list(row["auc_by_size"]["SB+DR"]) == ["2", "8"]


def test_the_terminal_shows_the_tables(full_run):
    _, output, report = full_run
    for words in ("teacher-forced", "free-running", "ROUGE-w", "Fit (s)", "SB+DR", "embedding's size", AWKWARD_TASK):
        assert words in output
    assert f"{aucs(report['auc'][1])['LR(isa)']:.4f}" in output


def test_mlflow_gets_a_run_for_each_model_and_the_plots_but_no_user_and_no_version(full_run):
    folder, output, report = full_run
    client = MlflowClient(*[tracking_uri(Home(load_settings(folder / "tasa.yaml", folder / "home")))] * 2)
    found = client.search_runs([client.get_experiment_by_name("tasa").experiment_id])
    runs = {run.info.run_name: run for run in found}
    assert set(runs) == {"compare", *(f"compare {name}" for name in MODELS)}
    assert runs["compare cbow"].data.metrics["odd/auc"] == aucs(report["auc"][0])["LR(cbow)"]
    assert 0 < runs["compare isa"].data.metrics["reconstruction_rouge_1_free_running"] <= 1
    files = {artifact.path for artifact in client.list_artifacts(runs["compare"].info.run_id)}
    plots = {"reconstruction.png", "auc.png", "scarce_labels.png", "embedding_size.png"}
    assert files == {*plots, "comparison.json", "comparison.html"}
    assert "person-" not in f"{output}{report}{found}"
    assert not client.search_registered_models()
    assert Embeddings(Home(Site(folder).settings)).publication is None


def test_without_labels_there_is_only_reconstruction_and_it_is_repeatable(full_run, folder):
    report = compared(folder, "--model", "isa", "--model", "cbow")
    (isa,) = report["models"]
    assert isa["reconstruction"] == next(m for m in full_run[2]["models"] if m["name"] == "isa")["reconstruction"]
    assert report["auc"] == report["scarce"] == []
    assert [path.name for path in (folder / "home/reports/comparison").glob("*.png")] == ["reconstruction.png"]


def test_nothing_from_the_test_labels_time_onwards_is_seen(folder):
    """The later events are of new activities, and give the answer away."""
    labels = write_labels(folder / "dated.csv", {"odd": ODD, "coin": COIN}, timestamp="2024-01-05")
    arguments = ["--labels", labels, "--model", "cbow", "--model", "seq2seq", "--no-attrnn"]
    before = compared(folder, *arguments)
    winners = [f"person-{user}" for user in np.flatnonzero(COIN)]
    pl.DataFrame({"user_id": winners, "timestamp": "2024-01-05", "activity": "item-0"}).write_csv(folder / "tell.csv")
    write_events(folder / "later.csv", shift_days=4, prefix="later")
    after = compared(folder, folder / "tell.csv", folder / "later.csv", *arguments)
    assert (after["trained_until"], after["activities"]) == ("2024-01-05T00:00:00Z", 16)
    assert list(map(aucs, after["auc"])) == list(map(aucs, before["auc"]))
    assert after["scarce"] == before["scarce"]


def test_every_system_is_given_the_teams_features(folder):
    labels = write_labels(folder / "labels.csv", {"coin": COIN})
    pl.read_csv(labels).select("user_id", hint=pl.col("label") * 10).write_csv(folder / "features.csv")
    (task,) = compared(folder, "--labels", labels, "--features", folder / "features.csv", "--model", "ae")["auc"]
    assert set(aucs(task)) == {"LR(ae)", "LR features", "LR 1-hot", "LR 1-hot + ae", "attRNN", "attRNN + ae"}
    assert min(aucs(task).values()) > 0.9


def test_labelled_users_without_events_are_scored_and_a_bad_task_fails_the_run_last(folder):
    labels = pl.read_csv(write_labels(folder / "labels.csv", {"odd": ODD, "never": 0 * ODD}))
    strangers = labels.filter(task="odd").head(20).with_columns(user_id="no-" + pl.col("user_id"))
    pl.concat([labels, strangers]).write_csv(folder / "labels.csv")
    result = tasa(folder, "compare", "--labels", folder / "labels.csv", "--model", "tasa", "--json")
    assert isinstance(result.exception, TasaError)
    assert "Task never" in str(result.exception)
    (task,) = json.loads(result.stdout)["auc"]
    assert task["rows"] == USERS + 20
    assert aucs(task)["attRNN"] > 0.9


def test_a_task_of_numbers_is_named_and_left_out(folder):
    labels = write_labels(folder / "labels.csv", {"odd": ODD, "spend": 7 * np.arange(USERS)})
    result = tasa(folder, "compare", "--labels", labels, "--model", "tasa-plus", "--no-attrnn", "--json")
    assert result.exit_code == 0
    assert len(json.loads(result.stdout)["auc"]) == 1
    assert "leaves out spend" in result.stdout


def test_a_model_that_cannot_be_fitted_does_not_stop_the_others(folder):
    pl.read_csv(folder / "events.csv").group_by("user_id").head(2).write_csv(folder / "short.csv")
    assert tasa(folder, "ingest", folder / "short.csv", "--replace", "default").exit_code == 0
    models = ["--model", "tasa", "--model", "cbow"]
    result = tasa(folder, "compare", "--labels", folder / "labels.csv", *models, "--no-attrnn", "--json")
    assert "three or more known activities" in str(result.exception)
    assert aucs(json.loads(result.stdout)["auc"][0])["LR 1-hot + cbow"] > 0.9


@pytest.mark.parametrize(("model", "message"), [("cbow", "nothing to measure"), ("bert", "there is no model 'bert'")])
def test_a_choice_of_models_that_cannot_work_is_refused(folder, model, message):
    result = tasa(folder, "compare", "--model", model)
    assert isinstance(result.exception, TasaError)
    assert message in str(result.exception)


@pytest.fixture
def yoochoose(tmp_path):
    """Visit v has 2 + v % 4 clicks, and buys if v % 3 is 0, in which case its first click is on item 900."""
    shutil.copy(EXAMPLE / "tasa.yaml", tmp_path)
    rng, clicks, buys = np.random.default_rng(0), [], []
    for visit in range(1, 161):
        items = [900 + bool(visit % 3), *rng.integers(100, 106, 1 + visit % 4)]
        items[-1] = 555 if visit <= 5 else 666 if visit <= 11 else items[-1]  # five clicks, and six
        for minute, item in enumerate(items):
            category = ["0", "S", "7", "2053060736"][item % 4]
            clicks.append(f"{visit},2014-04-07T10:{minute:02}:09.277Z,214536{item},{category}\n")
        if visit % 3 == 0:
            buys += [f"{visit},2014-04-07T11:00:0{n}.314Z,21453777{n},{12462 * n},{n}\n" for n in (0, 1)]
    (tmp_path / "yoochoose-clicks.dat").write_text("".join(clicks))
    (tmp_path / "yoochoose-buys.dat").write_text("".join(buys))
    return tmp_path


def test_the_yoochoose_example_gives_both_tables_with_the_papers_preprocessing(yoochoose):
    report = compared(yoochoose, "--model", "tasa", "--no-attrnn")
    (task,) = report["auc"]
    long_enough = [visit for visit in range(1, 161) if visit % 4]
    assert (task["task"], task["rows"]) == ("purchase", len(long_enough))
    assert task["positives"] == sum(visit % 3 == 0 for visit in long_enough)
    assert aucs(task)["LR 1-hot"] == 1
    assert report["activities"] == 2 + 6 + 1
    assert report["models"][0]["reconstruction"]["teacher_forced"]["trails"] > 0

    assert tasa(yoochoose, "export", "events", yoochoose / "events.parquet").exit_code == 0
    events = pl.read_parquet(yoochoose / "events.parquet")
    assert len(events) == len((yoochoose / "yoochoose-clicks.dat").read_text().splitlines())
    assert set(events["category"]) == {None, "S", "7", "2053060736"}


def test_a_list_of_positives_that_matches_nobody_is_refused(yoochoose):
    (yoochoose / "yoochoose-buys.dat").write_text("0003,2014-04-07T11:00:00.314Z,214537770,12462,1\n")
    assert "yoochoose-buys.dat lists no user" in str(tasa(yoochoose, "compare").exception)


def test_the_settings_for_the_yoochoose_sample_are_valid():
    assert not load_settings(EXAMPLE / "sample.yaml").evaluation.has_tasks
