"""`tasa-plus` as a whole: the model interface on ordinary and awkward logs."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load, save

from tasa.core.clock import DAY, SECOND
from tasa.core.options import DEFAULT_MODEL, Options, Sizes
from tasa.core.trails import Corpus, Trails, offsets_of
from tasa.models import model_class
from tasa.models.base import Earlier
from tasa.models.plus.model import TasaPlus
from tasa.training.loop import fit

SIZES = Sizes(activities=200, categories=11, category_columns=1, number_columns=1)


def shop(users=300, seed=0):
    """User `i` mostly buys in category `i % 10`, whose activities are those with the same last digit."""
    rng = np.random.default_rng(seed)
    offsets = offsets_of(rng.integers(5, 40, users))
    owner = np.repeat(np.arange(users), np.diff(offsets))
    digit = np.where(rng.random(len(owner)) < 0.7, owner % 10, rng.integers(10, size=len(owner)))
    time = rng.integers(20_000 * DAY, 20_100 * DAY, len(owner))
    return Trails.of(
        offsets,
        (rng.integers(1, 20, len(owner)) * 10 + digit).astype(np.int32),
        time[np.lexsort((time, owner))],
        category=(digit[:, None] + 1).astype(np.int32),
        value=rng.lognormal(size=(len(owner), 1)).astype(np.float32),
    )


def train(trails, sizes=SIZES, earlier=None, shards=None, **options):
    corpus = Corpus(shards or [trails], trails.take(np.arange(0)), int(trails.time.max()) + 1)
    return fit(TasaPlus, sizes, Options(**{**TasaPlus.defaults, "epochs": 2, **options}), corpus, earlier=earlier)[0]


def start(model, activity, category):
    return Earlier(model, activity, category, np.arange(model.sizes.words), np.arange(model.sizes.number_columns))


def whole(model, trails):
    return model.idle_curves().append_to(model.encode(trails), trails.time.max() + 1 - trails.last_time)


def nearest(vectors):
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return (unit @ unit.T - 2 * np.eye(len(unit))).argmax(axis=1)


@pytest.fixture(scope="module")
def trails():
    return shop()


@pytest.fixture(scope="module")
def model(trails):
    return train(trails)


def test_it_is_the_default():
    assert model_class(DEFAULT_MODEL) is TasaPlus


def test_lookalikes_share_a_taste(model):
    strangers = shop(seed=1)
    assert np.mean(nearest(model.encode(strangers)) % 10 == np.arange(len(strangers)) % 10) > 0.85


def test_activities_that_are_bought_together_lie_together():
    trails = shop(users=1000)
    table = train(trails, dimensions=20, epochs=1).activity_table()
    assert len(table.vectors) == len(table.theta) == len(table.mu) == SIZES.activities
    assert np.mean(nearest(table.vectors[10:]) % 10 == np.arange(190) % 10) > 0.9


def test_a_vector_does_not_depend_on_its_batch(model, trails):
    together = model.encode(trails)
    alone = np.vstack([model.encode(trails.take(np.array([row]))) for row in range(40)])
    np.testing.assert_allclose(alone, together[:40], atol=1e-5)
    many = np.random.default_rng(0).integers(len(trails), size=6000)  # more events than are encoded at once
    np.testing.assert_allclose(model.encode(trails.take(many)), together[many], atol=1e-5)


def test_only_the_idle_columns_know_the_date(model, trails):
    weeks_later = replace(trails, time=trails.time + 70 * DAY)
    np.testing.assert_allclose(model.encode(weeks_later), model.encode(trails), atol=1e-5)
    idle = model.idle_curves().append_to(np.zeros((4, 0), np.float32), np.array([0, 1, 30, 3000]) * DAY)
    assert idle.shape == (4, 3)
    assert (np.diff(idle, axis=0) > 0).all()


def test_the_oldest_events_of_a_long_trail_count(model):
    def trail(first):
        activity = np.array([first] * 50 + [15] * 500, np.int32)
        time = np.arange(550) * 600 * SECOND
        value = np.ones((550, 1), np.float32)
        return Trails.of(np.array([0, 550]), activity, time, category=activity[:, None] % 10 + 1, value=value)

    assert np.abs(model.encode(trail(11)) - model.encode(trail(12))).max() > 1


def test_only_an_empty_trail_has_no_vector(model, trails):
    vectors = model.encode(trails.where(trails.owner != 1))
    assert np.isnan(vectors[1]).all()
    np.testing.assert_allclose(np.delete(vectors, 1, 0), np.delete(model.encode(trails), 1, 0), atol=1e-5)
    assert np.isnan(model.encode(trails.where(trails.owner < 0))).all()
    assert model.encode(trails.take(np.arange(0))).shape == (0, 97)


def test_unknown_activities_leave_the_categories_and_the_rhythm(model, trails):
    unknown = replace(trails, activity=np.zeros_like(trails.activity))
    assert np.mean(nearest(model.encode(unknown)) % 10 == np.arange(len(trails)) % 10) > 0.85
    bare = model.encode(replace(unknown, category=np.zeros_like(trails.category)))
    assert np.corrcoef(bare[:, 0], trails.lengths)[0, 1] > 0.9


def test_a_bot_gets_a_vector_of_ordinary_size(model):
    events = 300_000
    activity = np.random.default_rng(0).integers(200, size=events, dtype=np.int32)
    time, value = np.arange(events) * SECOND, np.ones((events, 1), np.float32)
    bot = Trails.of(np.array([0, events]), activity, time, category=activity[:, None] % 11, value=value)
    assert np.abs(model.encode(bot)).max() < 10


def test_the_state_dict_is_the_whole_model(model, trails):
    copy = TasaPlus(SIZES, model.options)
    copy.load_state_dict(load(save(model.state_dict())))
    np.testing.assert_array_equal(whole(copy.eval(), trails), whole(model, trails))


def test_the_seed_decides_the_model(model, trails):
    np.testing.assert_array_equal(train(trails).encode(trails), model.encode(trails))
    assert not np.allclose(train(trails, seed=1).encode(trails), model.encode(trails), atol=1e-3)


@pytest.mark.parametrize("dimensions", [2, 3, 7, 16, 128, 400, 1024])
def test_there_are_as_many_columns_as_asked_for(dimensions):
    trails = shop(users=40)
    vectors = whole(train(trails, dimensions=dimensions), trails)
    assert vectors.shape == (40, dimensions)
    assert vectors.dtype == np.float32
    assert np.isfinite(vectors).all()
    assert vectors[:, 0].std() > 0.1


AWKWARD = {
    "one user": lambda t: t.take(np.arange(1)),
    "three users": lambda t: t.take(np.arange(3)),
    "identical users": lambda t: t.take(np.zeros(20, int)),
    "one event each": lambda t: t.last(1),
    "one instant": lambda t: replace(t, time=np.zeros_like(t.time)),
    "before 1970": lambda t: replace(t, time=t.time - 30_000 * DAY),
    "one activity": lambda t: replace(t, activity=np.ones_like(t.activity), category=t.category * 0),
    "nothing known": lambda t: replace(t, activity=t.activity * 0, category=t.category * 0),
    "no values": lambda t: replace(t, value=t.value * np.nan),
    "wild values": lambda t: replace(t, value=np.resize(np.float32([3e38, 3e38, -3e38, 0, np.nan]), t.value.shape)),
    "no numbers": lambda t: replace(t, value=t.value[:, :0]),
    "no categories": lambda t: replace(t, category=t.category[:, :0]),
    "two categories": lambda t: replace(t, category=np.hstack([t.category, t.category // 2])),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_logs_train_retrain_and_embed(name):
    trails = AWKWARD[name](shop(users=30))
    sizes = Sizes(
        int(trails.activity.max()) + 1,
        int(trails.category.max(initial=0)) + 1,
        trails.category.shape[1],
        trails.value.shape[1],
    )
    first = train(trails, sizes)
    second = train(trails, sizes, start(first, np.arange(sizes.activities), np.arange(sizes.categories)))
    for model in (first, second):
        vectors = whole(model, trails)
        assert vectors.shape == (len(trails), 100)
        assert np.isfinite(vectors).all()
        assert np.isfinite(model.activity_table().vectors).all()
        np.testing.assert_allclose(model.encode(trails.take(np.arange(1))), vectors[:1, :97], atol=1e-5)


def test_every_shard_is_learned_from_and_none_is_written_to(trails):
    shards = [trails.take(np.arange(start, len(trails), 10)) for start in range(10)]  # one taste to a shard
    for shard in shards:
        for column in shard.arrays().values():
            column.flags.writeable = False
    model = train(trails, shards=shards)
    vectors = np.vstack([model.encode(shard) for shard in shards])
    assert np.mean(nearest(vectors) // 30 == np.arange(len(trails)) // 30) > 0.85


def test_a_retrain_keeps_the_columns_though_ids_and_users_change(model, trails):
    rng = np.random.default_rng(0)
    activity, category = (np.append(0, 1 + rng.permutation(count - 1)).astype(np.int32) for count in (200, 11))

    def renumbered(trails):
        return replace(trails, activity=activity[trails.activity], category=category[trails.category])

    grown = renumbered(Trails.concatenate([trails, shop(users=30, seed=2)]))
    warm = train(grown, earlier=start(model, np.argsort(activity), np.argsort(category)), seed=1)

    def agreement(later):
        old, new = model.encode(trails), later.encode(renumbered(trails))
        return np.array([np.corrcoef(a, b)[0, 1] for a, b in zip(old.T, new.T, strict=True)])

    assert agreement(warm).min() > 0.9
    assert agreement(warm).mean() > 0.98 > 0.8 > agreement(train(grown, seed=1)).mean()
    assert warm.idle_curves() == model.idle_curves()


def test_a_bot_among_the_training_users_does_not_steer_the_model(model, trails):
    events = 2_000_000
    activity = np.full(events, 11, np.int32)
    time, value = trails.time.min() + np.arange(events) * SECOND, np.full((events, 1), 1e6, np.float32)
    bot = Trails.of(np.array([0, events]), activity, time, category=activity[:, None] % 10 + 1, value=value)
    vectors = train(Trails.concatenate([bot, trails])).encode(shop(seed=1))
    assert np.mean(nearest(vectors) % 10 == np.arange(len(vectors)) % 10) > 0.85


def test_a_retrain_survives_a_vocabulary_that_shares_nothing(model):
    trails = shop(users=40)
    trails = replace(trails, activity=trails.activity % 7, category=trails.category[:, :0])
    small = train(trails, Sizes(7, number_columns=1), start(model, np.zeros(7, int), np.zeros(1, int)))
    assert np.isfinite(small.encode(trails)).all()
    large = train(shop(), earlier=start(small, np.zeros(200, int), np.zeros(11, int)))
    assert np.mean(nearest(large.encode(shop())) % 10 == np.arange(300) % 10) > 0.85


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_gpu_and_the_cpu_agree(trails):
    model = train(trails)
    assert model.device.type == "cuda"
    np.testing.assert_allclose(model.encode(trails), model.cpu().encode(trails), atol=1e-2)
