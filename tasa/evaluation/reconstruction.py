"""How well an autoencoder rebuilds held-out trails: accuracy, BLEU and ROUGE, by their standard definitions."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from tasa.core.trails import Array, Trails
from tasa.models.autoencoder import MIN_TRAINING_EVENTS, Autoencoder
from tasa.models.base import Model

MODES = {"teacher_forced": True, "free_running": False}
Scores = dict[str, float]


def reconstructs(kind: type[Model]) -> bool:
    return issubclass(kind, Autoencoder)


def reconstruction_accuracy(model: Model, held_out: Trails, max_events: int = 10_000) -> dict[str, float]:
    """The accuracy in each mode, as metrics of a training run."""
    scores = reconstruction_scores(model, held_out, max_events)
    return {f"reconstruction_accuracy_{mode}": scores[mode]["accuracy"] for mode in scores}


def reconstruction_scores(model: Model, held_out: Trails, max_events: int) -> dict[str, Scores]:
    """Each mode's scores on the first trails that are long enough to train on, up to about `max_events` events.

    Empty if there are none, or if the model does not reconstruct.
    """
    if not isinstance(model, Autoencoder):
        return {}
    trails = model.kept(held_out)
    sample = next(trails.take(np.flatnonzero(trails.lengths >= MIN_TRAINING_EVENTS)).chunks(max_events), None)
    if sample is None:
        return {}
    return {mode: score(sample, model.reconstruct(sample, teacher_forcing=forced)) for mode, forced in MODES.items()}


def score(trails: Trails, decoded: Array) -> Scores:
    """`decoded` holds one activity for each event, and every trail has at least two.

    BLEU pools its counts over the trails; its brevity penalty is 1, since the lengths are equal.
    Accuracy and ROUGE, which is recall, are means over the trails.
    """
    lengths = trails.lengths
    unigrams, bigrams = (_shared_ngrams(trails, decoded, n) for n in (1, 2))
    precision_1, precision_2 = unigrams.sum() / lengths.sum(), bigrams.sum() / (lengths - 1).sum()
    subsequences = [
        _longest_common_subsequence(trails.activity[start:stop].tolist(), decoded[start:stop].tolist())
        for start, stop in pairwise(trails.offsets)
    ]
    return {
        "accuracy": float(np.mean(np.bincount(trails.owner, decoded == trails.activity) / lengths)),
        "bleu_1": float(precision_1),
        "bleu_2": float(np.sqrt(precision_1 * precision_2)),
        "rouge_1": float(np.mean(unigrams / lengths)),
        "rouge_2": float(np.mean(bigrams / (lengths - 1))),
        "rouge_w": float(np.mean(subsequences / lengths)),
        "trails": len(trails),
    }


def _shared_ngrams(trails: Trails, decoded: Array, n: int) -> Array:
    """For each trail, the n-grams that both sides have, each counted as often as the side with fewer has it."""
    owner = trails.owner
    starts = np.flatnonzero(np.arange(len(owner)) + n <= trails.offsets[owner + 1])
    sides = [
        np.column_stack([owner[starts], side[starts[:, None] + np.arange(n)]]) for side in (trails.activity, decoded)
    ]
    distinct, which = np.unique(np.concatenate(sides), axis=0, return_inverse=True)
    true, rebuilt = (np.bincount(side, minlength=len(distinct)) for side in np.split(which, 2))
    return np.bincount(distinct[:, 0], np.minimum(true, rebuilt), len(trails))


def _longest_common_subsequence(first: list[int], second: list[int]) -> int:
    """The usual table, one row at a time: bit i of `flat` is set where the row does not grow at column i."""
    places: dict[int, int] = {}
    for place, item in enumerate(first):
        places[item] = places.get(item, 0) | 1 << place
    flat = columns = (1 << len(first)) - 1
    for item in second:
        matched = flat & places.get(item, 0)
        flat = ((flat + matched) | (flat - matched)) & columns
    return len(first) - flat.bit_count()
