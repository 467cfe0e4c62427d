"""`tasa-plus` reads numbers, categories and words, and says what its columns mean."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from benchmarks.quality.generated import auc
from benchmarks.quality.logs import Trained
from tasa.core.options import Sizes
from tasa.models.plus.model import TasaPlus
from tests.models.test_plus import SIZES, shop, start, train

USERS, LENGTH = 600, 20
LABELS = np.arange(USERS) % 2
OWNER = np.repeat(np.arange(USERS), LENGTH)


def log(rng, activity, **attributes):
    minutes = rng.integers(60 * 24 * 90, size=len(OWNER))
    return pl.DataFrame({"user_id": [f"{user:04}" for user in OWNER], "activity": activity, **attributes}).with_columns(
        timestamp=pl.lit(datetime(2024, 1, 1, tzinfo=UTC)) + pl.duration(minutes=pl.Series(minutes))
    )


def vectors_of(trained, events):
    return trained.embed(events)["embedding"].to_numpy()


def most_telling(trained, events):
    """The description of the column that correlates most with the labels."""
    vectors = vectors_of(trained, events)
    gap = (vectors[LABELS == 1].mean(axis=0) - vectors[LABELS == 0].mean(axis=0)) / (vectors.std(axis=0) + 1e-6)
    return trained.model.describe(trained.vocabulary.names)[np.abs(gap).argmax()]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_number_is_read_against_its_own_activity(rng):
    """The label is half a degree of fever, beside heart rates that are three times as large and vary far more."""
    activity = rng.choice(["heart rate", "temperature", "weight"], len(OWNER))
    fever = 37 + LABELS[OWNER] / 2 + rng.normal(0, 0.3, len(OWNER))
    events = log(rng, activity, value=np.where(activity == "temperature", fever, rng.normal(90, 30, len(OWNER))))
    trained = Trained.on(events, TasaPlus)
    assert auc(vectors_of(trained, events), LABELS) > 0.99
    column = most_telling(trained, events)
    assert (column.part, column.terms[0]) == ("levels", "level of temperature")


def test_one_number_and_one_category_are_found_among_dozens(rng):
    numbers = {f"number {n}": rng.normal(size=len(OWNER)) for n in range(20)}
    categories = {f"kind {n}": rng.choice(list("abcde"), len(OWNER)) for n in range(20)}
    other = np.arange(USERS) // 2 % 2
    numbers["number 13"] += LABELS[OWNER]
    categories["kind 17"][(other[OWNER] == 1) & (rng.random(len(OWNER)) < 0.5)] = "a"
    empty = {"no number": pl.Series([None] * len(OWNER), dtype=pl.Float64), "title": [None] * len(OWNER)}
    events = log(rng, rng.integers(50, size=len(OWNER)).astype(str), **numbers, **categories, **empty)
    events = events.with_columns(pl.col("title").cast(pl.String), no_kind=pl.lit(None, pl.String))
    trained = Trained.on(events, TasaPlus)
    vectors = vectors_of(trained, events)
    assert min(auc(vectors, LABELS), auc(vectors, other)) > 0.95
    assert "number 13" in most_telling(trained, events).name


def test_words_speak_for_activities_that_are_not_in_the_vocabulary(rng):
    """Each product is for cats or for dogs, so that in training the words only repeat the activities."""
    pet = np.where(rng.random(len(OWNER)) < 0.8, LABELS[OWNER], 1 - LABELS[OWNER])
    product = 2 * rng.integers(100, size=len(OWNER)) + pet
    title = [f"{['Cat', 'Dog'][n % 2]} {['food', 'toy', 'bed', 'brush', 'bowl'][n % 5]}" for n in product]
    events = log(rng, product.astype(str), title=title)
    trained = Trained.on(events, TasaPlus)
    new_products = events.with_columns(activity="new " + pl.col("activity"))
    assert auc(vectors_of(trained, new_products), LABELS) > 0.97
    column = most_telling(trained, new_products)
    assert column.part == "words"
    assert {term.removeprefix("less ") for term in column.terms[:2]} == {"cat", "dog"}


def test_names_say_what_the_columns_hold(rng):
    shelves = np.array([["cat food", "cat litter"], ["beer", "crisps"], ["nappies", "wipes"]])
    activity = shelves[np.where(rng.random(len(OWNER)) < 0.8, OWNER % 3, 0), rng.integers(2, size=len(OWNER))]
    events = log(rng, activity, spend=rng.lognormal(size=len(OWNER)))
    trained = Trained.on(events, TasaPlus)
    dimensions, vectors = trained.model.describe(trained.vocabulary.names), vectors_of(trained, events)
    columns = {dimension.name: vectors[:, index] for index, dimension in enumerate(dimensions)}
    assert len(columns) == 100
    assert [dimension.part for dimension in dimensions[-3:]] == ["idle"] * 3
    spent = np.bincount(OWNER, events["spend"].to_numpy())
    assert np.corrcoef(columns["total spend"], np.log(spent))[0, 1] > 0.99
    tastes = [dimension for dimension in dimensions if dimension.name.startswith("taste: ")]
    assert len(tastes) >= 2
    for taste in tastes:
        bought = np.bincount(OWNER, np.isin(activity, taste.name.removeprefix("taste: ").split(", ")))
        assert np.corrcoef(columns[taste.name], bought)[0, 1] > 0.8
    assert all(dimension.terms or not vectors[:, index].any() for index, dimension in enumerate(dimensions))


def test_attributes_that_are_added_later_get_columns_in_a_retrain(rng):
    trails = shop(users=600)
    first, second = trails.owner // 10 % 2, trails.owner // 20 % 2
    number = (first + rng.normal(size=len(first))).astype(np.float32)
    category = np.column_stack([trails.category, 11 + second]).astype(np.int32)
    richer = replace(trails, category=category, value=np.column_stack([trails.value, number]))
    earlier = start(train(trails), np.arange(200), np.append(np.arange(11), [0, 0]))
    sizes = Sizes(SIZES.activities, 13, category_columns=2, number_columns=2)
    vectors = train(richer, sizes, replace(earlier, number=np.array([0, -1]))).encode(richer)
    assert min(auc(vectors, labels[trails.offsets[:-1]]) for labels in (first, second)) > 0.95
