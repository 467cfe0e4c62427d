"""TASA's temporal score, as the weight of each event in a user's taste."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tasa.core.trails import UNKNOWN, Array
from tasa.models.adam import Adam
from tasa.models.plus.fitted import Fitted
from tasa.models.plus.sampling import cut_in_later_half
from tasa.models.plus.tokens import Events

_PRIOR = (-1.0, 2.0)  # θ and μ where the log says nothing: the newest event weighs nearly three times the oldest
_SPREAD = 0.3  # how far a token's θ and μ are expected to lie from those that all tokens share
_CUT_OFFS = 2
_MAX_TOKENS = 300_000
_STEPS = 20
_RATE = 0.2


class TemporalScore(Fitted):
    """Equation 1, δ = σ(θ + μτ), for each token. The stop feature τ is `Events.recency`."""

    def __init__(self, tokens: int) -> None:
        super().__init__()
        self.influence: Array = np.tile(np.array(_PRIOR, np.float32), (tokens, 1))  # θ and μ of each token

    def weights(self, events: Events) -> Array:
        """The score of each of the events' tokens, relative to the mean score in its trail."""
        trails, slots = events.trails, events.ids.shape[1]
        influence = self.influence.take(events.ids, axis=0)
        score = 1 / (1 + np.exp(-influence[..., 0] - influence[..., 1] * events.recency[:, None]))
        totals = np.add.reduceat(score.ravel(), trails.offsets[:-1] * slots, dtype=np.float64)
        mean = (totals / (trails.lengths * slots)).astype(np.float32)
        return score / np.repeat(mean, trails.lengths)[:, None]

    def average_with(self, earlier: TemporalScore, earlier_ids: Array) -> None:
        """The cuts are random, so two fits differ even on one log. Their mean moves less from week to week."""
        mean = (self.influence + earlier.influence[earlier_ids]) / 2
        self.influence = np.where(earlier_ids[:, None] == UNKNOWN, self.influence, mean)

    def fit(self, events: Events, rng: np.random.Generator) -> None:
        """Cut trails in two, and learn the scores whose sums best tell which tokens occur again after the cut.

        Gaussian priors hold a rare token to the θ and μ that all tokens share, and those to `_PRIOR`.
        """
        tokens, slots = events.tokens, events.ids.shape[1]
        past, future = cut_in_later_half(events, _CUT_OFFS, _MAX_TOKENS // slots, rng)
        if not past.ids.any():
            return
        pairs, pair = np.unique(past.owner[:, None] * tokens.count + past.ids, return_inverse=True)
        trail, token = np.divmod(pairs, tokens.count)
        recurs = _tensor(np.isin(pairs, future.owner[:, None] * tokens.count + future.ids))
        known = _tensor(token != UNKNOWN)
        # What else makes a token recur, so that the scores need not stand in for it.
        lengths = past.trails.lengths
        context = np.log(np.column_stack([lengths[trail], future.trails.lengths[trail], tokens.reach[token]]))
        controls = _tensor(context - context.mean(axis=0))
        stop, filled = _tensor(np.repeat(past.recency, slots)), _tensor(lengths * slots)
        event_token, event_pair, pair_trail = (torch.from_numpy(x.ravel()).long() for x in (past.ids, pair, trail))

        shared, own = torch.zeros(2, 1, requires_grad=True), torch.zeros(2, tokens.count, requires_grad=True)
        head = torch.tensor([1.0, -0.5, 0.7, 0.3], requires_grad=True)
        bias = torch.logit(recurs.mean(), eps=1e-4).requires_grad_()
        prior = torch.tensor(_PRIOR)[:, None]
        optimiser = Adam([shared, own, head, bias], _RATE, betas=(0.7, 0.99))
        for step in range(_STEPS):
            theta, mu = prior + shared + _SPREAD * own
            score = torch.sigmoid(theta.index_select(0, event_token) + mu.index_select(0, event_token) * stop)
            sums = torch.zeros(len(pairs)).index_add(0, event_pair, score)
            mean = torch.zeros(len(past)).index_add(0, pair_trail, sums) / filled
            logits = bias + head[0] * (sums / mean.index_select(0, pair_trail)).log() + controls @ head[1:]
            misfit = functional.binary_cross_entropy_with_logits(logits, recurs, known, reduction="sum") / _CUT_OFFS
            (misfit + (own.square().sum() + shared.square().sum()) / 2).backward()
            optimiser.rate = _RATE * min(1.0, 2 - 2 * step / _STEPS)
            optimiser.step()
        self.influence = (prior + shared + _SPREAD * own).detach().T.contiguous().numpy()


def _tensor(values: Array) -> Tensor:
    return torch.from_numpy(values.astype(np.float32))
