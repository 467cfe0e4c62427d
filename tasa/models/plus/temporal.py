"""TASA's temporal score, as the weight of each event in a user's taste."""

from __future__ import annotations

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn
from torch.nn import functional

from tasa.core.trails import UNKNOWN, Array, Trails
from tasa.models.adam import Adam
from tasa.models.plus.buffers import as_array, store
from tasa.models.plus.tokens import Tokens

_PRIOR = (-1.0, 2.0)  # θ and μ where the log says nothing: the newest event weighs nearly three times the oldest
_SPREAD = 0.3  # how far a token's θ and μ are expected to lie from those that all tokens share
_CUT_OFFS = 2
_MAX_EVENTS = 2_000_000
_STEPS = 30
_RATE = 0.15


class TemporalScore(nn.Module):
    """Equation 1, δ = σ(θ + μτ), for each token.

    The stop feature τ is 1 at a trail's newest event and decays with age, at a rate that is the same for all users.
    The paper's τ, a fraction of the trail's own duration, cannot tell a minute from a year.
    """

    influence: Tensor  # θ and μ of each token
    time_scale: Tensor  # microseconds

    def __init__(self, tokens: int) -> None:
        super().__init__()
        self.register_buffer("influence", torch.tensor(_PRIOR).repeat(tokens, 1))
        self.register_buffer("time_scale", torch.ones((), dtype=torch.float64))

    def stop_feature(self, trails: Trails) -> Array:
        age = np.repeat(trails.last_time, trails.lengths) - trails.time
        return np.exp(age / -float(self.time_scale)).astype(np.float32)

    def weights(self, trails: Trails, ids: Array) -> Array:
        """The score of each of the tokens `ids`, relative to the mean score in its trail."""
        influence = as_array(self.influence).take(ids, axis=0)
        score = expit(influence[..., 0] + influence[..., 1] * self.stop_feature(trails)[:, None])
        totals = np.add.reduceat(score.ravel(), trails.offsets[:-1] * ids.shape[1], dtype=np.float64)
        mean = (totals / (trails.lengths * ids.shape[1])).astype(np.float32)
        return score / np.repeat(mean, trails.lengths)[:, None]

    def average_with(self, earlier: TemporalScore, earlier_ids: Array) -> None:
        """The cuts are random, so two fits differ even on one log. Their mean moves less from week to week."""
        own = as_array(self.influence)
        mean = (own + as_array(earlier.influence)[earlier_ids]) / 2
        store(self.influence, np.where(earlier_ids[:, None] == UNKNOWN, own, mean))

    def fit(self, trails: Trails, tokens: Tokens, time_scale: float, rng: np.random.Generator) -> None:
        """Cut trails in two, and learn the scores whose sums best tell which tokens occur again after the cut.

        Gaussian priors hold a rare token to the θ and μ that all tokens share, and those to `_PRIOR`.
        """
        store(self.time_scale, time_scale)
        past, future = _cut(trails, rng)
        ids, later = tokens.of(past), tokens.of(future)
        if not ids.any():
            return
        pairs, pair = np.unique(past.owner[:, None] * tokens.count + ids, return_inverse=True)
        trail, token = np.divmod(pairs, tokens.count)
        recurs = _tensor(np.isin(pairs, future.owner[:, None] * tokens.count + later))
        known = _tensor(token != UNKNOWN)
        # What else makes a token recur, so that the scores need not stand in for it.
        context = np.column_stack([np.log(past.lengths)[trail], np.log(future.lengths)[trail], tokens.log_reach(token)])
        controls = _tensor(context - context.mean(axis=0))
        stop = _tensor(np.repeat(self.stop_feature(past), ids.shape[1]))
        slots = _tensor(past.lengths * ids.shape[1])
        event_token, event_pair, pair_trail = (torch.from_numpy(x.ravel()).long() for x in (ids, pair, trail))

        shared, own = torch.zeros(2, 1, requires_grad=True), torch.zeros(2, tokens.count, requires_grad=True)
        head = torch.tensor([1.0, -0.5, 0.7, 0.3], requires_grad=True)
        bias = torch.logit(recurs.mean(), eps=1e-4).requires_grad_()
        prior = torch.tensor(_PRIOR)[:, None]
        optimiser = Adam([shared, own, head, bias], _RATE, betas=(0.7, 0.99))
        for step in range(_STEPS):
            theta, mu = prior + shared + _SPREAD * own
            score = torch.sigmoid(theta.index_select(0, event_token) + mu.index_select(0, event_token) * stop)
            sums = torch.zeros(len(pairs)).index_add(0, event_pair, score)
            mean = torch.zeros(len(past)).index_add(0, pair_trail, sums) / slots
            logits = bias + head[0] * (sums / mean.index_select(0, pair_trail)).log() + controls @ head[1:]
            misfit = functional.binary_cross_entropy_with_logits(logits, recurs, known, reduction="sum") / _CUT_OFFS
            (misfit + (own.square().sum() + shared.square().sum()) / 2).backward()
            optimiser.rate = _RATE * min(1.0, 2 - 2 * step / _STEPS)
            optimiser.step()
        self.influence.copy_((prior + shared + _SPREAD * own).detach().T)


def _cut(trails: Trails, rng: np.random.Generator) -> tuple[Trails, Trails]:
    """Pasts and futures. Each cut falls in the later half of a trail, and never between simultaneous events."""
    rows = rng.permutation(np.repeat(np.arange(len(trails)), _CUT_OFFS))
    rows = rows[np.cumsum(trails.lengths[rows]) <= _MAX_EVENTS]
    starts, stops = trails.offsets[rows], trails.offsets[rows + 1]
    cuts = trails.cut(rows, trails.time[starts + (rng.uniform(0.5, 1, len(rows)) * (stops - starts)).astype(np.int64)])
    usable = cuts > starts
    return trails.spans(starts[usable], cuts[usable]), trails.spans(cuts[usable], stops[usable])


def _tensor(values: Array) -> Tensor:
    return torch.from_numpy(values.astype(np.float32))
