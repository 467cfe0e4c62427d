"""TASA against the paper's equations, worked in plain NumPy."""

import numpy as np
import pytest
import torch

from tasa.core.clock import SECOND
from tasa.core.options import Options, Sizes
from tasa.core.trails import Trails, offsets_of
from tasa.models.softmax import Softmax
from tasa.models.tasa import Tasa

EPOCH = 1_700_000_000 * SECOND


def trails_of(*trails):
    """Each trail is a list of (activity, second)."""
    events = np.array([event for trail in trails for event in trail], np.int64).reshape(-1, 2)
    return Trails.of(
        offsets_of([len(trail) for trail in trails]),
        events[:, 0].astype(np.int32),
        EPOCH + events[:, 1] * SECOND,
    )


def random_model(**options):
    torch.manual_seed(0)
    model = Tasa(Sizes(9), Options(dimensions=6, **options))
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.6)
    return model


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def run_lstm(model, lstm, activities, stops, h, c):
    table, (theta, mu) = model.activities.weight.detach().numpy(), model.influence.weight.detach().numpy().T
    w, u, b = (np.split(x.detach().numpy(), 4) for x in (lstm.input_weights, lstm.state_weights, lstm.biases))
    states = []
    for a, tau in zip(activities, stops, strict=True):
        v = sigmoid(theta[a] + mu[a] * tau) * table[a]  # 1, 2
        i, f, candidate, o = (w[g] @ v + u[g] @ h + b[g] for g in range(4))  # 3, 4, 5, 7
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(candidate)  # 6
        h = sigmoid(o) * np.tanh(c)  # 8
        states.append(h)
    return np.array(states), c


def by_the_paper(model, trail):
    """The user's embedding, and the probabilities of each decoded step."""
    activities, times = (list(column) for column in zip(*trail, strict=True))
    span = times[-1] - times[0]
    stops = [(t - times[0]) / span if span else 1.0 for t in times]
    zero = np.zeros(6)
    encoded, cell = run_lstm(model, model.encoder, [*activities, model.end], [*stops, 1.0], zero, zero)
    decoded, _ = run_lstm(model, model.decoder, [model.start, *activities], [0.0, *stops], encoded[-1], cell)  # 10
    logits = (
        decoded @ model.softmax.weight.weight.detach().numpy().T + model.softmax.bias.weight.detach().numpy().T
    )  # 11
    return encoded[-1], np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)  # 12


TRAILS = [[(3, 0), (1, 10), (3, 400), (8, 1000)], [(2, 5), (2, 5), (7, 5)], [(4, 7)], [(1, t * t) for t in range(9)]]


def test_embeddings_follow_equations_1_to_9():
    model = random_model()
    expected = [by_the_paper(model, trail)[0] for trail in TRAILS]
    np.testing.assert_allclose(model.encode(trails_of(*TRAILS)), expected, atol=1e-5)


@pytest.mark.parametrize("loss", ["exact", "equation-13"])
def test_loss_follows_equations_10_to_13(loss):
    model = random_model(loss=loss)
    terms = []
    for trail in TRAILS:
        for p, target in zip(by_the_paper(model, trail)[1], [*(a for a, _ in trail), model.end], strict=True):
            others = np.log(1 - np.delete(p, target)).sum() if loss == "equation-13" else 0
            terms.append(-np.log(p[target]) - others)
    batch = model.batch(trails_of(*TRAILS), np.arange(len(TRAILS)))
    assert model.loss(batch).item() == pytest.approx(np.mean(terms), rel=1e-4)


def test_teacher_forced_reconstruction_takes_the_likeliest_activity():
    model = random_model()
    expected = np.concatenate([by_the_paper(model, trail)[1][:-1].argmax(axis=1) for trail in TRAILS])
    np.testing.assert_array_equal(model.reconstruct(trails_of(*TRAILS), teacher_forcing=True), expected)


def test_unknown_activities_are_dropped_before_the_last_events_are_kept():
    model = random_model(max_events=3)
    vectors = model.encode(trails_of([(5, 0), (1, 10), (0, 15), (2, 20), (3, 50), (0, 90)], [(0, 1)], []))
    np.testing.assert_allclose(vectors[0], by_the_paper(model, [(1, 10), (2, 20), (3, 50)])[0], atol=1e-5)
    assert np.isnan(vectors[1:]).all()


def test_sizes_and_initialisation_are_the_papers():
    model = Tasa(Sizes(500), Options())
    assert model.activities.weight.shape == (502, 100)
    assert 0.049 < model.activities.weight.abs().max() <= 0.05
    for gate in (*model.encoder.state_weights.chunk(4), *model.decoder.input_weights.chunk(4)):
        torch.testing.assert_close(gate @ gate.T, torch.eye(100), atol=1e-4, rtol=0)


def test_trails_shorter_than_three_are_not_trained_on():
    batches = random_model().batches(trails_of(*TRAILS), EPOCH, np.random.default_rng(0))
    assert sorted(n for batch in batches for n in batch.decoder.real.sum(1).tolist()) == [4, 5, 10]


def test_sampled_softmax_estimates_the_exact_loss_with_sparse_gradients():
    torch.manual_seed(0)
    softmax = Softmax(8, 3000, Options(negatives=1024))
    softmax.set_frequencies(3000 / np.arange(1, 3001))
    states, targets = 5 * torch.randn(64, 8), torch.randint(3000, (64,))
    exact = torch.nn.functional.cross_entropy(softmax.logits(states), targets).item()
    sampled = torch.stack([softmax.loss(states, targets) for _ in range(30)]).mean()
    assert sampled.item() == pytest.approx(exact, abs=0.03)
    sampled.backward()
    assert softmax.weight.weight.grad.is_sparse
