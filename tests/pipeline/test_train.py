import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from tasa.store.hashes import buckets_of
from tests.logs import QUICK, assert_same_vectors, day, events_of, matrix, shop_log, user


@pytest.fixture(scope="module")
def large(new_site):
    """Enough held-out users for the probe."""
    site = new_site()
    site.tasa("run", site.write(shop_log(users=900)))
    return site


def test_mlflow_holds_the_run_and_a_model_that_embeds_on_its_own(site, log, tmp_path):
    site.tasa("run", site.write(log), "--model", "tasa")
    registry = site.registry()
    version = registry.get_model_version_by_alias("tasa", "champion")
    run = registry.get_run(version.run_id)
    assert (run.info.run_name, run.info.status) == ("v1 tasa", "FINISHED")
    assert run.data.params["events_version"] == str(site.status()["events_version"])
    assert {"reconstruction_accuracy_teacher_forced", "reconstruction_accuracy_free_running"} <= set(run.data.metrics)
    for curve in ("train_loss", "held_out_loss"):
        assert [point.step for point in registry.get_metric_history(version.run_id, curve)] == [1, 2]
    assert "activities.parquet" in [artifact.path for artifact in registry.list_artifacts(version.run_id)]
    assert "first model" in version.description
    assert version.tags["vocabulary_version"]
    (daily,) = registry.search_runs([run.info.experiment_id], "tags.step = 'embed'")
    assert (daily.data.metrics["users_embedded"], daily.data.metrics["unknown_activity_rate"]) == (120, 0)

    site.export("events").write_parquet(tmp_path / "events.parquet")
    script = (
        "import sys, mlflow, pandas; mlflow.set_tracking_uri(sys.argv[1]);"
        "model = mlflow.pyfunc.load_model('models:/tasa@champion');"
        "model.predict(pandas.read_parquet('events.parquet')).to_parquet('vectors.parquet');"
        "print('tasa' in sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", script, registry.tracking_uri], cwd=tmp_path, capture_output=True, text=True
    )
    assert loaded.returncode == 0, loaded.stderr
    assert loaded.stdout == "False\n"  # it ran its own copy of the code
    assert_same_vectors(pl.read_parquet(tmp_path / "vectors.parquet").cast({"user_id": pl.String}), site.export())


def test_the_gate_promotes_an_equal_and_keeps_the_champion_over_a_worse(large, tmp_path):
    site = large.copy_to(tmp_path)
    equal = site.tasa("train", "--json").json
    assert equal["promoted"]
    assert equal["metrics"]["probe_auc"] > 0.65
    site.configure(vocabulary={"size": 1})
    worse = site.tasa("train", "--fresh", "--json").json
    assert not worse["promoted"]
    assert "worse by more than the tolerance of 0.02" in site.registry().get_model_version("tasa", "3").description
    assert site.alias() == site.export()["model_version"][0] == 2


def test_the_gate_refuses_a_good_model_that_would_break_consumers(large, tmp_path, monkeypatch):
    reversal = np.eye(15, dtype="f")[::-1, :-1], np.arange(14), np.ones(14)
    monkeypatch.setattr("tasa.training.alignment.column_map", lambda new, old: reversal)
    result = large.copy_to(tmp_path).tasa("train", "--json").json
    assert not result["promoted"]
    assert result["metrics"]["stability_loss"] > 0.05


def test_a_space_that_holds_the_model_back_is_reported(large, tmp_path, monkeypatch):
    squeeze = np.zeros((15, 14), "f"), np.arange(14), np.ones(14)
    monkeypatch.setattr("tasa.training.alignment.column_map", lambda new, old: squeeze)
    site = large.copy_to(tmp_path).configure(training={"tolerance": 1, "stability_tolerance": 1})
    metrics = site.tasa("train", "--json").json["metrics"]
    assert site.status()["new_space_gain"] == pytest.approx(metrics["unaligned_probe_auc"] - 0.5)
    assert "A new space would score" in site.tasa("status").out
    site.tasa("train", "--new-space")
    assert site.status()["new_space_gain"] is None


def test_a_bot_cannot_blind_the_gate_or_the_alignment(large, tmp_path):
    names = pl.Series([f"bot-{n}" for n in range(50_000)])
    bot = names.filter(pl.Series(np.isin(buckets_of(names), range(0, 300, 10))))[0]  # early in samples, and held out
    site = large.copy_to(tmp_path)
    flood = pl.select(
        user_id=pl.lit(bot), timestamp=1_704_067_200 + pl.int_range(2_000_000), activity=pl.lit("item-0-0")
    )
    old = site.export().sort("user_id")
    site.tasa("run", site.write(flood, "bot.parquet"))
    new = matrix(site.client.get(old["user_id"]))
    assert site.alias() == 2
    assert np.square(new - matrix(old)).sum() < 0.2 * np.square(matrix(old) - matrix(old).mean(axis=0)).sum()
    assert np.isfinite(matrix(site.client.get(bot))).all()
    assert not site.configure(vocabulary={"size": 1}).tasa("train", "--json").json["promoted"]


def test_a_deliberate_change_is_compared_and_waits_only_if_it_is_far_worse(large, tmp_path):
    site = large.copy_to(tmp_path)
    space = site.client.space
    smaller = site.configure(model={"dimensions": 14}).tasa("train", "--json").json
    assert (smaller["promoted"], "new space" in smaller["reason"]) == (True, True)
    assert smaller["metrics"]["champion_probe_auc"] > 0.65
    assert site.client.space != space
    poor = (
        site.configure(model={"max_steps": 1}, vocabulary={"size": 2}).tasa("train", "--model", "tasa", "--json").json
    )
    assert (poor["promoted"], "far worse" in poor["reason"], site.alias()) == (False, True, 2)
    site.tasa("promote", 3)
    assert site.tasa("train", "--json").json["model"] == "tasa"


@pytest.mark.parametrize("fresh", [[], ["--fresh"]])
def test_a_retrain_stays_in_the_space_when_the_vocabulary_changes(large, tmp_path, monkeypatch, fresh):
    site = large.copy_to(tmp_path)
    site.tasa("ingest", site.write(events_of(*((user(n), 59, f"a-novelty-{n % 3}") for n in range(900)))), "--accept")
    site.tasa("embed")
    space, old = site.client.space, matrix(site.export().sort("user_id"))
    monkeypatch.setenv("TASA_MODEL__SEED", "5")
    assert site.tasa("train", *fresh, "--json").json["promoted"]
    new = matrix(site.export().sort("user_id"))
    assert site.client.space == space
    assert len(site.export("activities")) == 35
    assert np.square(new - old).sum() < 0.2 * np.square(old - old.mean(axis=0)).sum()


def test_rollback_publishes_the_previous_model_over_the_current_events(running):
    assert "no champion before" in running.fails("rollback")
    running.ingest(events_of(("new", 70, "item-0-0")))
    running.tasa("embed")
    first = running.export()
    running.tasa("train", "--new-space")
    assert "space changed" in running.tasa("rollback").out
    assert_same_vectors(running.export(), first)
    assert running.alias() == running.status()["champion"]["version"] == 1


def test_the_window_and_the_size_bound_the_vocabulary(site, log):
    old = events_of(*((user(n), 1, "old-favourite") for n in range(120)))
    site.configure(training={"window_days": 30}, vocabulary={"size": 20})
    site.tasa("run", site.write(log), site.write(old))
    activities = site.export("activities")
    recent = log.filter(pl.col("timestamp") > log["timestamp"].max() - (day(30) - day(0)))
    expected = recent.group_by("activity").agg(users=pl.col("user_id").n_unique())["users"].sort(descending=True)[:20]
    assert activities["users"].to_list() == expected.to_list()
    assert "old-favourite" not in activities["activity"]


@pytest.mark.parametrize("model", ["tasa-plus", "tasa"])
def test_three_users_one_event_users_and_a_tiny_vocabulary(site, model):
    site.configure(model={})
    rows = [(who, n, what) for who in "abc" for n, what in enumerate("xyx")]
    site.tasa("run", site.write(events_of(*rows, ("once", 1, "x"))), "--model", model)
    vectors = matrix(site.export())
    assert vectors.shape == (4, 100)
    assert np.isfinite(vectors).all()


def test_nothing_to_learn_from_is_said(site):
    assert "No events are stored" in site.fails("train")
    assert "vocabulary.min_users" in site.fails("run", site.write(events_of(("a", 1, "x"), ("b", 1, "y"))))
    assert "three or more" in site.fails(
        "run", site.write(events_of(*((who, 1, "z") for who in "cde"))), "--model", "tasa"
    )


def test_many_shards_give_the_vectors_of_one(running, monkeypatch):
    whole, past = running.export(), running.export("embeddings", "--as-of", day(30))
    monkeypatch.setattr("tasa.trails.build.SHARD_EVENTS", 300)
    running.tasa("embed", "--full")
    assert_same_vectors(running.export(), whole)
    assert_same_vectors(running.client.get(past["user_id"], day(30)), past)
    assert running.configure(**QUICK).tasa("train", "--json").json["promoted"]


def test_a_copied_home_keeps_to_itself(running, published):
    before = set(published.home.rglob("*"))
    running.tasa("train")
    assert set(published.home.rglob("*")) == before
    assert all(
        version.source.startswith(running.home.as_uri()) for version in running.registry().search_model_versions()
    )
