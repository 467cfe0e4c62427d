"""Every way to a user's vector gives the same vector."""

from dataclasses import replace

import mlflow
import numpy as np
import polars as pl
import pytest

from tasa import TasaError
from tasa.embedding.metadata import ModelMetadata
from tests.logs import assert_same_vectors, day, matrix, shop_log, user

BUSY = user(0)


@pytest.fixture(scope="module")
def mixed(new_site):
    """Three category columns, ties in time, a long trail, and one source of three that is not stripped."""
    rows = shop_log(users=40, days=3).with_row_index("step")
    rows = rows.with_columns(
        user_id=pl.when(pl.col("step") % 4 == 0).then(pl.lit(BUSY)).otherwise("user_id"),
        kind=pl.col("activity").str.tail(1),
        brand=pl.col("activity").str.slice(5),
        verb=pl.lit("call"),
        number="555000" + pl.col("activity").str.tail(1),
    )
    site = new_site(
        sources={
            "web": {"paths": "../web", "activity_column": "page", "order_column": "step"},
            "shop": {
                "paths": "../shop",
                "category_column": ["category", "kind", "brand"],
                "strip_personal_data": False,
            },
            "desk": {"paths": "../desk", "activity_column": ["verb", "number"]},
        }
    )
    site.write(rows[::3].with_columns(page="/" + pl.col("activity") + "?token=abc"), "web/1.csv")
    site.write(rows[1::3].with_columns(pl.col("activity") + "@example.org"), "shop/1.csv")
    site.write(rows[2::3], "desk/1.csv")
    site.tasa("run")
    return site


def as_delivered(events):
    token = pl.when(source="web").then(pl.lit("?token=abc")).otherwise(pl.lit(""))
    return events.with_columns(pl.col("activity") + token)


def test_a_users_trail_gives_their_vector(mixed):
    trail = mixed.client.trail(BUSY)
    np.testing.assert_allclose(matrix(mixed.client.embed(trail)), matrix(mixed.client.get(BUSY)), atol=1e-5)
    exported = mixed.export("events").filter(user_id=BUSY)
    assert len(exported) > 100
    assert trail.select(exported.columns).reverse().equals(exported)
    assert mixed.client.trail(BUSY, 7).equals(trail.head(7))


@pytest.mark.parametrize("column", ["category", "category_3", "value", "position", "source"])
def test_events_that_lack_a_column_which_the_model_reads_are_refused(mixed, column):
    with pytest.raises(TasaError, match=column):
        mixed.client.embed(as_delivered(mixed.export("events")).drop(column))


def test_a_column_that_the_model_does_not_read_may_be_left_out(site, log):
    site.tasa("run", site.write(log.drop("value")))
    assert_same_vectors(site.client.embed(log.drop("value")), site.export())
    site.tasa("train", "--model", "tasa")
    bare = log.drop("value", "category")
    no_ties = bare.filter(~pl.struct("timestamp").is_duplicated().any().over("user_id"))
    assert_same_vectors(site.client.embed(no_ties), site.client.get(no_ties["user_id"].unique()))
    with pytest.raises(TasaError, match="category"):  # it decides the order of events that tie in time
        site.client.embed(bare)


def test_the_model_carries_how_each_source_was_prepared(mixed, tmp_path, monkeypatch):
    events = as_delivered(mixed.export("events"))
    assert_same_vectors(mixed.copy_to(tmp_path).configure().client.embed(events), mixed.export())

    model = mlflow.pyfunc.load_model(mixed.registry().get_model_version("tasa", "1").source)
    assert_same_vectors(pl.DataFrame(model.predict(events.to_pandas())), mixed.export())
    with pytest.raises(Exception, match="one time"):
        model.predict(events.head(2).with_columns(as_of=pl.Series([day(1), day(2)])).to_pandas())


def test_a_model_with_no_record_of_its_sources_follows_the_settings(mixed, tmp_path):
    site = mixed.copy_to(tmp_path)
    card = ModelMetadata.load(folder := site.home / "models" / "1")
    replace(card, recipe=replace(card.recipe, stripped={})).save(folder)
    assert_same_vectors(site.client.embed(as_delivered(site.export("events"))), site.export())
