import numpy as np
import pytest
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu.metrics import BLEU

from tasa.core.options import Options, Sizes
from tasa.core.trails import Corpus, Trails, offsets_of
from tasa.evaluation.reconstruction import reconstruction_accuracy, reconstruction_scores, score
from tasa.models import model_class
from tasa.training.loop import fit

AUTOENCODERS = ["ae", "seq2seq", "ta-seq2seq", "isa", "tasa"]


def as_trails(lists):
    activity = np.concatenate(lists).astype(np.int32)
    count = len(activity)
    offsets = offsets_of(np.array([len(trail) for trail in lists]))
    return Trails.of(offsets, activity, np.arange(count))


def as_text(lists):
    return [" ".join(map(str, trail)) for trail in lists]


@pytest.mark.parametrize(("activities", "longest"), [(2, 6), (5, 30), (40, 100)])
def test_bleu_and_rouge_are_those_of_sacrebleu_and_rouge_score(activities, longest):
    rng = np.random.default_rng(activities)
    true = [rng.integers(1, activities + 1, rng.integers(3, longest + 1)) for _ in range(40)]
    rebuilt = [
        np.where(rng.random(len(trail)) < 0.4, rng.permutation(trail) + 1, np.roll(trail, rng.integers(2)))
        for trail in true
    ]
    scores = score(as_trails(true), np.concatenate(rebuilt))

    for n in (1, 2):
        bleu = BLEU(max_ngram_order=n, tokenize="none", smooth_method="none")
        assert scores[f"bleu_{n}"] == pytest.approx(bleu.corpus_score(as_text(rebuilt), [as_text(true)]).score / 100)
    for ours, theirs in (("rouge_1", "rouge1"), ("rouge_2", "rouge2"), ("rouge_w", "rougeL")):
        pairs = zip(as_text(true), as_text(rebuilt), strict=True)
        recalls = [RougeScorer([theirs]).score(*pair)[theirs].recall for pair in pairs]
        assert scores[ours] == pytest.approx(np.mean(recalls))


def test_accuracy_is_a_mean_over_trails_and_no_ngram_spans_two_trails():
    scores = score(as_trails([[1, 2, 3], [4, 5, 6, 7, 8, 9]]), np.array([9, 9, 3, 4, 1, 1, 1, 1, 1]))
    assert scores["accuracy"] == pytest.approx((1 / 3 + 1 / 6) / 2)
    assert scores["bleu_1"] == pytest.approx(2 / 9)
    assert scores["bleu_2"] == scores["rouge_2"] == 0


@pytest.mark.parametrize("name", AUTOENCODERS)
def test_an_autoencoder_learns_to_rebuild_trails_from_the_embedding_alone(name):
    """Each trail counts up from its first activity, which only the embedding can tell the decoder."""
    trails = as_trails([np.arange(first, first + length) for first in range(1, 7) for length in (3, 4, 5)] * 4)
    options = Options(dimensions=24, max_events=5, epochs=30, batch_size=18, learning_rate=0.02)
    model, _ = fit(model_class(name), Sizes(11), options, Corpus([trails], trails.take(np.arange(0)), 10**6))
    accuracy = reconstruction_accuracy(model, trails)
    assert set(accuracy) == {"reconstruction_accuracy_teacher_forced", "reconstruction_accuracy_free_running"}
    assert min(accuracy.values()) > 0.9


def test_only_trails_of_three_known_activities_are_scored():
    model = model_class("seq2seq")(Sizes(9), Options(dimensions=4))
    assert reconstruction_scores(model, as_trails([[1, 2], [1, 0, 2]]), 100) == {}
    scores = reconstruction_scores(model, as_trails([[1, 2], [1, 0, 2, 3], [4, 5, 6]]), 100)
    assert scores["free_running"]["trails"] == 2


def test_a_model_without_a_decoder_has_no_scores():
    assert reconstruction_accuracy(model_class("cbow")(Sizes(9), Options()), as_trails([[1, 2, 3]])) == {}
