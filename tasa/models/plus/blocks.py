"""Blocks of features, and the label-free rule that shares the vector's columns out among them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from tasa.core.resources import in_parallel
from tasa.core.trails import Array
from tasa.models.plus.axes import principal_axes, rotated
from tasa.models.plus.fitted import Fitted, product
from tasa.models.plus.sampling import random_halves, split_users
from tasa.models.plus.tokens import Events, Tokens

_HALVED_EVENTS = 200_000
_COMPARED_USERS = 5_000
_ORDER_RELIABILITY = 0.2  # the least for a feature of order, which halves cannot show
_SHARE_POWER = 0.25
_MIN_MERIT = 0.01
_LOYALTY = 1.25
_NEGLIGIBLE_WEIGHT = 1e-4  # of a column's heaviest
_MERIT_NOISE = 2.0  # times the standard error of a correlation


@dataclass(frozen=True)
class Block:
    """Features that share one set of principal components."""

    rows: Array  # of the part's feature table
    importance: float  # against a lone category column, which has 1
    weight: Array | float = 1.0  # of each feature
    of_order: bool = False  # whether some features, such as a last value, are lost when a trail is dealt into halves
    shrinkage: float = 0.35  # of the weaker axes; see `rotated`


class Projection(Fitted, ABC):
    """A part whose columns are linear in its features."""

    def __init__(self) -> None:
        super().__init__()
        self.vectors: Array = np.zeros((0, 0), np.float32)  # features × columns

    @property
    def width(self) -> int:
        return int(self.vectors.shape[1])

    @abstractmethod
    def table(self, tokens: Tokens) -> Array:
        """What each feature is; see `feature_table`."""

    @abstractmethod
    def features(self, events: Events) -> Any:
        """Trails × features, dense or sparse."""

    @abstractmethod
    def blocks(self, events: Events, features: Any) -> list[Block]:
        """The blocks that ask for columns, given a sample and its features."""

    def project(self, features: Any) -> Array:
        return product(features, self.vectors)

    def columns(self, events: Events) -> Array:
        return self.project(self.features(events)) if self.width else np.zeros((len(events), 0), np.float32)


class _Candidate:
    """A block's principal components, and the merit of each on users whom they were not fitted to.

    Merit grows with a component's share of the block's variance, and with its reliability: how well the two random
    halves of a trail agree on it.
    """

    def __init__(self, block: Block, features: Any, earlier: Array | None) -> None:
        self.block, self.data = block, self.select(block, features)
        self.earlier = None
        if earlier is not None:
            own = np.square(earlier[block.rows]).sum(axis=0) > np.square(earlier).sum(axis=0) / 2
            self.earlier = earlier[block.rows][:, own] / np.reshape(block.weight, (-1, 1))

    @staticmethod
    def select(block: Block, features: Any) -> Any:
        data = features[:, block.rows]
        if not sparse.issparse(data):
            return data * np.float32(block.weight)
        data.data *= np.broadcast_to(block.weight, len(block.rows))[data.indices]
        return data.toarray() if 8 * data.nnz > np.prod(data.shape) else data

    def assess(self, count: int, split: tuple[Array, Array], halves: list[Any], rng: np.random.Generator) -> None:
        self.axes = principal_axes(self.data[split[0]], count, rng)[0]
        tested = self.data[np.flatnonzero(split[1])[:_COMPARED_USERS]]
        self.scores = tested @ self.axes
        total = (tested * tested).sum() / tested.shape[0] - np.square(tested.mean(axis=0)).sum()
        reliability = np.ones(self.axes.shape[1])
        if halves:
            first, second = (_standardised(self.select(self.block, half) @ self.axes) for half in halves)
            agreement = np.maximum((first * second).mean(axis=0), 0)
            reliability = 2 * agreement / (1 + agreement)  # Spearman–Brown: from half a trail to a whole one
        share = self.scores.var(axis=0) / max(total, 1e-9)
        floor = _ORDER_RELIABILITY if self.block.of_order else 0
        self.merit = np.maximum(reliability, floor) * (self.block.importance * share) ** _SHARE_POWER

    def vectors(self, width: int, features: int, rng: np.random.Generator) -> Array:
        """The weights of all the part's features in this block's columns, now fitted to every user."""
        axes, variance = principal_axes(self.data, width, rng, self.axes, self.earlier)
        loadings = rotated(axes, variance, self.earlier, self.block.shrinkage)
        # A column for a rare feature must be constant for those who lack it: a consumer would scale up any noise.
        loadings = loadings * (np.abs(loadings) >= _NEGLIGIBLE_WEIGHT * np.abs(loadings).max(axis=0, initial=0))
        vectors = np.zeros((features, loadings.shape[1]), np.float32)
        vectors[self.block.rows] = loadings * np.reshape(self.block.weight, (-1, 1))
        return vectors


def fit_projections(
    parts: Sequence[Projection],
    events: Events,
    width: int,
    given: Array,
    earlier: Sequence[Array | None],
    rng: np.random.Generator,
) -> list[Array]:
    """Share at most `width` columns out among the blocks of the parts, fit them, and return each part's columns.

    `given` holds columns that the vector has already. `earlier` holds each part's earlier vectors, to stay close to.
    """
    split = split_users(len(events), rng)
    halves = [half for half in random_halves(events, np.flatnonzero(split[1]), _HALVED_EVENTS, rng) if len(half) > 1]
    features = in_parallel(lambda part: [part.features(some) for some in (events, *halves)], parts)
    asked = [(place, block) for place, part in enumerate(parts) for block in part.blocks(events, features[place][0])]
    asked = [(place, block) for place, block in asked if len(block.rows)]

    def assessed(place: int, block: Block, own_rng: np.random.Generator) -> _Candidate:
        candidate = _Candidate(block, features[place][0], earlier[place])
        candidate.assess(width, split, features[place][1:], own_rng)
        return candidate

    owners, blocks = [place for place, _ in asked], [block for _, block in asked]
    candidates = in_parallel(assessed, owners, blocks, rng.spawn(len(asked)))
    widths = _share_out(candidates, width, given[split[1]][:_COMPARED_USERS])
    sizes = [own[0].shape[1] for own in features]
    vectors = in_parallel(
        _Candidate.vectors, candidates, widths, [sizes[owner] for owner in owners], rng.spawn(len(asked))
    )
    for place, part in enumerate(parts):
        own = (one for one, owner in zip(vectors, owners, strict=True) if owner == place)
        part.vectors = np.hstack([np.zeros((sizes[place], 0), np.float32), *own])
    return [part.project(own[0]) for part, own in zip(parts, features, strict=True)]


def _share_out(candidates: list[_Candidate], width: int, given: Array) -> Array:
    """The width of each block. Columns go one by one to the component of most merit, less what is already known.

    In a retrain a column moves to another block only for a gain that is beyond the noise in the merits.
    """
    owner = np.repeat(np.arange(len(candidates)), [len(one.merit) for one in candidates])
    merit = np.concatenate([np.zeros(0), *(one.merit for one in candidates)])
    scores = _standardised(np.hstack([*(one.scores for one in candidates), given]))
    # The ridge keeps a few test users from seeming to explain every component.
    ridge = 0.02 + 2 * (width + given.shape[1]) / len(scores)
    unexplained = (scores.T @ scores / len(scores) + ridge * np.eye(scores.shape[1])) / (1 + ridge)

    def condition_on(column: int) -> None:
        unexplained[:] -= np.outer(unexplained[column], unexplained[column] / unexplained[column, column])

    for column in range(len(merit), len(unexplained)):
        condition_on(column)
    widths = np.zeros(len(candidates), np.int64)
    before = np.array([0 if one.earlier is None else one.earlier.shape[1] for one in candidates])
    noise = _MERIT_NOISE / np.sqrt(len(scores)) if before.any() else 0
    is_free = np.ones(len(merit), bool)
    for _ in range(min(width, len(merit))):
        gain = merit * _novelty(unexplained)[: len(merit)]
        gain = np.where((widths < before)[owner], _LOYALTY * gain + _MIN_MERIT, gain - noise) * is_free
        best = int(gain.argmax())
        if gain[best] < _MIN_MERIT:
            break
        widths[owner[best]] += 1
        is_free[best] = False
        condition_on(best)
    return widths


def _novelty(unexplained: Array) -> Array:
    """The share of each component's variance that the chosen columns do not explain."""
    return np.maximum(np.diag(unexplained), 0)


def _standardised(columns: Array) -> Array:
    return (columns - columns.mean(axis=0)) / np.maximum(columns.std(axis=0), 1e-6)
