"""Taste: what a user does, pooled over the whole trail."""

from __future__ import annotations

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from tasa.models.plus.axes import principal_axes
from tasa.models.plus.temporal import TemporalScore
from tasa.models.plus.tokens import Tokens, as_array, bag, store
from tasa.models.trails import UNKNOWN, Array, Trails

_TRANSITION_WEIGHT = 0.7


class Taste(nn.Module):
    """The principal components of a bag of tokens, and of the transitions from one symbol to the next."""

    vectors: Tensor  # a row for each token, then one for each pair of symbols
    width: Tensor  # how many of the columns are in use

    def __init__(self, tokens: Tokens, max_width: int) -> None:
        super().__init__()
        self.score = TemporalScore(tokens.count)
        self.register_buffer("vectors", torch.zeros(tokens.count + tokens.symbols**2, max_width))
        self.register_buffer("width", torch.zeros((), dtype=torch.int64))

    def columns(self, trails: Trails, tokens: Tokens) -> Array:
        return (self.bag(trails, tokens) @ as_array(self.vectors))[:, : int(self.width)]

    def bag(self, trails: Trails, tokens: Tokens) -> sparse.csr_array:
        """Sublinear counts, divided by the square root of their length.

        With no division every axis would measure how active a user is. With the whole length, a user of one event
        would look as sure of a taste as a user of a thousand.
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

    def fit(self, trails: Trails, tokens: Tokens, width: int, earlier: Array | None, rng: np.random.Generator) -> None:
        """`earlier` is what `vectors_for` gave."""
        data = self.bag(trails, tokens)
        used = np.flatnonzero(np.bincount(data.indices, minlength=data.shape[1]))
        axes = principal_axes(data[:, used], width, None if earlier is None else earlier[used], rng)
        as_array(self.vectors)[used, : axes.shape[1]] = axes
        store(self.width, axes.shape[1])

    def vectors_for(self, tokens: Tokens, own_tokens: Tokens, own_ids: Array) -> Array:
        """These vectors, in the rows of a later model whose token `i` is `own_ids[i]` here."""
        symbol = np.zeros(tokens.symbols, np.int64)
        symbol[as_array(tokens.symbol)] = as_array(own_tokens.symbol)[own_ids]
        symbol[UNKNOWN] = UNKNOWN
        pairs = own_tokens.count + symbol[:, None] * own_tokens.symbols + symbol
        return as_array(self.vectors)[np.concatenate([own_ids, pairs.ravel()]), : int(self.width)]
