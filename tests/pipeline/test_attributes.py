"""Attributes, from ingest to every way of getting a vector."""

import numpy as np
import polars as pl
import pytest

from tasa import Embedder, Pipeline, TasaError
from tasa.ingest.attributes import infer_kind
from tests.logs import QUICK, Site, assert_same_vectors, day, events_of, matrix, rich_log, user

ATTRIBUTES = ["store", "quantity", "title"]


@pytest.fixture(scope="module")
def rich(new_site):
    site = new_site()
    site.tasa("run", site.write(rich_log()), "--attributes", "all", "--timezone", "America/New_York")
    return site


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("price", ["1,5", "2", None, "n/a"], "number"),
        ("storeId", [1, 2], "category"),
        ("branch", ["007", "12"], "category"),
        ("paid", [True, False], "category"),
        ("query", ["red shoes", "socks"], "text"),
        ("city", ["New York", "Oslo"], "category"),
        ("shipped", ["2024-03-13", "2024-03-14"], None),
        ("updated_at", [1710342245, 1710342246], None),
    ],
)
def test_the_kind_is_inferred(name, values, kind):
    assert infer_kind(pl.Series(name, values)) == kind


def test_whole_numbers_that_a_typed_frame_holds_as_text_are_codes():
    frame = pl.DataFrame({"timestamp": [day(1), day(2)], "referrer": ["2", "7"], "amount": ["2.5", "7"]})
    assert [infer_kind(frame[name], frame) for name in ("referrer", "amount")] == ["category", "number"]
    assert infer_kind(frame["referrer"], frame.cast(pl.String)) == "number"


def test_they_are_stored_exported_and_returned_in_trails(rich):
    columns = ["user_id", "timestamp", "activity", *ATTRIBUTES]
    expected = rich_log().cast({"quantity": float}).select(columns)
    assert sorted(rich.export("events").select(columns).rows()) == sorted(expected.rows())
    assert_same_vectors(rich.client.embed(rich.client.trail(user(2))), rich.client.get(user(2)), tolerance=1e-5)


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_each_is_read_by_the_model_and_required_of_passed_events(rich, name):
    mine = rich_log().filter(user_id=user(2))
    other = mine.with_columns(pl.lit(rich_log().filter(user_id=user(3))[name].max()).alias(name))
    wide = Embedder(dimensions=64, epochs=1).fit(rich_log())
    assert not np.allclose(matrix(wide.transform(mine)), matrix(wide.transform(other)))
    with pytest.raises(TasaError, match=f"lacks columns that the model reads: {name}"):
        rich.client.embed(mine.drop(name))


def test_the_registered_model_reads_them(rich):
    import mlflow.pyfunc

    model = mlflow.pyfunc.load_model(rich.registry().get_model_version("tasa", "1").source)
    assert set(ATTRIBUTES) < set(model.metadata.get_input_schema().input_names())
    vectors = pl.DataFrame(model.predict(rich.export("events").to_pandas()))
    assert_same_vectors(vectors, rich.export(), tolerance=1e-5)


def test_an_ingest_names_unused_columns_and_an_attribute_can_be_added_later(site):
    log, path = rich_log(), site.write(rich_log())
    first = site.tasa("run", path)
    assert "Columns not used: quantity, store, title" in first.out
    assert site.files_holding("north") == []
    space, old = site.client.space, site.export()
    summary = site.tasa("ingest", path, "--attributes", "store,quantity", "--json").json
    assert (summary["stored"], summary["corrected"], summary["events"]) == (0, len(log), len(log))
    site.tasa("embed")
    assert_same_vectors(site.export(), old)
    assert site.ingest(events_of(("new", 59, "item-0-0")))["absent_columns"] == ["quantity", "store"]
    site.tasa("train")
    assert site.client.space == space
    assert site.export("events")["store"].count() == len(log)
    assert "'colour'" in site.fails("ingest", path, "--attributes", "colour")


def test_awkward_names_unreadable_values_and_personal_data(site):
    names = ["source", "Name", "id", 'a "b"; c', "größe"]
    log = events_of(*((user(n), n, "a") for n in range(5))).with_columns(pl.lit("x").alias(name) for name in names)
    log = log.with_columns(weight=pl.Series(["1", "2", "heavy", None, "3"]), note=pl.lit("mail jo@example.org"))
    kinds = {**dict.fromkeys(names, "category"), "weight": "number", "note": "text"}
    summary = Pipeline(site.home).ingest(log, attributes=kinds)
    assert (summary.stored, summary.blanked, summary.stripped) == (5, {"weight": 1}, {"e-mail address": 5})
    assert Pipeline(site.home).ingest(log.reverse()).already_held == 5
    site.tasa("train")
    events = site.export("events")
    assert {"category__source", "name", "id", "a_b_c", "grösse", "weight", "note"} < set(events.columns)
    assert_same_vectors(site.client.embed(events), site.export(), tolerance=1e-5)
    assert site.files_holding("example.org") == []


def test_a_corrected_attribute_wins(site):
    log = rich_log(users=5).with_row_index("event_id")
    Pipeline(site.home).ingest(log, attributes="all")
    assert Pipeline(site.home).ingest(log[:1].with_columns(store=pl.lit("east"))).corrected == 1
    assert site.export("events").filter(event_id="0")["store"].to_list() == ["east"]


def test_words_speak_for_an_activity_that_the_model_has_not_seen():
    log = rich_log()
    model = Embedder(dimensions=48, epochs=1, category_column=[], attributes=["title"]).fit(log)
    novel = log.filter(pl.col("user_id").is_in([user(0), user(1)])).with_columns(activity=pl.lit("novelty"))
    known = model.transform(log).filter(~pl.col("user_id").is_in([user(0), user(1)]))
    taste = known["user_id"].str.tail(5).cast(int).to_numpy() % 4
    words = (model.describe()["part"] == "words").to_numpy()
    centres = np.array([matrix(known)[taste == t][:, words].mean(axis=0) for t in range(4)])
    for own, vector in enumerate(matrix(model.transform(novel))):
        assert np.square(centres - vector[words]).sum(axis=1).argmin() == own


def test_hours_are_those_of_the_sources_zone():
    """The same wall-clock times give the same vectors in any zone."""
    naive = rich_log().with_columns(
        pl.col("timestamp").dt.replace_time_zone(None) + pl.duration(seconds=pl.int_range(pl.len()))
    )
    utc, tokyo = (Embedder(timezone=zone, **QUICK["model"]).fit_transform(naive) for zone in ("UTC", "Asia/Tokyo"))
    np.testing.assert_allclose(matrix(utc), matrix(tokyo), atol=1e-4)


def test_every_dimension_and_segment_is_named_with_activity_names(site):
    site.configure(model={**QUICK["model"], "dimensions": 48})
    site.tasa("run", site.write(rich_log().drop("category")), "--activity-name-column", "title")
    described = site.export("dimensions")
    assert described.equals(site.client.describe())
    assert described["name"].n_unique() == 48
    terms = " ".join(described["terms"].explode().drop_nulls())
    assert ("Fresh item" in terms, "item-" in terms) == (True, False)
    site.tasa("export", "dimensions", site.folder / "dimensions.csv")
    for segment in site.client.segments(9).summary.to_dicts():
        assert all(trait.split(" ", 1)[1] in described["name"] for trait in segment["traits"])
        assert segment["traits"]


def test_init_proposes_attributes_but_no_id_and_nothing_personal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    site, log = Site(tmp_path), rich_log()
    others = {"order_id": pl.int_range(len(log)), "contact": pl.col("user_id") + "@example.org", "first_name": "store"}
    site.tasa("init", site.write(log.with_columns(**others, shipped=pl.lit(day(3)))))
    assert site.settings.sources["default"].attributes == {"store": "category", "quantity": "number", "title": "text"}
