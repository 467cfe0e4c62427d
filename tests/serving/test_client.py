import shutil
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tasa import Client, SpaceChanged, TasaError
from tasa.serving.neighbours import Neighbours, unit
from tests.logs import TASTES, assert_same_vectors, day, events_of, matrix, user


@pytest.fixture(params=[False, True], ids=["from files", "from memory"])
def client(published, request):
    client = Client(published.home, preload=request.param)
    client.wait_until_loaded()
    return client


def test_one_row_for_each_id_in_the_order_asked(client, published):
    asked = [user(5), "stranger", user(2), user(5), None]
    found = client.get(asked)
    assert found.columns == ["user_id", "embedding", "status", "model_version", "last_event_at"]
    assert found.schema["embedding"] == pl.List(pl.Float32)
    assert found["user_id"].to_list() == asked
    assert found["status"].to_list() == ["ok", "unknown_user", "ok", "ok", "unknown_user"]
    assert_same_vectors(found[[0, 2]], published.export().filter(pl.col("user_id").is_in(asked[:3])), tolerance=0)
    assert client.get(asked, wide=True)["embedding_15"].to_list() == found["embedding"].list.get(15).to_list()
    assert client.get([]).schema == found.schema
    assert isinstance(client.get(pd.Series(asked)), pd.DataFrame)


def test_an_integer_finds_the_same_user_as_its_text(running):
    running.ingest(events_of(("7", 1, "item-0-0"), ("007", 2, "item-1-0"), (str(2**53 + 1), 3, "item-1-0")))
    running.tasa("embed")
    found = running.client.get([7, "7", 7.0, np.int64(7), " 7", "007", 2**53 + 1])
    assert found["last_event_at"].dt.day().to_list() == [2, 2, 2, 2, 2, 3, 4]
    assert running.client.get(7).equals(running.client.get(pl.Series([7])))
    with pytest.raises(TasaError, match="lost digits"):
        running.client.get([float(2**53)])


def test_join_keeps_rows_columns_and_order_and_sees_only_earlier_events(published, log):
    mine = log.filter(user_id=user(4)).sort("timestamp")
    times = [day(40), mine["timestamp"][0], mine["timestamp"][5], day(40), None, day(90)]
    frame = pl.DataFrame(
        {"user_id": [user(4)] * 3 + ["stranger", user(4), user(4)], "timestamp": times, "status": range(6)}
    )
    joined = published.client.join(frame)
    assert joined[:, :3].equals(frame)
    assert joined["tasa_status"].to_list() == ["ok", "unknown_user", "ok", "unknown_user", "no_time", "ok"]
    assert joined["trained_later"][[0, 5]].to_list() == [True, False]
    for row in (0, 2, 5):
        alone = published.client.embed(mine.filter(pl.col("timestamp") < times[row]), as_of=times[row])
        np.testing.assert_allclose(matrix(joined[row]), matrix(alone), atol=1e-5)


def test_join_on_pandas_and_on_a_file(published):
    frame = pd.DataFrame(
        {"who": [user(1), user(0)], "when": ["2024-02-10", date(2024, 2, 1)], 3: [{}, None]}, index=[9, 9]
    )
    joined = published.client.join(frame, "who", "when", wide=True)
    pd.testing.assert_frame_equal(joined.iloc[:, :3], frame, check_column_type=False)
    rows = published.write(f"who;when;n\n{user(1)};10/02/2024;007\n{user(0)};01/02/2024;8\n", "rows.csv")
    arguments = [
        "join",
        rows,
        out := published.folder / "joined.parquet",
        "--user-column",
        "who",
        "--time-column",
        "when",
    ]
    assert "date_order" in published.fails(*arguments)
    published.tasa(*arguments, "--date-order", "dmy")
    assert pl.read_parquet(out)["n"].to_list() == ["007", "8"]
    np.testing.assert_allclose(matrix(pl.read_parquet(out)), joined.filter(like="embedding_"), atol=1e-6)
    assert len(published.client.join(frame[:0], "who", "when")) == 0


def test_join_sees_a_late_event_before_any_run_has(running):
    frame = pl.DataFrame({"user_id": "late", "timestamp": [day(3), day(9)]})
    running.ingest(events_of(("late", 5, "item-0-0")))
    assert running.client.join(frame)["status"].to_list() == ["unknown_user", "ok"]


def test_a_passed_trail_gets_the_stored_vector_and_is_not_stored(published, log):
    mine, stored = log.filter(user_id=user(8)), published.client.get(user(8))
    for trail in (mine.reverse(), mine.drop("user_id").to_dicts(), mine.to_pandas()):
        vector = np.stack(published.client.embed(trail)["embedding"].to_list())
        np.testing.assert_allclose(vector, matrix(stored), atol=1e-5)
    shown = published.tasa(
        "embed-trail", published.write(mine.with_columns(user_id=pl.lit("passer-by")), "t.csv"), "--json"
    )
    np.testing.assert_allclose([shown.json[0]["embedding"]], matrix(stored), atol=1e-5)
    assert published.files_holding("passer-by") == []
    with pytest.raises(TasaError, match="event 1: unreadable time"):
        published.client.embed([{"timestamp": "soon", "activity": "x"}])


def test_lookalikes_share_the_seeds_taste_and_leave_the_seeds_out(client):
    for seeds in ([user(0)], [user(1), user(5), user(9), "stranger"]):
        found = client.similar(seeds, 8)
        assert len(found) == 8
        assert not set(found["user_id"]) & set(seeds)
        assert found["similarity"].is_sorted(descending=True)
        assert sum(int(who[-5:]) % TASTES == int(seeds[0][-1]) for who in found["user_id"]) >= 6
    with pytest.raises(TasaError, match="no vector"):
        client.similar("stranger")


def test_asking_for_ten_among_three_returns_two(site):
    site.tasa("run", site.write(events_of(*((who, n, what) for n, who in enumerate("abc") for what in "xy"))))
    assert sorted(row["user_id"] for row in site.tasa("similar", "a", "-k", 10, "--json").json) == ["b", "c"]
    assert sum(row["users"] for row in site.tasa("segments", "--json").json) == 3


def test_the_nearest_activities(published):
    activities = published.export("activities")
    points = unit(matrix(activities))
    nearest = activities["activity"][np.argsort(-points @ points[activities["activity"].index_of("item-2-0")])]
    found = published.tasa("similar", "--activity", "item-2-0", "-k", 4, "--json").json
    assert [row["activity"] for row in found] == nearest[1:5].to_list()
    assert "vocabulary" in published.fails("similar", "--activity", "nothing")


def test_the_approximate_index_finds_what_exact_search_finds():
    rng = np.random.default_rng(0)
    points = (rng.normal(size=(25_000, 6)) @ rng.normal(size=(6, 16))).astype(np.float32)
    points[0] = np.nan
    index, queries = Neighbours(points, approximate=True), rng.integers(1, 25_000, 100)
    exact = np.argsort(-unit(points[queries]) @ unit(points).T)[:, :10]
    assert (
        np.mean([np.isin(index.search(points[q], 10)[0], near).mean() for q, near in zip(queries, exact, strict=True)])
        > 0.95
    )
    assert len(index.search(points[1], 30_000)[0]) == 24_999


def test_segments_are_described_by_their_own_activities(published):
    summary = published.tasa(
        "segments", "-k", TASTES, "--out", out := published.folder / "members.parquet", "--json"
    ).json
    members = pl.read_parquet(out)
    assert [row["users"] for row in summary] == members["segment"].value_counts().sort("segment")["count"].to_list()
    for row in summary:
        taste = members.filter(segment=row["segment"])["user_id"].str.tail(5).cast(int) % TASTES
        assert row["activities"][0]["activity"].startswith(f"item-{taste.mode()[0]}-")
        assert row["activities"][0]["lift"] > 1.5


def test_a_pinned_space_survives_a_retrain_and_a_rollback(running):
    pinned = Client(running.home, space=running.client.space)
    running.tasa("train")
    assert pinned.get(user(1))["model_version"][0] == 2
    running.tasa("rollback")
    assert pinned.get(user(1))["model_version"][0] == 1
    with pytest.raises(SpaceChanged, match="other"):
        Client(running.home, space="other").get(user(1))


@pytest.mark.parametrize("content", ["{0}\nx\n{0}\n", "User ID\n{0}\nx\n{0}", "n,user_id\n1,{0}\n2,x\n3,{0}\n"])
def test_an_id_list_with_or_without_a_header(published, content):
    found = published.export("embeddings", "--users", published.write(content.format(user(1)), "ids.txt"))
    assert found["user_id"].to_list() == [user(1), "x", user(1)]


def test_it_notices_a_home_that_was_deleted_and_built_again(running, new_site, log):
    client = Client(running.home)
    assert client.embed(log.head(5))["status"][0] == client.get(user(0))["status"][0] == "ok"
    rebuilt = new_site()
    rebuilt.tasa("run", rebuilt.write(log.filter(pl.col("user_id") != user(0))))
    shutil.rmtree(running.home)
    shutil.copytree(rebuilt.home, running.home)
    assert client.get(user(0))["status"][0] == "unknown_user"
    assert_same_vectors(client.embed(log), rebuilt.client.embed(log))
