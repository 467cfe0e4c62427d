"""The parts of `tasa-plus`, each on data with a known answer."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from tasa.core.clock import DAY, SECOND
from tasa.core.options import Sizes
from tasa.core.trails import Corpus, Trails, Words
from tasa.models.plus import sampling
from tasa.models.plus.axes import principal_axes, rotated
from tasa.models.plus.blocks import fit_projections
from tasa.models.plus.levels import Levels
from tasa.models.plus.rhythm import Rhythm, statistics, statistics_table
from tasa.models.plus.taste import Taste
from tasa.models.plus.temporal import TemporalScore
from tasa.models.plus.tokens import Events, Tokens

MONDAY = 4 * DAY


def daily(activity):
    """A trail for each row, with one event a day."""
    users, events = activity.shape
    return Trails.of(
        np.arange(users + 1) * events,
        activity.ravel().astype(np.int32),
        np.tile(np.arange(events) * DAY, users),
    )


def tokens_of(trails):
    tokens = Tokens(Sizes(int(trails.activity.max()) + 1))
    tokens.fit(trails)
    return tokens


def read(trails, time_scale=DAY):
    return Events(trails, tokens_of(trails), time_scale)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_statistics_of_a_trail_worked_by_hand():
    """Three events on Monday at six, two of them at once, and one on Saturday at six."""
    seconds = np.array([0, 0, 60, 5 * 86_400])
    trails = Trails.of(
        np.array([0, 4]),
        np.int32([1, 1, 2, 0]),
        MONDAY + DAY // 4 + seconds * SECOND,
        value=np.float32([[10], [-2], [np.nan], [1]]),
    )
    expected = {
        "events": np.log(4),
        "distinct times": np.log(3),
        "visits": np.log(2),
        "days active": np.log(2),
        "duration": np.log1p(5 * 86_400),
        "last gap": np.log1p(5 * 86_400 - 60),
        "time within visits": np.log1p(60),
        "visits, {recent}": np.log1p(1 + np.exp(-1)),
        "change from gap to gap": np.log1p(5 * 86_400 - 60) - np.log1p(60),
        "distinct activities": np.log1p(2),
        "repeat share": 1 / 4,
        "weekend share": 1 / 2,
        "morning rather than evening": 1,
        "total {value}": np.log1p(9),
        "share with {value} up to zero": 1 / 3,
    }
    found = statistics(read(trails, time_scale=5 * DAY))
    assert {name: found[name][0] for name in expected} == pytest.approx(expected, abs=1e-5)


def test_days_hours_and_weekends_are_local():
    """Friday at 22:00 and 23:00 in UTC are Friday at 23:00 and Saturday at midnight, one hour to the east."""
    trails = Trails.of(np.array([0, 2]), np.int32([1, 1]), MONDAY + 4 * DAY + np.array([22, 23]) * 3600 * SECOND)
    utc, east = (statistics(read(replace(trails, utc_offset=np.int32([hours * 3600] * 2)))) for hours in (0, 1))
    assert (utc["weekend share"], utc["days active"]) == (0, 0)
    assert (east["weekend share"], east["days active"]) == (1 / 2, np.log(2))
    assert east["last seen night rather than day"] == pytest.approx(1)
    assert east["duration"] == utc["duration"]


def test_rhythm_skips_what_is_constant_or_repeated(rng):
    trails = daily(rng.integers(1, 9, (200, 30)))
    trails = trails.spans(trails.offsets[:-1], trails.offsets[:-1] + rng.integers(2, 30, 200))
    events, rhythm = read(trails), Rhythm()
    rhythm.choose(statistics_table(events), 40)
    names = list(statistics(events))
    chosen = {names[index] for index in rhythm.chosen}
    assert {"events", "distinct activities"} <= chosen
    assert not chosen & {"total {value}", "morning rather than evening", "visits", "days active"}


def test_the_temporal_score_favours_new_events_more_where_taste_drifts(rng):
    def newest_against_oldest(start):
        trails = daily(1 + (start + rng.integers(5, size=(400, 40))) % 60)
        events, score = read(trails, 13 * DAY), TemporalScore(61)
        score.fit(events, rng)
        weights = score.weights(events).reshape(400, 40)
        np.testing.assert_allclose(weights.mean(axis=1), 1, atol=1e-5)
        return weights[:, -1].mean() / weights[:, 0].mean()

    start = rng.integers(60, size=(400, 1))
    assert newest_against_oldest(start + np.arange(40) // 4) > 2 * newest_against_oldest(start)


def test_the_temporal_score_favours_habits_over_one_offs(rng):
    """Activities 1 to 10 are each some users' habit. Activities 11 to 20 are as widespread, but never come back."""
    activity = np.zeros((600, 12), int)
    for row in activity:
        row[:] = rng.permutation([*[1 + rng.integers(10)] * 3, 11 + rng.integers(10), *[0] * 8])
    trails, score = daily(activity), TemporalScore(21)
    score.fit(read(trails, 4 * DAY), rng)
    assert score.influence[1:11, 0].min() > score.influence[11:, 0].max()


def test_rare_activities_carry_little_of_what_their_users_did_later(rng):
    """Each user's past is rare activities, and their future one of two others at random: the past tells nothing."""
    future = rng.integers(2, size=600)
    trails = daily(np.hstack([rng.integers(3, 4000, (600, 20)), np.repeat(1 + future[:, None], 3, axis=1)]))
    events = read(trails)

    def share_of_the_future_in_the_past(kind):
        taste = kind(Sizes(events.tokens.count), events.tokens)
        taste.fit(events, rng)
        taste.vectors = principal_axes(taste.features(events), 1, rng)[0]
        whole, past = (taste.columns(events.of(part)) for part in (trails, trails.where(trails.activity > 2)))
        return np.cov(past[:, 0], future)[0, 1] / np.cov(whole[:, 0], future)[0, 1]

    class Trusting(Taste):
        def trust(self, users):
            return np.ones(len(users), np.float32)

    assert share_of_the_future_in_the_past(Taste) < share_of_the_future_in_the_past(Trusting) / 10


@pytest.mark.parametrize("matrix", [np.asarray, sparse.csr_array])
def test_each_axis_stands_for_one_group_of_features(matrix, rng):
    data = np.repeat(rng.normal(size=(500, 4)), 3, axis=1) + 7
    axes = rotated(*principal_axes(matrix(data.astype(np.float32)), 10, rng))
    assert axes.shape == (12, 4)  # the data has no more
    np.testing.assert_allclose(axes[:, axes[::3].argmax(axis=1)], np.repeat(np.eye(4), 3, axis=0) / 3**0.5, atol=0.01)


@pytest.mark.parametrize(("newcomer", "kept"), [(1.2, 1), (2.0, 2)])
def test_an_earlier_axis_yields_only_to_a_much_stronger_one(newcomer, kept, rng):
    data = (rng.normal(size=(5000, 3)) * [3, 1, newcomer]).astype(np.float32)
    earlier = -np.eye(3, 2, dtype=np.float32)
    axes = rotated(*principal_axes(data, 2, rng, earlier=earlier), earlier)
    assert axes[0, 0] < -0.99
    assert abs(axes[kept, 1]) > 0.99


def test_a_token_keeps_its_symbol_until_it_falls_far_behind():
    users = np.append(np.full(125, 10), [6, 4, 9, 9])  # of tokens 1 to 129, for 127 symbols
    tokens = tokens_of(daily(np.repeat(np.arange(1, 130), users)[:, None]))
    assert (tokens.symbol[126:] > 0).tolist() == [False, False, True, True]
    earlier = np.concatenate([[0], np.arange(127, 0, -1), [0, 0]])
    tokens.keep_symbols(earlier)
    assert tokens.symbol.tolist() == [*earlier[:127], 0, 1, 0]


def test_the_sample_is_bounded_and_drawn_from_every_shard(monkeypatch, rng):
    monkeypatch.setattr(sampling, "_EVENTS", (3000, 3000))
    monkeypatch.setattr(sampling, "MAX_SAMPLED_EVENTS", 50)
    shards = [daily(np.full((200, 10 * activity), activity)) for activity in (1, 2, 10)]
    drawn = sampling.sample_users(Corpus(shards, shards[0], DAY), 11, rng)
    assert np.bincount(drawn.activity)[[1, 2, 10]] == pytest.approx(1000, abs=50)
    assert drawn.lengths.max() == 50
    assert drawn.time.max() == 99 * DAY  # a long trail keeps its newest events


def test_the_sample_holds_the_words_of_its_own_texts_alone(rng):
    words = Words(np.array([0, 0, 2, 3, 6]), np.int32([1, 2, 3, 4, 5, 6]))
    shards = [replace(daily(np.ones((1, 2))), text=np.int32([[text], [0]]), words=words) for text in (3, 1)]
    drawn = sampling.sample_users(Corpus(shards, shards[0], DAY), 7, rng)
    texts = np.split(drawn.words.ids, drawn.words.offsets[1:-1])
    assert [texts[row].tolist() for row in drawn.text[:, 0]] == [[4, 5, 6], [], [1, 2], []]
    assert len(drawn.words.ids) == 5


def test_a_cut_follows_a_visit_and_sees_a_whole_horizon(rng):
    trails = daily(np.ones((50, 10)))
    trails.time[1::2] -= DAY - SECOND  # five visits of two events, two days apart
    _, past, future = sampling.cut_after_visits(read(trails), 3 * DAY, 8 * DAY, 1000, 10_000, rng)
    assert sorted(set(past.trails.lengths)) == [2, 4, 6]
    assert (future.lengths == 2).all()


def test_columns_go_to_what_is_reliable_and_new(rng):
    """Of three category columns, one is noise, one is the activity again, and one is a trait of the user's own."""
    activity = 1 + (rng.integers(6, size=(1000, 1)) + rng.integers(2, size=(1000, 20))) % 6
    trait = np.repeat(rng.integers(6, size=1000), 20)
    category = np.column_stack([1 + rng.integers(6, size=20_000), 6 + activity.ravel(), 13 + trait]).astype(np.int32)
    trails, sizes = replace(daily(activity), category=category), Sizes(7, 19, 3)
    tokens = Tokens(sizes)
    tokens.fit(trails)
    events, taste = Events(trails, tokens, 7 * DAY), Taste(sizes, tokens)
    taste.fit(events, rng)
    fit_projections([taste], events, 9, np.zeros((1000, 0)), [None], rng)
    widths = np.bincount(tokens.column[np.abs(taste.vectors[: tokens.count]).argmax(axis=0)], minlength=4)
    assert widths.tolist() == [4, 0, 0, 5]


def test_no_knot_is_a_number_that_few_users_have(rng):
    trails = daily(rng.integers(1, 4, (200, 10)))
    value = rng.lognormal(size=(2000, 1)).astype(np.float32)
    value[:10] = 123_456_789
    levels = Levels()
    levels.fit(read(replace(trails, value=value)), rng)
    assert len(levels.knots) == 4  # the column, and each activity
    assert not np.isin(levels.knots, value).any()
    assert levels.knots.max() < 100
