import numpy as np
import polars as pl
import pytest
from scipy.stats import bootstrap
from sklearn.metrics import roc_auc_score

from tasa.evaluation.lift import measure_lift, paired_interval
from tasa.evaluation.split import split_task
from tasa.evaluation.tasks import Labelled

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


def test_noise_is_reported_as_no_lift():
    lifts = []
    for rng in map(np.random.default_rng, range(4)):
        labels = rng.random(400) < 0.5
        baseline = (labels + rng.normal(size=400))[:, None]
        lifts.append(
            lift := measure_lift(baseline, rng.normal(size=(400, 30)), labels, split_task(task(range(400), labels)))
        )
        assert lift.low < min(0, lift.lift)
    assert np.mean([lift.lift for lift in lifts]) < 0
    assert lift.lift == lift.auc_with - lift.auc_without
    assert lift.lift_percent == pytest.approx(100 * lift.lift / lift.auc_without)


@pytest.mark.parametrize("dated", [False, True])
def test_no_user_is_on_both_sides_and_tests_are_later(dated):
    users, times = RNG.integers(80, size=600), RNG.integers(10, size=600) if dated else None
    split = split_task(task(users, RNG.random(600) < 0.3, times))
    assert len(split.folds) == 5
    for fit, test in split.folds:
        assert not set(users[fit]) & set(users[test])
        assert not dated or times[fit].max() < split.first_test_time == times[split.tested].min()
