"""The folds and the supervised systems, on inputs with a known answer."""

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import roc_auc_score

from tasa.core.trails import Trails
from tasa.evaluation.comparison.attrnn import fit_attrnn
from tasa.evaluation.comparison.folds import folds_of, margin
from tasa.evaluation.comparison.inputs import Inputs
from tasa.evaluation.comparison.linear import fit_linear, standardised
from tasa.evaluation.comparison.scarce import score_scarce
from tasa.evaluation.problems import Problem
from tasa.evaluation.split import split_task
from tasa.evaluation.tasks import Labelled

ROWS = 800
LABELS = np.random.default_rng(0).random(ROWS) < 0.3


def problem_of(labels, users=None, times=None):
    users = np.arange(len(labels)) if users is None else users
    task = Labelled("task", pl.Series(users).cast(pl.String), labels, times)
    return Problem(task, np.zeros(len(labels), np.int64), split_task(task), np.zeros((len(labels), 1)))


PROBLEM = problem_of(LABELS)
FOLD = folds_of(PROBLEM)[0]


def noisy(signal, columns=1, seed=1):
    return np.random.default_rng(seed).normal(size=(ROWS, columns)) + signal * LABELS[:, None]


def trails_of(activity):
    count = activity.size
    offsets = np.arange(0, count + 1, activity.shape[1])
    return Trails.of(offsets, activity.ravel(), np.arange(count))


def auc(scores):
    return roc_auc_score(LABELS[FOLD.test], scores)


def test_no_user_is_in_two_parts_of_a_fold_and_only_later_labels_are_scored():
    users, times = np.arange(ROWS) // 4, np.arange(ROWS) % 4
    folds = folds_of(problem_of(LABELS, users, times))
    assert len(folds) == 5
    for fold in folds:
        parts = [set(users[rows]) for rows in (fold.train, fold.validation, fold.test)]
        assert all(parts)
        assert len(set.union(*parts)) == sum(map(len, parts))
        assert times[[*fold.train, *fold.validation]].max() < times[fold.test].min()


def test_a_few_labels_hold_both_classes_in_proportion():
    rare = np.arange(ROWS) < 5
    for fold in folds_of(problem_of(rare)):
        assert rare[fold.with_labels(10).train].sum() == rare[fold.validation].sum() == 1
    assert LABELS[FOLD.with_labels(100).train].mean() == pytest.approx(LABELS.mean(), abs=0.02)


def test_a_large_task_takes_only_the_folds_that_it_needs():
    assert [len(fold.test) for fold in folds_of(problem_of(np.arange(100_000) % 7 == 0))] == [20_000, 20_000]


def test_the_margin_is_about_two_standard_deviations_of_the_auc():
    aucs = [roc_auc_score(LABELS, noisy(1.0, seed=seed)[:, 0]) for seed in range(1, 200)]
    assert margin(np.mean(aucs), LABELS) == pytest.approx(1.96 * np.std(aucs), rel=0.2)


def test_the_regression_never_sees_the_test_labels():
    dense, flipped = noisy(0.3, 20), LABELS.copy()
    flipped[FOLD.test] ^= True
    scores = fit_linear(LABELS, FOLD, dense).test_scores
    np.testing.assert_array_equal(fit_linear(flipped, FOLD, dense).test_scores, scores)
    assert auc(scores) > 0.7


def test_the_penalty_follows_the_validation_rows():
    dense, flipped = noisy(3.0), LABELS.copy()
    flipped[FOLD.validation] ^= True
    trusting, wary = (fit_linear(labels, FOLD, dense).test_scores.std() for labels in (LABELS, flipped))
    assert trusting > 20 * wary


def test_dense_and_sparse_columns_both_count():
    sparse, dense = csr_array((noisy(1.0, 2, seed=2) > 1).astype(np.float32)), noisy(1.0)
    alone = [auc(fit_linear(LABELS, FOLD, *inputs).test_scores) for inputs in ((dense, None), (None, sparse))]
    assert auc(fit_linear(LABELS, FOLD, dense, sparse).test_scores) > max(alone) > min(alone) > 0.6


def test_a_missing_vector_is_a_signal_and_columns_may_be_empty_constant_or_huge():
    vectors = np.where(LABELS[:, None], np.nan, noisy(0, 3))
    awkward = np.column_stack([np.full(ROWS, np.nan), np.ones(ROWS), 1e30 * noisy(0)])
    assert auc(fit_linear(LABELS, FOLD, standardised([vectors, awkward], FOLD)).test_scores) == 1


def test_inputs_that_say_nothing_score_one_half():
    nothing = standardised([np.full((ROWS, 4), np.nan)], FOLD)
    assert auc(fit_linear(LABELS, FOLD, nothing).test_scores) == 0.5
    assert auc(fit_linear(LABELS, FOLD, sparse=csr_array((ROWS, 9))).test_scores) == 0.5


def test_attrnn_learns_an_order_that_one_hot_activities_cannot_show():
    activity = np.random.default_rng(2).integers(3, 8, (ROWS, 6))
    activity[:, 1], activity[:, 3] = np.where(LABELS, 1, 2), np.where(LABELS, 2, 1)
    assert auc(fit_attrnn(trails_of(activity), LABELS, FOLD, None, seed=0)) > 0.95


def test_attrnn_uses_what_is_appended_and_is_repeatable():
    trails, extra = trails_of(np.ones((ROWS, 2), int)), standardised([noisy(1.0, 8)], FOLD)
    scores = fit_attrnn(trails, LABELS, FOLD, extra, seed=0)
    assert auc(scores) > 0.9
    np.testing.assert_array_equal(fit_attrnn(trails, LABELS, FOLD, extra, seed=0), scores)


def test_scarce_labels_go_as_far_as_the_data_and_the_size_is_chosen_on_validation_rows():
    """Size 2 is mildly useful everywhere. Size 4 is noise on the validation rows, and perfect on the test rows."""
    lure = noisy(0, 4, seed=3) / 10 + np.where(np.isin(np.arange(ROWS), FOLD.train), 0.1 * LABELS, 0)[:, None]
    lure[FOLD.test] = LABELS[FOLD.test, None]
    inputs = Inputs(csr_array((ROWS, 3)), trails_of(np.ones((ROWS, 1), int)), cbow_by_size={2: noisy(1.0, 2), 4: lure})
    few, every = score_scarce(PROBLEM, [FOLD], inputs, [100, 1_000, 10_000])
    assert [(row.labels, row.all_labels) for row in (few, every)] == [(100, False), (len(FOLD.train), True)]
    assert every.auc_by_size["DR"][4] == 1
    assert every.chosen_sizes == {"DR": [2], "SB+DR": [2]}
    assert 1 > every.auc["DR"] == every.auc_by_size["DR"][2] > every.auc["SB"] == 0.5
