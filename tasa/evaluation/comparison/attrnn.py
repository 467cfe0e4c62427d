"""attRNN: the supervised rival of the embeddings, an RNN with attention that is trained on one task's labels."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tasa.core.options import Options, Sizes
from tasa.core.trails import Array, Corpus, Trails
from tasa.evaluation.comparison.folds import Fold
from tasa.evaluation.comparison.linear import fit_linear
from tasa.models.base import ActivityTable, Model, small_random_table
from tasa.models.batches import length_buckets, padded_index
from tasa.training.loop import fit

OPTIONS = Options(dimensions=32, epochs=20, learning_rate=0.005, patience=2)
_SCORING_BATCH = 256


@dataclass(frozen=True)
class Examples(Trails):
    """Trails, none of them empty, each with a label and with the log odds that the RNN adds its own to."""

    label: Array
    prior: Array


class AttRnn(Model):
    """An LSTM reads the activities, additive attention pools its states, and one linear layer gives the log odds."""

    def __init__(self, sizes: Sizes, options: Options) -> None:
        super().__init__(sizes, options)
        width = options.dimensions
        self.activities = small_random_table(sizes.activities, width)
        self.lstm = nn.LSTM(width, width, batch_first=True)
        self.attention = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1, bias=False))
        self.output = nn.Linear(width, 1)
        nn.init.zeros_(self.output.bias)

    def batches(self, trails: Trails, end: int, rng: np.random.Generator) -> Iterator[tuple[Examples, Array]]:
        for rows in length_buckets(trails.lengths, self.options.batch_size, rng):
            yield _examples(trails), rows

    def loss(self, batch: tuple[Examples, Array]) -> Tensor:
        examples, rows = batch
        log_odds = self.log_odds(examples, rows)
        return functional.binary_cross_entropy_with_logits(
            log_odds, torch.from_numpy(examples.label[rows]).to(log_odds)
        )

    def log_odds(self, examples: Examples, rows: Array) -> Tensor:
        index, filled = padded_index(examples, rows, left=False)
        activity, real, prior = (
            torch.from_numpy(part).to(self.output.weight.device)
            for part in (examples.activity[index].astype(np.int64), filled, examples.prior[rows])
        )
        states, _ = self.lstm(self.activities(activity))
        weights = self.attention(states).masked_fill(~real[..., None], -math.inf).softmax(dim=1)
        return self.output((weights * states).sum(dim=1))[:, 0] + prior

    @torch.inference_mode()
    def encode(self, trails: Trails) -> Array:
        """One column: the log odds."""
        scores = np.empty((len(trails), 1), np.float32)
        for rows in length_buckets(trails.lengths, _SCORING_BATCH):
            scores[rows, 0] = self.log_odds(_examples(trails), rows).cpu().numpy()
        return scores

    def activity_table(self) -> ActivityTable:
        return ActivityTable(self.activities.weight.detach().cpu().numpy())


def fit_attrnn(trails: Trails, labels: Array, fold: Fold, extra: Array | None, seed: int) -> Array:
    """The scores of the fold's test rows, from the epoch that did best on its validation rows.

    The `extra` columns join the pooled state in the last layer. Their weights are fitted first, by logistic regression,
    and then held: trained together, the RNN memorises the labels before those weights have moved.
    """
    # Activities that no training row has would be read through their random starting vectors: they share id 0.
    seen = np.bincount(trails.take(fold.train).activity, minlength=trails.activity.max() + 1) > 0
    trails = replace(trails, activity=(np.cumsum(seen) * seen)[trails.activity])
    priors = fit_linear(labels, fold, np.zeros((len(labels), 1)) if extra is None else extra).log_odds
    train, validation, test = (
        Examples(**vars(trails.take(rows)), label=labels[rows], prior=prior.astype(np.float32))
        for rows, prior in zip(fold.parts, priors, strict=True)
    )
    model, _ = fit(AttRnn, Sizes(int(seen.sum()) + 1), replace(OPTIONS, seed=seed), Corpus([train], validation, 0))
    return model.encode(test)[:, 0]


def _examples(trails: Trails) -> Examples:
    assert isinstance(trails, Examples)
    return trails
