import numpy as np
import pytest
import torch

from tasa.core.options import Options, Sizes
from tasa.core.resources import prepared_ahead
from tasa.core.trails import Corpus
from tasa.models.tasa import Tasa
from tasa.training.loop import Job
from tasa.training.resume import CheckpointFile
from tests.models.test_tasa import EPOCH, trails_of


def corpus(held_out_from=1):
    rng = np.random.default_rng(0)

    def trails(count, lowest):
        return trails_of(*([(a, t) for t in range(4)] for a in rng.integers(lowest, lowest + 5, count)))

    return Corpus([trails(64, 1), trails(64, 1)], trails(16, held_out_from), EPOCH * 2)


def train(data=None, checkpoints=None, on_step=lambda history: None, **options):
    chosen = Options(
        **{"dimensions": 12, "batch_size": 16, "epochs": 4, "negatives": 8, "learning_rate": 0.03, **options}
    )
    return Job(Tasa, Sizes(12), chosen, data or corpus(), checkpoints=checkpoints).run(on_step)


def same_weights(left, right):
    return all(torch.equal(a, b) for a, b in zip(left.state_dict().values(), right.state_dict().values(), strict=True))


def test_it_learns_to_reconstruct():
    model, history = train(epochs=15)
    held_out = corpus().held_out
    assert history.held_out_loss[-1] < history.held_out_loss[0] / 2
    assert (model.reconstruct(held_out, teacher_forcing=False) == held_out.activity).mean() > 0.9


def test_the_seed_decides_the_weights():
    assert same_weights(train()[0], train()[0])
    assert not same_weights(train()[0], train(seed=1)[0])


def test_it_stops_early_and_keeps_the_best_epoch():
    data = corpus(held_out_from=6)  # nothing that it learns helps with these
    model, history = train(data, epochs=30, patience=2)
    best = int(np.argmin(history.held_out_loss)) + 1
    assert len(history.held_out_loss) == best + 2 < 30
    assert same_weights(model, train(data, epochs=best)[0])


def test_it_keeps_to_its_budget():
    assert train(max_steps=11)[1].steps == 11
    assert train(max_minutes=1e-9)[1].steps == 1


def test_a_resumed_run_ends_as_an_undisturbed_one(tmp_path):
    def interrupt(history):
        if history.steps == 20:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(checkpoints=CheckpointFile(tmp_path / "checkpoint"), on_step=interrupt)
    steps = []
    resumed, _ = train(
        checkpoints=CheckpointFile(tmp_path / "checkpoint"), on_step=lambda history: steps.append(history.steps)
    )
    assert steps[0] == 17
    assert same_weights(resumed, train()[0])


def test_batches_that_are_prepared_ahead_keep_their_order_and_their_errors():
    def batches():
        yield from range(3)
        raise ValueError("no more")

    ahead = prepared_ahead(batches())
    assert [next(ahead) for _ in range(3)] == [0, 1, 2]
    with pytest.raises(ValueError, match="no more"):
        next(ahead)
