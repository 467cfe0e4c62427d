"""A space neither traps the model nor, when it changes, breaks a consumer."""

import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient

from tasa import Client, SpaceChanged
from tasa.serving.http import api_key, create_app
from tasa.training.alignment import column_map
from tests.logs import assert_same_vectors, day, events_of, matrix, user


def test_a_pinned_consumer_is_served_until_its_space_is_retired(running, tmp_path):
    space, unchanged = running.client.space, running.copy_to(tmp_path / "unchanged")
    pinned = Client(running.home, space=space)
    http = TestClient(create_app(running.settings), headers={"x-api-key": api_key(running.settings)})
    running.configure(model={"dimensions": 24}).tasa("train")
    for site in (running, unchanged):
        site.ingest(events_of(("new", 61, "item-0-0"), (user(1), 61, "item-1-1")))
        site.tasa("forget", user(2))
        site.tasa("embed")
    for _ in range(4):  # enough champions for the first one's files to be due for removal
        running.tasa("train")

    expected, ids = unchanged.export(), ["new", user(1), user(2)]
    assert matrix(running.client.get("new")).shape == (1, 24)
    assert_same_vectors(pinned.get(ids), unchanged.client.get(ids))
    assert_same_vectors(running.export("embeddings", "--space", space), expected)
    labels = pl.DataFrame({"user_id": ids, "timestamp": day(30)})
    assert_same_vectors(pinned.join(labels), unchanged.client.join(labels))
    assert_same_vectors(pinned.embed(pinned.trail("new")), expected.filter(user_id="new"))
    assert pinned.similar(user(1))["user_id"].equals(unchanged.client.similar(user(1))["user_id"])
    assert pinned.describe().equals(unchanged.client.describe())
    answer = http.get("/v1/embeddings/new", params={"space": space}).json()
    assert (answer["space"], answer["model_version"], len(answer["rows"][0]["embedding"])) == (space, 1, 16)
    assert [(one["version"], one["current"]) for one in running.status()["spaces"]] == [(6, True), (1, False)]
    assert space in running.tasa("status").out
    assert running.files_holding(user(2)) == []

    assert "champion's own" in running.fails("retire", running.client.space)
    running.tasa("retire", space)
    with pytest.raises(SpaceChanged, match=space):
        pinned.get("new")
    assert http.get("/v1/embeddings/new", params={"space": space}).status_code == 409
    assert space in running.fails("export", "embeddings", running.folder / "x.csv", "--space", space)
    assert (len(running.status()["spaces"]), len(running.export())) == (1, len(expected))


def test_a_source_that_is_read_differently_starts_a_new_space_as_good_as_a_clean_start(site, log, published):
    path = site.write(log.with_columns(till=pl.int_range(pl.len()) % 3))
    site.tasa("run", path, "--activity-column", "till")
    space = site.client.space
    site.tasa("ingest", path, "--replace", "default", "--activity-column", "activity")
    assert "read differently" in site.tasa("train", "--json").json["reason"]
    assert site.client.space != space
    assert_same_vectors(site.export(), published.export(), tolerance=0)
    space = site.client.space
    site.tasa("train")
    assert site.client.space == space


def test_a_replaced_source_with_an_earlier_end_stays_in_its_space(running, log):
    space = running.client.space
    running.tasa("ingest", running.write(log.filter(pl.col("timestamp") < day(50))), "--replace", "default")
    running.tasa("embed")
    assert set(running.export()["user_id"]) == set(running.export("events")["user_id"])
    assert running.tasa("train", "--json").json["space"] == running.client.space == space


def test_a_model_can_be_tried_and_promoted_later(running):
    vectors, tried = running.export(), running.tasa("train", "--no-promote", "--json").json
    assert (tried["promoted"], "tasa promote 2" in tried["reason"]) == (False, True)
    assert running.export().equals(vectors)
    assert running.registry().get_model_version("tasa", "2").tags["gate"] == "passed"
    assert "no version 7" in running.fails("promote", 7)
    running.tasa("promote", 2)
    assert running.export()["model_version"][0] == running.alias() == 2
    running.tasa("rollback")
    assert running.export().equals(vectors)
    assert "replaced by version 1" in running.registry().get_model_version("tasa", "2").tags["rollback"]


def test_columns_are_matched_one_to_one_and_a_constant_one_is_free():
    rng = np.random.default_rng(0)
    new = rng.normal(size=(2000, 4))
    old = np.column_stack([3 - 2 * new[:, 2], new[:, 0] + 0.1 * new[:, 1], np.zeros(2000), new[:, 1]])
    alignment, sources, signs = column_map(new, old)
    assert (sources.tolist(), signs.tolist()) == ([2, 0, 3, 1], [-1, 1, 1, 1])
    assert np.count_nonzero(alignment[:-1]) == 4
    np.testing.assert_allclose((new @ alignment[:-1] + alignment[-1])[:, 0], old[:, 0], atol=1e-4)


def test_a_poor_match_is_mixed_towards_the_old_columns_but_loses_nothing():
    rng = np.random.default_rng(0)
    new = rng.normal(size=(2000, 8))
    old = new[:, :2] @ rng.normal(size=(2, 8))
    alignment = column_map(new, old)[0]
    assert np.square(new @ alignment[:-1] + alignment[-1] - old).sum() < 0.1 * np.square(old).sum()
    assert np.linalg.cond(alignment[:-1]) < 100
