import time

import polars as pl
import pytest
from deltalake import DeltaTable

from tasa import Client
from tests.faults import Child
from tests.logs import assert_same_vectors, day, events_of, user


def test_a_forgotten_user_is_in_no_file_and_does_not_come_back(running, log):
    gone = user(0)  # the lowest id, as a file's statistics would record
    running.ingest(events_of((gone, 61, "item-0-0")))
    running.tasa("embed")
    running.tasa("train")
    assert Child(running, "ingest", running.write(events_of((gone, 62, "x"))), kill_after=2).result() is None
    reader = Client(running.home, preload=True)
    reader.wait_until_loaded()
    neighbour = reader.similar(gone, 1)["user_id"][0]
    others = running.export().filter(pl.col("user_id") != gone)
    assert running.files_holding(gone)

    erased = running.tasa("forget", "--users", running.write(f"{gone}\nnobody\n", "ids.txt"), "--json").json
    assert erased["events"] == len(log.filter(user_id=gone)) + 1
    assert running.files_holding(gone) == []
    assert reader.get(gone)["status"][0] == reader.get(gone, day(30))["status"][0] == "unknown_user"
    assert gone not in reader.similar(neighbour, 200)["user_id"]
    assert_same_vectors(running.export(), others)

    running.tasa("ingest", running.folder / "in")
    assert running.ingest(log.reverse())["forgotten"] == len(log.filter(user_id=gone))
    running.tasa("ingest", running.write(log), "--replace", "default")
    running.tasa("train", "--fresh")
    running.tasa("rollback")
    assert running.files_holding(gone) == []


def test_forgetting_in_the_wrong_home_is_an_error(site):
    assert "nobody was erased" in site.fails("forget", "x")


def test_daily_runs_are_compacted_and_old_versions_cleared(running, monkeypatch):
    for name in ("events._SMALL_FILES", "embeddings._MAX_APPENDS"):
        monkeypatch.setattr(f"tasa.store.{name}", 3)
    monkeypatch.setattr("tasa.pipeline.upkeep._KEEP_OLD_FILES_HOURS", 0)
    for number in range(6):
        running.ingest(events_of((user(number % 2), 61 + number, "item-0-0"), (user(9), 1, f"late-{number}")))
        assert running.tasa("embed", "--json").json["statistics"]["users"] == 2
    for table in ("events", "embeddings"):
        assert (
            len(list((running.home / table).glob("*.parquet")))
            == len(DeltaTable(running.home / table).file_uris())
            == 1
        )
    drift = running.status()["drift"]
    assert [(run["new_events"], run["unknown_rate"]) for run in drift[:6]] == [(2, 0.5)] * 6
    assert all(0 < run["shift"] < 1 for run in drift[:6])
    incremental = running.export()
    running.tasa("embed", "--full")
    assert_same_vectors(incremental, running.export())


def test_retention_is_off_by_default_and_what_expired_stays_out(running, log):
    running.tasa("train")
    assert running.status()["events"] == len(log)
    running.configure(events={"retention_days": 40})
    running.tasa("train")
    kept = log.filter(pl.col("timestamp") >= log["timestamp"].max() - (day(40) - day(0)))
    assert running.ingest(log.reverse())["events"] == len(kept)
    assert set(running.export()["user_id"]) == set(kept["user_id"])


def test_status_shows_the_age_of_each_source(published, log):
    (source,) = published.status()["sources"]
    assert source["age_hours"] == pytest.approx((time.time() - log["timestamp"].max().timestamp()) / 3600, abs=0.1)
    assert "Unknown activities" in published.tasa("status").out
