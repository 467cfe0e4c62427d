"""The guarantees of docs/architecture.md, by number. The ninth is in test_faults.py."""

import logging
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tasa.store.embeddings import Embeddings
from tasa.store.home import Home
from tests.logs import QUICK, assert_same_vectors, day, events_of, matrix, rich_log, shop_log, user
from tests.rich_fixtures import *  # noqa: F403

both_models = pytest.mark.parametrize("model", ["tasa-plus", "tasa"])


def before(log, number):
    return log.filter(pl.col("timestamp") < day(number))


def since(log, number):
    return log.filter(pl.col("timestamp") >= day(number))


# 1. No future


@both_models
def test_1_later_events_change_nothing_in_the_vocabulary_the_model_or_the_vectors(new_site, log, model):
    future = events_of(*((user(n), 40, "only-later") for n in range(500)))  # exactly at the cut-off
    with_future, without = new_site(), new_site()
    with_future.tasa("run", with_future.write(log), with_future.write(future), "--as-of", day(40), "--model", model)
    without.tasa("run", without.write(before(log, 40)), "--as-of", day(40), "--model", model)
    assert with_future.export("activities").equals(without.export("activities"))
    assert_same_vectors(with_future.export(), without.export(), tolerance=0)


def test_1_the_default_cut_off_follows_the_data_and_not_the_clock(published, log):
    as_of = datetime.fromisoformat(published.status()["embeddings"]["as_of"])
    assert as_of == log["timestamp"].max() + timedelta(microseconds=1)


def test_1_an_earlier_cut_off_never_publishes_nor_learns_from_the_champion(running, new_site, log):
    vectors = running.export()
    assert not running.tasa("train", "--as-of", day(30), "--json").json["promoted"]
    assert not running.tasa("embed", "--as-of", day(30), "--json").json["published"]
    assert running.export().equals(vectors)
    blind = new_site()
    blind.tasa("run", blind.write(before(log, 30)), "--as-of", day(30))
    weights = [
        site.home / "models" / version / "weights.safetensors" for site, version in ((running, "2"), (blind, "1"))
    ]
    assert weights[0].read_bytes() == weights[1].read_bytes()


def test_1_the_future_is_refused(running):
    now = datetime.now(UTC)
    for command in (["train"], ["embed"], ["export", "embeddings", running.folder / "x.csv"]):
        assert "future" in running.fails(*command, "--as-of", now + timedelta(hours=2))
    late = pl.DataFrame(
        {"user_id": "a", "timestamp": [now + timedelta(hours=h) for h in (-1, 23, 25)], "activity": "x"}
    )
    assert running.ingest(late)["rejected"] == {"time is more than a day in the future": 1}


def test_1_a_read_of_the_past_uses_only_earlier_events_and_is_marked(published, log):
    past = published.export("embeddings", "--as-of", day(20))
    assert past["trained_later"].all()
    assert_same_vectors(past, published.client.embed(before(log, 20), as_of=day(20)))
    assert not published.export("embeddings", "--as-of", day(90))["trained_later"].any()


# 2. No leak in a lift


def test_2_labels_that_only_later_events_give_away_show_no_lift(site):
    """After the cut-off, the positive users do what gives them away, and so share taste with each other."""
    log, positive = shop_log(users=400, events=10), np.random.default_rng(1).random(400) < 0.5
    tell = [(user(n), 60 + k, f"item-0-{k}") for n in np.flatnonzero(positive) for k in range(8)]
    labels = pl.DataFrame({"user_id": [user(n) for n in range(400)], "label": positive})
    site.tasa("run", site.write(log), site.write(events_of(*tell)))
    dated = site.tasa("evaluate", "--labels", site.write(labels.with_columns(timestamp=day(60))), "--json").json
    assert max(dated["tasks"][0]["auc_with"], dated["tasks"][0]["auc_without"]) < 0.6
    assert "fitted again" in dated["notes"][1]
    undated = site.tasa("evaluate", "--labels", site.write(labels), "--json").json
    assert undated["tasks"][0]["auc_with"] > 0.95
    assert "could not be checked" in undated["notes"][1]


def test_2_the_lift_is_that_of_a_champion_that_never_saw_the_label_period(running, new_site, log):
    labels = pl.DataFrame(
        {"user_id": [user(n) for n in range(120)], "label": np.arange(120) % 3 == 0, "timestamp": day(30)}
    )
    blind = new_site()
    blind.tasa("run", blind.write(before(log, 30)), "--as-of", day(30))
    results = [site.tasa("evaluate", "--labels", site.write(labels), "--json").json for site in (running, blind)]
    assert [result["tasks"][0].pop("scored") for result in results] == ["refit", "version"]
    assert results[0]["tasks"] == results[1]["tasks"]
    assert [len(result["notes"]) for result in results] == [2, 1]


def test_2_an_unfinished_label_window_is_refused(running):
    running.configure(evaluation={"tasks": {"soon": {"activity": "item-0-*", "days": 14, "cutoff": "2024-02-25"}}})
    assert "label window" in running.fails("evaluate")


# 3. Increment equals recompute


@both_models
def test_3_daily_runs_with_late_events_equal_a_full_run(site, log, model):
    late, on_time = log[::50], log.with_row_index().filter(pl.col("index") % 50 > 0).drop("index")
    site.tasa("run", site.write(before(on_time, 50)), "--model", model, "--as-of", day(45))
    site.tasa("embed", "--as-of", day(47))  # nothing new was ingested, but stored events have come into view
    for delivery, until in ((since(on_time, 50), 55), (late, 55), (events_of(("new", 3, "item-0-0")), 58)):
        site.ingest(delivery)
        embedded = site.tasa("embed", "--as-of", day(until), "--json").json["statistics"]["users"]
    assert embedded == since(before(log, 58), 55)["user_id"].n_unique() + 1
    incremental = site.export()
    site.tasa("embed", "--full", "--as-of", day(58))
    assert_same_vectors(incremental, site.export())


def test_3_an_idle_user_is_not_embedded_again_yet_does_not_look_fresh(running):
    fresh = matrix(running.client.get([user(1)]))[0]
    running.ingest(events_of(("other", 75, "item-0-0")))
    assert running.tasa("embed", "--json").json["statistics"]["users"] == 1
    idle = matrix(running.client.get([user(1)]))[0]
    assert 1 <= (idle != fresh).sum() <= 3


# 4. Order does not matter


@both_models
def test_4_rows_files_and_names_in_any_order_train_the_same_model(new_site, log, model):
    log = log.with_columns(pl.col("timestamp").dt.truncate("10d")).unique(maintain_order=True)  # nearly everything ties
    tidy, messy = new_site(), new_site()
    tidy.tasa("run", tidy.write(log), "--model", model)
    shuffled = log.sample(fraction=1, shuffle=True, seed=1)
    messy.tasa("ingest", messy.write(shuffled[900:], "z.parquet"))
    messy.tasa("run", messy.write(shuffled[:900], "a.csv"), "--model", model)
    assert_same_vectors(tidy.export(), messy.export(), tolerance=0)
    alone = tidy.client.embed(shuffled.filter(user_id=user(7)))
    assert_same_vectors(alone, tidy.export().filter(user_id=user(7)), tolerance=1e-5)


def test_4_ties_follow_the_declared_order_and_else_not_the_activity(site):
    tied = events_of(*((user(n), 1 + n, f"a{k}") for n in range(30) for k in range(5)))
    site.tasa("ingest", site.write(tied))
    orders = site.export("events").group_by("user_id").agg(pl.col("activity").str.join())
    assert orders["activity"].n_unique() > 15
    site.tasa(
        "ingest", site.write(tied.with_columns(seq=-pl.int_range(150))), "--order-column", "seq", "--replace", "default"
    )
    assert site.export("events")["activity"].to_list() == ["a4", "a3", "a2", "a1", "a0"] * 30


@settings(max_examples=6)
@given(st.data())
def test_4_and_5_any_split_into_deliveries_gives_the_same_events_and_vectors(published, tmp_path_factory, whole, data):
    log, events, vectors = whole
    site = published.copy_to(tmp_path_factory.mktemp("split"))
    groups = log.partition_by(log.columns)  # identical rows stay together
    homes = [data.draw(st.sets(st.integers(0, 2), min_size=1)) for _ in groups]  # some go out in several deliveries
    for delivery in data.draw(st.permutations(range(3))):
        if rows := [group for group, where in zip(groups, homes, strict=True) if delivery in where]:
            shuffled = pl.concat(rows).sample(fraction=1, shuffle=True, seed=data.draw(st.integers(0, 99)))
            site.tasa("ingest", site.write(shuffled, f"{delivery}.{data.draw(st.sampled_from(['csv', 'parquet']))}"))
            if data.draw(st.booleans()):
                site.tasa("embed")
    site.tasa("embed")
    assert site.export("events").equals(events)
    assert_same_vectors(site.export(), vectors)


@pytest.fixture(scope="module")
def whole(published, tmp_path_factory):
    log = rich_log(users=5, days=70, events=5, seed=5).with_columns(pl.col("timestamp").dt.truncate("20d"))
    log = pl.concat([log, log[:4], log[:2]]).with_columns(unmapped=pl.col("value") * 2)
    site = published.copy_to(tmp_path_factory.mktemp("whole"))
    site.ingest(log)
    site.tasa("embed")
    return log, site.export("events"), site.export()


# 5. Each event counts once


def test_5_rerun_renamed_grown_overwritten_and_overlapping_files(site):
    a, b, c, d = (("u", 1, activity) for activity in "abcd")

    def ingest(name, *rows):
        summary = site.tasa("ingest", site.write(events_of(*rows), name), "--json").json
        return summary["stored"], summary["already_held"]

    assert ingest("one.csv", a, a, b) == (3, 0)
    assert ingest("one.csv", a, a, b) == (0, 3)
    assert ingest("renamed.parquet", b, a, a) == (0, 3)
    assert ingest("one.csv", a, a, b, a, c) == (2, 3)
    assert ingest("one.csv", a, d) == (1, 1)
    assert sorted(site.export("events")["activity"]) == list("aaabcd")


def test_5_identity_is_the_source_and_the_id_or_else_every_column(site):
    row = events_of(("u", 1, "a"))
    assert site.ingest(row.with_columns(till=1), row.with_columns(till=2), row.with_columns(till=2.0))["stored"] == 2
    retried = events_of(("u", 2, "a"), ("u", 2.0001, "a")).with_columns(event_id=7)
    assert site.ingest(retried)["stored"] == 1
    assert site.ingest(retried[1:])["stored"] == 0
    site.configure(sources={"other": {"paths": str(site.write(retried))}})
    assert site.tasa("ingest", "--json").json["stored"] == 1


# 6. Ids are text


def test_6_ids_stay_distinct_and_exact(running):
    moment = datetime(2024, 3, 13, 1, 2, 3, 456789, UTC)
    row = pl.DataFrame({"timestamp": [moment], "activity": "item-0-0"})
    texts = ["007", "7", "7.0", "7.5", "9007199254740993", "9007199254740992"]
    running.ingest(pl.concat(row.with_columns(user_id=pl.lit(text)) for text in texts))
    for number in (pl.lit(7), pl.lit(7.0), pl.lit(2**53 + 1)):
        assert (
            running.tasa("ingest", running.write(row.with_columns(user_id=number), "n.parquet"), "--json").json[
                "stored"
            ]
            == 0
        )
    assert "lost digits" in running.fails("ingest", running.write(row.with_columns(user_id=2.0**53), "n.parquet"))
    running.tasa("embed")
    found = running.export().filter(pl.col("last_event_at") == moment)
    assert sorted(found["user_id"]) == ["007", "7", "7.5", "9007199254740992", "9007199254740993"]


# 7. No made-up vector


def test_7_nulls_statuses_and_activities_that_wait_for_the_next_vocabulary(site, log):
    site.tasa("run", site.write(log), "--model", "tasa")
    site.ingest(events_of(("mixed", 61, "item-0-0"), *((who, 61, "novelty") for who in ("mixed", "a", "b"))))
    run = site.tasa("embed", "--json").json["statistics"]
    assert (run["unknown_rate"], run["trending"]) == (0.75, [{"activity": "novelty", "users": 3}])
    found = site.client.get(["mixed", "a", "stranger"])
    assert found["status"].to_list() == ["ok", "no_known_activity", "unknown_user"]
    assert found["embedding"].is_null().to_list() == [False, True, True]
    site.tasa("train")
    assert site.client.get(["a"])["status"].to_list() == ["ok"]


# 8. One point of truth


def test_8_one_commit_publishes_and_the_alias_only_mirrors_it(running):
    home = Home(running.settings)
    old = Embeddings(home)
    running.ingest(events_of(("new", 61, "item-0-0")))
    running.tasa("train")
    new = Embeddings(home)
    assert [run.run for run in new.recent_runs(9)] == [2, 1]
    published = new.published
    assert (published.model_version, published.events_version) == (2, running.status()["events_version"])
    assert running.export()["model_version"].unique().to_list() == [running.alias()] == [2]
    assert (old.published.model_version, len(old.read().users)) == (1, 120)  # a reader in mid-read keeps its version

    running.registry().set_registered_model_alias("tasa", "champion", "1")
    running.ingest(events_of(("newer", 62, "item-0-0")))
    running.tasa("embed")
    assert running.export()["model_version"].unique().to_list() == [running.alias()] == [2]


# 10. Private by default


def test_10_one_persons_activity_reaches_no_model_and_no_id_reaches_logs_or_mlflow(site, log, caplog):
    caplog.set_level(logging.DEBUG, "tasa")
    site.configure(**QUICK, evaluation={"tasks": {"shelf": {"category": "shelf-0", "days": 10}}})
    searches = events_of(*((user(1), n / 10, "my rare illness") for n in range(300)))
    result = site.tasa("run", site.write(log), site.write(searches))
    assert "person-" not in result.out + result.err + caplog.text
    tables = {path.parent.name for text in ("person-", "rare illness") for path in site.files_holding(text)}
    assert tables == {"events", "embeddings"}
    assert [path for path in site.home.rglob("*") if path.suffix in (".pkl", ".pickle", ".pt", ".pth")] == []
