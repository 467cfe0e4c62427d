"""Taste and recency: which activities, categories and words a user has, what follows what, and how lately."""

from __future__ import annotations

import numpy as np
import torch
from scipy import sparse
from torch.nn import functional

from tasa.core.options import Sizes
from tasa.core.trails import UNKNOWN, Array
from tasa.models.plus.blocks import Block, Projection
from tasa.models.plus.features import Kind, feature_table
from tasa.models.plus.fitted import log1p
from tasa.models.plus.temporal import TemporalScore
from tasa.models.plus.tokens import Events, Tokens, bag

_HALF_TRUSTED = 20  # users
_RARITY_POWER = 0.75
_LENGTH_POWER = 0.6
_SHRINKAGE = 1.2  # the weak axes of counts are mostly noise
_ACTIVITY_IMPORTANCE = 2.0
_WORD_IMPORTANCE = 0.25
_RECENCY_IMPORTANCE = 0.15
_TRANSITION_IMPORTANCE = 0.05
_RECENCY_SYMBOLS = 32
_MIN_LIFT, _CHANCE_DEVIATIONS = 1.5, 4  # of a transition's count, against that in shuffled trails


class Taste(Projection):
    """A bag of features: the tokens, then the words, then the transitions from one symbol to the next.

    The activities, each category column and the words are each a group, which is normalised by itself and has its
    own block of columns. So a column of a few common categories cannot crowd out thousands of activities.
    """

    def __init__(self, sizes: Sizes, tokens: Tokens) -> None:
        super().__init__()
        self.score = TemporalScore(tokens.count)
        self.words = sizes.words - 1
        self.weight: Array = np.ones(tokens.count + self.words, np.float32)  # of each token and word
        self.group: Array = np.zeros(tokens.count + self.words, np.int32)
        self.length_power: Array = np.array(_LENGTH_POWER)
        self.pairs: Array = np.zeros(0, np.int64)  # the transitions in use: first symbol × symbols + second symbol

    def fit(self, events: Events, rng: np.random.Generator) -> None:
        """Learn the weight of each event and of each feature. The columns are fitted by `fit_projections`."""
        self.score.fit(events, rng)
        column = events.tokens.column
        self.group = np.append(column, np.full(self.words, column.max() + 1, np.int32))
        users = np.bincount(self._counts(events, None).indices, minlength=len(self.weight))
        self.weight = (self.rarity(users, len(events)) * self.trust(users)).astype(np.float32)
        self._choose_pairs(events)

    def rarity(self, users: Array, everyone: int) -> Array:
        return (1 + np.log((1 + everyone) / (1 + users))) ** _RARITY_POWER

    def trust(self, users: Array) -> Array:
        """The weight of a feature that this many users have.

        The vector of a rare feature is little more than the taste of its few users, their later events included.
        At full weight it would carry their future into any vector computed from the start of their trails.
        """
        return users / (users + _HALF_TRUSTED)

    def _choose_pairs(self, events: Events) -> None:
        """Keep the transitions that are clearly more common than they would be if each trail were shuffled."""
        tokens, trails = events.tokens, events.trails
        transitions = bag(trails, _transitions(events), tokens.symbols**2)
        seen, users = transitions.sum(axis=0), np.bincount(transitions.indices, minlength=tokens.symbols**2)
        counts = bag(trails, events.symbols, tokens.symbols).toarray()
        shares = counts / trails.lengths[:, None].astype(np.float32)
        expected = (shares.T @ counts - np.diag(shares.sum(axis=0))).ravel()
        surplus = seen - _MIN_LIFT * expected - _CHANCE_DEVIATIONS * np.sqrt(np.maximum(expected, 0))
        self.pairs = np.flatnonzero((surplus > 0) & (users >= _HALF_TRUSTED))

    def table(self, tokens: Tokens) -> Array:
        first, second = tokens.by_symbol[np.array(np.divmod(self.pairs, tokens.symbols))]
        return np.vstack(
            [
                feature_table(Kind.TOKEN, np.arange(tokens.count)),
                feature_table(Kind.WORD, word=1 + np.arange(self.words)),
                feature_table(Kind.TRANSITION, first, second),
            ]
        )

    def features(self, events: Events) -> sparse.csr_array:
        """Weighted logarithms of the summed temporal scores, divided by a power of their group's Euclidean length.

        With no division every column would measure how active a user is. Divided by the whole length, a user of one
        event would look as sure of a taste as a user of a thousand. Transitions are divided as activities are.
        """
        bags, groups = self._counts(events, self.score.weights(events)), int(self.group.max()) + 1
        bags.data = log1p(bags.data) * self.weight.take(bags.indices)
        cell = np.repeat(np.arange(len(events)) * groups, np.diff(bags.indptr)) + self.group.take(bags.indices)
        squares = np.bincount(cell, np.square(bags.data), len(events) * groups)
        divisor = (np.where(squares > 0, squares, 1) ** (self.length_power / 2)).astype(np.float32)
        bags.data /= divisor.take(cell)
        if not len(self.pairs):
            return bags
        slot = np.zeros(events.tokens.symbols**2, np.int32)
        slot[self.pairs] = 1 + np.arange(len(self.pairs))
        pairs = bag(events.trails, slot.take(_transitions(events)), 1 + len(self.pairs))[:, 1:]
        pairs.data = log1p(pairs.data) / np.repeat(divisor[::groups], np.diff(pairs.indptr))
        return sparse.hstack([bags, pairs], format="csr")

    def _counts(self, events: Events, scores: Array | None) -> sparse.csr_array:
        trails, words = events.trails, events.trails.words
        counts = bag(trails, events.ids, events.tokens.count, scores)
        if not self.words:
            return counts
        shape = (len(words), self.words)
        of_text = sparse.csr_array((np.ones(len(words.ids), np.float32), words.ids - 1, words.offsets), shape=shape)
        return sparse.hstack([counts, bag(trails, trails.text, len(words)) @ of_text], format="csr")

    def blocks(self, events: Events, features: sparse.csr_array) -> list[Block]:
        columns = int(events.tokens.column.max())
        importance = [_ACTIVITY_IMPORTANCE, *[max(1, columns) ** -0.5] * columns, _WORD_IMPORTANCE]
        blocks = [
            Block(np.flatnonzero((self.group == group) & (self.weight > 0)), importance[group], shrinkage=_SHRINKAGE)
            for group in range(columns + 2)
        ]
        transitions = len(self.weight) + np.arange(len(self.pairs))
        return [*blocks, Block(transitions, _TRANSITION_IMPORTANCE * _symbol_share(events), of_order=True)]

    def drop_unused_pairs(self) -> None:
        """Transitions that got no column need not be counted."""
        if not self.vectors[len(self.weight) :].any():
            self.pairs, self.vectors = self.pairs[:0], self.vectors[: len(self.weight)]

    def project(self, features: sparse.csr_array) -> Array:
        if not self.width:
            return np.zeros((features.shape[0], 0), np.float32)
        ids, starts, weights = map(torch.from_numpy, (features.indices, features.indptr[:-1], features.data))
        vectors = torch.from_numpy(self.vectors)
        return functional.embedding_bag(ids, vectors, starts, mode="sum", per_sample_weights=weights).numpy()


class Recency(Projection):
    """How lately each widespread symbol last occurred. This tells which of two came first, however long the trail."""

    def table(self, tokens: Tokens) -> Array:
        return feature_table(Kind.RECENCY, tokens.by_symbol)

    def features(self, events: Events) -> Array:
        symbols = events.tokens.symbols
        latest = np.zeros(len(events) * symbols, np.float32)
        for column in events.symbols.T:
            np.maximum.at(latest, events.owner * symbols + column, events.recency)
        return latest.reshape(-1, symbols)

    def blocks(self, events: Events, features: Array) -> list[Block]:
        importance = _RECENCY_IMPORTANCE * _symbol_share(events) ** 0.5
        return [Block(events.tokens.widespread_symbols(_RECENCY_SYMBOLS), importance, of_order=True)]


def _transitions(events: Events) -> Array:
    """For each token, the pair of its symbol and the one before it in the same column, or UNKNOWN."""
    before = np.roll(events.symbols, 1, axis=0)
    before[events.trails.offsets[:-1]] = UNKNOWN
    pairs = before * events.tokens.symbols + events.symbols
    return pairs * ((before != UNKNOWN) & (events.symbols != UNKNOWN))


def _symbol_share(events: Events) -> float:
    """The share of events whose activity has a symbol."""
    return np.count_nonzero(events.symbols[:, 0]) / len(events.symbols)
