"""Activities and categories in one range of ids, so that every part of the model treats them alike."""

from __future__ import annotations

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from tasa.core.options import Sizes
from tasa.core.trails import UNKNOWN, Array, Trails
from tasa.models.base import Earlier
from tasa.models.plus.buffers import as_array, store

_MAX_SYMBOLS = 128


class Tokens(nn.Module):
    """A token is an activity or a category; 0 is the unknown.

    The most widespread tokens also have a symbol: a small id, for the parts whose cost grows with the alphabet.
    """

    reach: Tensor  # the share of users who have each token; the unknown counts as one user's
    symbol: Tensor

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.activities = sizes.activities
        self.count = sizes.activities + sizes.categories - 1
        self.symbols = min(self.count, _MAX_SYMBOLS)
        self.register_buffer("reach", torch.zeros(self.count))
        self.register_buffer("symbol", torch.zeros(self.count, dtype=torch.int32))

    def of(self, trails: Trails) -> Array:
        """Events × (1 + category columns)."""
        categories = np.where(trails.category == UNKNOWN, UNKNOWN, trails.category + (self.activities - 1))
        return np.column_stack([trails.activity, categories]).astype(np.int32, copy=False)

    def symbols_of(self, trails: Trails) -> Array:
        return as_array(self.symbol)[self.of(trails)]

    def log_reach(self, tokens: Array) -> Array:
        return np.log(as_array(self.reach)[tokens])

    def fit(self, trails: Trails) -> None:
        users = np.bincount(bag(trails, self.of(trails), self.count).indices, minlength=self.count)
        store(self.reach, np.maximum(users, 1) / len(trails))
        self.keep_symbols(np.zeros(self.count, np.int32))

    def keep_symbols(self, earlier: Array) -> None:
        """Share out the symbols. A token keeps its `earlier` one unless another is twice as widespread."""
        earlier = np.where(earlier < self.symbols, earlier, UNKNOWN)
        claim = as_array(self.reach) * np.where(earlier == UNKNOWN, 1, 2)
        widespread = 1 + np.argsort(-claim[1:], kind="stable")[: self.symbols - 1]
        symbol = np.zeros(self.count, np.int32)
        symbol[widespread] = earlier[widespread]
        symbol[widespread[earlier[widespread] == UNKNOWN]] = np.setdiff1d(np.arange(1, self.symbols), symbol)
        store(self.symbol, symbol)


def earlier_tokens(earlier: Earlier) -> Array:
    """For each token, its id in the earlier model, or UNKNOWN."""
    category = earlier.category[1:]
    shifted = np.where(category == UNKNOWN, UNKNOWN, category + (earlier.model.sizes.activities - 1))
    return np.concatenate([earlier.activity, shifted]).astype(np.int64)


def bag(trails: Trails, ids: Array, width: int, weights: Array | None = None) -> sparse.csr_array:
    """Trails × width: how often each known id occurs, or the sum of its weights. `ids` has a row for each event."""
    known = ids.ravel() != UNKNOWN
    data = known.astype(np.float32) if weights is None else weights.ravel() * known
    counts = sparse.csr_array((data, ids.flatten(), trails.offsets * ids.shape[1]), shape=(len(trails), width))
    counts.eliminate_zeros()
    counts.sum_duplicates()
    return counts
