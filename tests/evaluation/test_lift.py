import numpy as np
import polars as pl
import pytest
from scipy.stats import bootstrap
from sklearn.metrics import r2_score, roc_auc_score

from tasa.evaluation.kinds import CLASSES, NUMBER
from tasa.evaluation.lift import Contest, paired_interval
from tasa.evaluation.split import split_task
from tasa.evaluation.tasks import Labelled
from tasa.evaluation.verdicts import headline

RNG = np.random.default_rng(0)


def task(users, labels, times=None):
    return Labelled("t", pl.Series([str(user) for user in users]), np.asarray(labels), times)


def test_the_interval_agrees_with_scipys_paired_bootstrap():
    labels = RNG.random(300) < 0.3
    first, second = (labels * strength + RNG.normal(size=300).round(1) for strength in (0.5, 1.2))
    expected = bootstrap(
        (labels, first, second),
        lambda y, a, b: roc_auc_score(y, b) - roc_auc_score(y, a),
        paired=True,
        method="percentile",
        n_resamples=500,
        rng=1,
    ).confidence_interval
    assert paired_interval(labels, first, second, np.arange(300)) == pytest.approx(expected, abs=0.02)
    repeated = paired_interval(*(np.tile(column, 5) for column in (labels, first, second, np.arange(300))))
    assert repeated == pytest.approx(expected, abs=0.02)  # more rows of the same users are no more evidence


def gain(baseline, vectors, labels):
    split = split_task(task(range(len(labels)), labels))
    return Contest(labels, split, {"without": [baseline], "with": [baseline, vectors]}).gain("without", "with")


@pytest.mark.parametrize("label_of", [lambda x: x > 0, lambda x: np.digitize(x, [-1, 1]), lambda x: x])
def test_noise_is_reported_as_no_lift_and_a_signal_as_one(label_of):
    lifts = []
    for rng in map(np.random.default_rng, range(4)):
        seen, hidden = rng.normal(size=(2, 400, 1))
        labels = label_of((seen + hidden)[:, 0])
        lifts.append(lift := gain(seen, rng.normal(size=(400, 30)), labels))
        assert lift.low < min(0, lift.gain)
    assert np.mean([lift.gain for lift in lifts]) < 0
    assert lift.gain == lift.after - lift.before
    assert gain(seen, hidden, labels).low > 0.1


def test_each_metric_is_scikit_learns():
    labels, weights, scores = RNG.integers(3, size=200), RNG.integers(3, size=200), RNG.dirichlet([1, 1, 1], 200)
    expected = roc_auc_score(labels, scores, multi_class="ovr", sample_weight=weights)
    assert CLASSES.metric(labels, scores)(weights) == pytest.approx(expected)
    expected = r2_score(scores[:, 0], scores[:, 1], sample_weight=weights)
    assert NUMBER.metric(scores[:, 0], scores[:, 1])(weights) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("answers", "unscored", "expected"),
    [
        ("yes yes", 0, "Yes."),
        ("yes no no no", 0, "Mixed."),
        ("yes unclear", 0, "Mixed."),
        ("yes", 2, "Not enough evidence."),
        ("unclear", 0, "Not enough evidence."),
        ("no unclear", 0, "No."),
    ],
)
def test_the_headline_follows_from_all_the_tasks(answers, unscored, expected):
    assert headline("?", answers.split(), unscored).answer == expected


@pytest.mark.parametrize("dated", [False, True])
def test_no_user_is_on_both_sides_and_tests_are_later(dated):
    users, times = RNG.integers(80, size=600), RNG.integers(10, size=600) if dated else None
    split = split_task(task(users, RNG.random(600) < 0.3, times))
    assert len(split.folds) == 5
    for fit, test in split.folds:
        assert not set(users[fit]) & set(users[test])
        assert not dated or times[fit].max() < split.first_test_time == times[split.tested].min()
