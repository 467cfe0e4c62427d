"""The vectors hold what a bag of activities cannot: order and timing. The encoder runs only where it helps."""

import numpy as np
import pytest

from benchmarks.quality.generated import PATTERNS, auc, bag_of_activities, generate
from benchmarks.quality.logs import Trained
from tasa.core.clock import DAY
from tasa.core.options import Names, Options, Sizes
from tasa.core.trails import Corpus, Trails
from tasa.models.base import Earlier
from tasa.models.plus.model import TasaPlus
from tasa.training.loop import fit


@pytest.mark.parametrize(("name", "length"), [(name, length) for name in PATTERNS for length in (24, 200)])
def test_a_label_of_order_or_timing_is_found(name, length):
    events, labels = generate(PATTERNS[name], users=800, activities=24, length=length, seed=1)
    vectors = Trained.on(events, TasaPlus).embed(events)["embedding"].to_numpy()
    assert auc(vectors, labels) >= 0.9
    assert auc(bag_of_activities(events), labels) == pytest.approx(0.5, abs=0.07)


def visits(order_matters, users=4000):
    """Ten daily visits, each of four activities and then 1 and 2 in either order, and that order at the last visit.

    If order matters, it decides whether the next visit draws from activities 3 to 8 or from 9 to 14.
    """
    rng = np.random.default_rng(0)
    order = rng.integers(2, size=(users, 10, 1))
    shelf = np.roll(order, 1, axis=1) * (np.arange(10) > 0)[:, None] if order_matters else rng.permutation(order)
    activity = np.concatenate([3 + 6 * shelf + rng.integers(6, size=(users, 10, 4)), 1 + order, 2 - order], axis=2)
    time = np.arange(10)[:, None] * DAY + np.zeros((users, 1, 6), np.int64)
    return Trails.of(np.arange(users + 1) * 60, activity.ravel().astype(np.int32), time.ravel()), order[:, -1, 0]


def train(trails, earlier=None):
    corpus = Corpus([trails], trails.take(np.arange(0)), 9 * DAY + 1)
    return fit(TasaPlus, Sizes(15), Options(**{**TasaPlus.defaults, "max_steps": 100}), corpus, earlier=earlier)


def sequence_columns(model):
    names = Names([str(activity) for activity in range(15)], [""], [""], [], [], [])
    return [column for column, dimension in enumerate(model.describe(names)) if dimension.part == "sequence"]


def test_the_encoder_is_trained_and_given_columns_where_it_improves_the_forecast():
    trails, last_order = visits(order_matters=True)
    model, history = train(trails)
    columns, vectors = sequence_columns(model), model.encode(trails)
    assert history.steps == 100
    assert auc(vectors[:, columns], last_order) > 0.99
    np.testing.assert_allclose(model.encode(trails.take(np.arange(3))), vectors[:3], atol=1e-5)

    nothing = np.zeros(1, np.int64)
    retrained, _ = train(trails, Earlier(model, np.arange(15), nothing, nothing, nothing[:0]))
    assert sequence_columns(retrained) == columns
    assert np.corrcoef(retrained.encode(trails)[:, columns[0]], vectors[:, columns[0]])[0, 1] > 0.9


def test_the_encoder_gets_no_time_and_no_columns_where_it_adds_nothing():
    model, history = train(visits(order_matters=False)[0])
    assert (history.steps, sequence_columns(model)) == (0, [])
