"""What sets each of the papers' other models apart."""

import math

import numpy as np
import pytest
import torch

from tasa.core.clock import SECOND
from tasa.core.options import Options, Sizes
from tasa.core.trails import Corpus, Trails
from tasa.models import model_class
from tasa.models.baselines.seq2seq import TimeAwareLstm
from tasa.models.lstm import Lstm, Steps
from tasa.training.loop import fit

SIZES = Sizes(21)


def rows_of(activity, seconds=None):
    """Trails of one length."""
    activity = np.array(activity, np.int32)
    times = np.broadcast_to(np.arange(activity.shape[1]) if seconds is None else seconds, activity.shape) * SECOND
    offsets = np.arange(0, activity.size + 1, activity.shape[1])
    return Trails.of(offsets, activity.ravel(), times.ravel())


def untrained(name):
    torch.manual_seed(0)
    return model_class(name)(SIZES, Options(dimensions=8, max_events=6))


def cbow(trails, **changes):
    kind = model_class("cbow")
    options = Options(**{**kind.defaults, "dimensions": 8, **changes})
    return fit(kind, SIZES, options, Corpus([trails], trails.take(np.arange(0)), 0))[0]


@pytest.mark.parametrize(
    ("name", "order", "times", "pace"),
    [
        ("cbow", False, False, False),
        ("ae", True, False, False),
        ("seq2seq", True, False, False),
        ("ta-seq2seq", True, True, True),
        ("isa", True, True, False),
    ],
)
def test_what_each_model_can_see(name, order, times, pace):
    model = untrained(name)
    plain = model.encode(rows_of([[1, 2, 3, 4]], [0, 1, 2, 100]))

    def changes(activities, seconds):
        return np.abs(model.encode(rows_of([activities], seconds)) - plain).max() > 1e-6

    assert changes([4, 3, 2, 1], [0, 1, 2, 100]) == order
    assert changes([1, 2, 3, 4], [0, 98, 99, 100]) == times
    assert changes([1, 2, 3, 4], [0, 50, 100, 5000]) == pace


@pytest.mark.parametrize("name", ["ae", "seq2seq", "ta-seq2seq", "isa"])
def test_unknown_activities_and_those_before_the_window_are_not_read(name):
    model = untrained(name)
    crowded = rows_of([[9, 9, 1, 2, 0, 3, 4, 5, 6]], [0, 1, 10, 11, 11, 12, 13, 14, 15])
    np.testing.assert_allclose(model.encode(crowded), model.encode(rows_of([[1, 2, 3, 4, 5, 6]])), atol=1e-6)


@torch.no_grad()
def test_the_t_lstm_is_an_lstm_whose_short_term_memory_is_discounted_before_each_step():
    torch.manual_seed(0)
    lstm, inputs = TimeAwareLstm(3, 4), torch.randn(1, 4, 3)
    lstm.short_term.bias.normal_()
    steps = Steps(torch.ones(1, 4), torch.ones(1, 4), torch.tensor([[0.0, 5, 0, 86_400]]), torch.ones(1, 4).bool())
    hidden = cell = torch.zeros(1, 1, 4)
    for step in range(4):
        short = torch.tanh(lstm.short_term(cell))
        cell = (cell - short) + short / math.log(math.e + steps.gap[0, step])
        one = steps.at(step, steps.activity[:, step])
        _, (hidden, cell) = Lstm.forward(lstm, inputs[:, step : step + 1], one, (hidden, cell))
    torch.testing.assert_close(lstm(inputs, steps)[1], (hidden, cell))


def test_isa_learns_to_predict_the_next_activity_from_each_encoder_state():
    trails = rows_of([np.arange(first, first + 4) for first in range(1, 9)] * 8)
    options = Options(dimensions=16, epochs=25, batch_size=16, learning_rate=0.02)
    model, _ = fit(model_class("isa"), SIZES, options, Corpus([trails], trails.take(np.arange(0)), 0))
    steps = model.batch(trails, np.arange(8)).encoder
    with torch.no_grad():
        guesses = model.softmax.logits(model.next_step(model.read(steps)[0])).argmax(-1)
    assert (guesses[:, :-1] == steps.activity[:, 1:]).float().mean() > 0.95


def test_a_cbow_user_is_the_mean_of_their_distinct_activities_each_dimension_scaled_to_one():
    model = cbow(rows_of(np.random.default_rng(0).integers(1, 21, (50, 5))))
    vectors = model.activity_table().vectors
    np.testing.assert_allclose(np.abs(vectors).max(axis=0), 1, rtol=1e-6)
    np.testing.assert_allclose(model.encode(rows_of([[3, 3, 0, 7, 3]]))[0], vectors[[3, 7]].mean(axis=0), atol=1e-6)


def test_cbow_learns_the_same_from_any_order_and_any_repeats():
    activity = np.random.default_rng(0).integers(1, 21, (50, 5))
    muddled = np.hstack([activity[:, ::-1], activity[:, :2]])
    np.testing.assert_array_equal(*(cbow(rows_of(rows)).activity_table().vectors for rows in (activity, muddled)))


def test_cbow_pairs_activities_however_far_apart_they_stand():
    """Activities 1 and 20 always open and close the same trails; those of 2 and 19 hold the same others."""
    middle = np.arange(5, 15)
    model = cbow(rows_of([[1, *middle, 20], [2, *middle, 19]] * 200), dimensions=24, epochs=40)
    affinity = model.activities.weight @ model.contexts.weight.T
    assert min(affinity[1, 20], affinity[2, 19]) > max(affinity[1, 19], affinity[2, 20]) + 1


def test_cbow_survives_users_who_form_no_pair():
    trails = rows_of([[1], [2], [0]])
    vectors = cbow(trails).encode(trails)
    assert np.isfinite(vectors[:2]).all()
    assert np.isnan(vectors[2]).all()
