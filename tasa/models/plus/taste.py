"""Taste: what a user does, pooled over the whole trail."""

from __future__ import annotations

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from tasa.core.trails import UNKNOWN, Array, Trails
from tasa.models.plus.axes import principal_axes
from tasa.models.plus.buffers import as_array, store
from tasa.models.plus.temporal import TemporalScore
from tasa.models.plus.tokens import Tokens, bag

_TRANSITION_WEIGHT = 0.7
_HALF_TRUSTED = 20  # users


class Taste(nn.Module):
    """The principal components of a bag of features: the tokens, and the transitions from one symbol to the next."""

    vectors: Tensor  # a row for each token, then one for each pair of symbols
    width: Tensor  # how many of the columns are in use

    def __init__(self, tokens: Tokens, max_width: int) -> None:
        super().__init__()
        self.score = TemporalScore(tokens.count)
        self.register_buffer("vectors", torch.zeros(tokens.count + tokens.symbols**2, max_width))
        self.register_buffer("width", torch.zeros((), dtype=torch.int64))

    def columns(self, trails: Trails, tokens: Tokens) -> Array:
        features = self.features(trails, tokens)
        ids, starts, weights = (
            torch.from_numpy(array).to(self.vectors.device)
            for array in (features.indices, features.indptr[:-1], features.data)
        )
        pooled = functional.embedding_bag(ids, self.vectors, starts, mode="sum", per_sample_weights=weights)
        return as_array(pooled[:, : int(self.width)])

    def features(self, trails: Trails, tokens: Tokens) -> sparse.csr_array:
        """Logarithms of the summed temporal scores, divided by the square root of their Euclidean length.

        With no division every axis would measure how active a user is. Divided by the whole length, a user of one
        event would look as sure of a taste as a user of a thousand.
        """
        ids = tokens.of(trails)
        counts = bag(trails, ids, tokens.count, self.score.weights(trails, ids)).log1p()
        length = np.sqrt(counts.power(2).sum(axis=1))
        joined = sparse.hstack([counts, self.transitions(trails, tokens).log1p() * _TRANSITION_WEIGHT], format="csr")
        joined.data /= np.repeat(np.sqrt(length), np.diff(joined.indptr))
        return joined

    def transitions(self, trails: Trails, tokens: Tokens) -> sparse.csr_array:
        symbols = tokens.symbols_of(trails)
        before = np.roll(symbols, 1, axis=0)
        before[trails.offsets[:-1]] = UNKNOWN
        pairs = np.where((before == UNKNOWN) | (symbols == UNKNOWN), UNKNOWN, before * tokens.symbols + symbols)
        return bag(trails, pairs, tokens.symbols**2)

    def trust(self, users: Array) -> Array:
        """The weight of a feature that this many users have.

        The vector of a rare feature is little more than the taste of its few users, their later events included.
        At full weight it would carry their future into any vector computed from the start of their trails.
        """
        return (users / (users + _HALF_TRUSTED)).astype(np.float32)

    def fit(self, trails: Trails, tokens: Tokens, width: int, earlier: Array | None, rng: np.random.Generator) -> None:
        """`earlier` is what an earlier model's `vectors_for` gave."""
        features = self.features(trails, tokens)
        users = np.bincount(features.indices, minlength=features.shape[1])
        used = np.flatnonzero(users)
        features, trust = features[:, used], self.trust(users[used])[:, None]
        features.data *= trust[features.indices, 0]
        axes = principal_axes(features, width, None if earlier is None else earlier[used] / trust, rng)
        vectors = np.zeros(self.vectors.shape, np.float32)
        vectors[used, : axes.shape[1]] = axes * trust
        store(self.vectors, vectors)
        store(self.width, axes.shape[1])

    def vectors_for(self, later: Tokens, own: Tokens, own_ids: Array) -> Array:
        """These vectors, in the rows of a later model whose token `i` is `own_ids[i]` here."""
        symbol = np.zeros(later.symbols, np.int64)
        symbol[as_array(later.symbol)] = as_array(own.symbol)[own_ids]
        symbol[UNKNOWN] = UNKNOWN
        pairs = own.count + symbol[:, None] * own.symbols + symbol
        return as_array(self.vectors)[np.concatenate([own_ids, pairs.ravel()]), : int(self.width)]
