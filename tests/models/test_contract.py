"""What every model promises, on trails with a known answer: each user keeps to one of three groups of activities."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from safetensors.torch import load, save
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import scale

from tasa.core.clock import DAY, SECOND
from tasa.core.options import MODELS, Names, Options, Sizes
from tasa.core.trails import UNKNOWN, Corpus, Trails, offsets_of
from tasa.models import model_class
from tasa.models.base import Earlier
from tasa.training.loop import fit

pytestmark = pytest.mark.parametrize("name", MODELS)

GROUPS, GROUP_SIZE = 3, 10
SIZES = Sizes(GROUPS * GROUP_SIZE + 1)
START = 19_000 * DAY


def trails_of(activities, seed=0):
    rng = np.random.default_rng(seed)
    flat = np.array([activity for trail in activities for activity in trail], np.int32)
    times = [START + np.sort(rng.integers(DAY // SECOND, size=len(trail))) * SECOND for trail in activities]
    return Trails.of(
        offsets_of(np.array([len(trail) for trail in activities], np.int64)),
        flat,
        np.concatenate([np.empty(0, np.int64), *times]),
    )


def grouped(users, seed):
    """User i is in group i % GROUPS."""
    rng = np.random.default_rng(seed)
    draws = [rng.integers(GROUP_SIZE, size=rng.integers(3, 12)) for _ in range(users)]
    return trails_of([1 + user % GROUPS * GROUP_SIZE + draw for user, draw in enumerate(draws)], seed)


def corpus_of(*shards, held_out=()):
    return Corpus(shards, held_out or trails_of([]), START + DAY)


CORPUS = corpus_of(grouped(120, 1), grouped(120, 2), held_out=grouped(30, 3))
STRANGERS = grouped(90, 4)


def train(name, corpus=CORPUS, sizes=SIZES, earlier=None, **changes):
    kind = model_class(name)
    small = {"dimensions": 16, "max_events": 12, "epochs": 2, "batch_size": 32}
    return fit(kind, sizes, Options(**{**kind.defaults, **small, **changes}), corpus, earlier=earlier)[0]


@cache
def trained(name):
    return train(name, epochs=8, learning_rate=0.02)


def test_a_vector_has_the_size_that_was_asked_for(name):
    model = trained(name)
    blocks = model.encode(STRANGERS)
    assert blocks.dtype == np.float32
    assert np.isfinite(blocks).all()
    assert model.idle_curves().append_to(blocks, np.full(len(blocks), DAY)).shape == (len(STRANGERS), 16)


def test_the_groups_can_be_read_from_the_vectors_of_new_users(name):
    vectors, groups = scale(trained(name).encode(STRANGERS).astype(float)), np.arange(len(STRANGERS)) % GROUPS
    assert cross_val_score(LogisticRegression(), vectors, groups, cv=3).mean() > 0.9


def test_a_vector_depends_on_its_own_trail_alone(name):
    model = trained(name)
    together = model.encode(STRANGERS)
    order = np.random.default_rng(0).permutation(len(STRANGERS))
    np.testing.assert_allclose(model.encode(STRANGERS.take(order)), together[order], atol=1e-5)
    for row in order[:8]:
        np.testing.assert_allclose(model.encode(STRANGERS.take(np.array([row])))[0], together[row], atol=1e-5)


def test_an_empty_trail_gets_no_vector_and_one_known_activity_gets_one(name):
    blocks = trained(name).encode(trails_of([[], [5], [UNKNOWN, 5, UNKNOWN], []]))
    assert np.isnan(blocks[[0, 3]]).all()
    assert np.isfinite(blocks[[1, 2]]).all()


def test_a_row_is_whole_or_missing(name):
    missing = np.isnan(trained(name).encode(trails_of([[UNKNOWN], [UNKNOWN] * 4, [1, 2]])))
    assert (missing.all(axis=1) == missing.any(axis=1)).all()


@pytest.mark.parametrize("trails", [[], [[]]])
def test_there_may_be_nothing_to_embed(name, trails):
    model = trained(name)
    assert model.encode(trails_of(trails)).shape == (len(trails), model.encode(STRANGERS).shape[1])


def test_very_long_trails_and_trails_of_no_duration_are_embedded(name):
    trails = trails_of([np.arange(5_000) % 30 + 1, [1, 2, 3]])
    trails.time[-3:] = START
    assert np.isfinite(trained(name).encode(trails)).all()


def test_embedding_changes_neither_the_trails_nor_the_model(name):
    model, trails = trained(name), grouped(20, 5)
    before = save(dict(model.state_dict()))
    model.encode(trails)
    assert save(dict(model.state_dict())) == before
    for column, untouched in grouped(20, 5).arrays().items():
        np.testing.assert_array_equal(trails.arrays()[column], untouched)


def test_the_seed_decides_the_model(name):
    first = train(name, seed=7).encode(STRANGERS)
    torch.rand(3), np.random.rand(3)
    np.testing.assert_array_equal(train(name, seed=7).encode(STRANGERS), first)
    assert not np.array_equal(train(name, seed=8).encode(STRANGERS), first)


def test_the_state_dict_is_the_whole_model(name):
    model = trained(name)
    copy = model_class(name)(model.sizes, model.options)
    copy.load_state_dict(load(save(dict(model.state_dict()))))
    np.testing.assert_array_equal(copy.eval().encode(STRANGERS), model.encode(STRANGERS))
    assert copy.idle_curves() == model.idle_curves()


def test_every_activity_has_a_vector(name):
    table = trained(name).activity_table()
    for column in (table.vectors, table.theta, table.mu):
        assert column is None or (len(column) == SIZES.activities and np.isfinite(column).all())
    assert len(np.unique(table.vectors[1:], axis=0)) == SIZES.activities - 1


def test_every_column_has_a_name_of_its_own(name):
    names = Names([f"activity {n}" for n in range(SIZES.activities)], ["unknown"], ["unknown"], [], [], [])
    dimensions = trained(name).describe(names)
    assert len(dimensions) == len({dimension.name for dimension in dimensions}) == 16
    assert all(dimension.name and dimension.part for dimension in dimensions)


def test_a_warm_start_follows_each_activity_to_its_new_id(name):
    """The vocabulary is reversed and gains an activity, and the new model barely trains."""
    earlier, known = trained(name), SIZES.activities
    old_id = np.array([UNKNOWN, *range(known - 1, 0, -1), UNKNOWN])

    def renumbered(trails):
        return replace(trails, activity=(known - trails.activity).astype(np.int32))

    corpus = corpus_of(*map(renumbered, CORPUS.shards), trails_of([[known, 1, known]] * 3))

    def distance(start):
        model = train(name, corpus, Sizes(known + 1), start, epochs=1, learning_rate=1e-5, seed=1)
        return np.abs(model.encode(renumbered(STRANGERS)) - earlier.encode(STRANGERS)).mean()

    nothing = np.array([UNKNOWN])
    assert distance(Earlier(earlier, old_id, nothing, nothing, np.arange(0))) < distance(None) / 2


@pytest.mark.parametrize(("activities", "dimensions"), [(1, 16), (2, 100), (30, 2)])
def test_the_vocabulary_may_be_smaller_or_larger_than_the_vector(name, activities, dimensions):
    trails = replace(STRANGERS, activity=STRANGERS.activity % activities + 1)
    model = train(name, corpus_of(trails), Sizes(activities + 1), dimensions=dimensions, epochs=1)
    assert np.isfinite(model.encode(trails)).all()


def test_the_largest_vocabulary_takes_memory_in_proportion(name):
    activities = 200_000
    trails = replace(STRANGERS, activity=STRANGERS.activity * (activities // SIZES.activities))
    model = train(name, corpus_of(trails), Sizes(activities + 1), epochs=1)
    assert np.isfinite(model.encode(trails)).all()
    assert sum(tensor.numel() for tensor in model.state_dict().values()) < 4 * 16 * activities
