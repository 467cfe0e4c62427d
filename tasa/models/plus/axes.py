"""Principal axes, rotated so that each has a meaning and changes little from one training to the next."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.linalg import orthogonal_procrustes, polar, qr

from tasa.core.trails import Array

_SPARE_AXES = 8
_ITERATIONS = 4
_NEGLIGIBLE = 1e-5  # of the data's mean square: less than this is rounding error
_LOYALTY = 1.0
_EQUAL_AXES = 12  # the strongest, which are not shrunk
_ROTATED_ROWS = 1000
_ROTATIONS = 20


def principal_axes(
    data: Any, count: int, rng: np.random.Generator, start: Array | None = None, earlier: Array | None = None
) -> tuple[Array, Array]:
    """At most `count` orthonormal axes (features × axes) of a dense or sparse matrix, and the variance along each.

    The search begins at the axes `start`. The weakest axes are nearly tied with those that just miss out, so a little
    new data would swap them. Each of the `earlier` axes therefore gets a head start, the variance of the weakest.
    """
    rows, features = data.shape
    none = np.zeros((features, 0), np.float32)
    if min(count, rows - 1, features) < 1:
        return none, np.zeros(0, np.float32)
    mean = np.asarray(data.mean(axis=0), np.float32).ravel()
    kept = none if earlier is None or not earlier.size else polar(earlier)[0].astype(np.float32)

    def scores(axes: Array) -> Array:
        return data @ axes - mean @ axes

    head_start = _LOYALTY * scores(kept).var(axis=0).min() if kept.size else 0.0

    def covariance(axes: Array) -> Array:
        return data.T @ scores(axes) / rows + head_start * (kept @ (kept.T @ axes))

    if features <= count + _SPARE_AXES:
        basis = np.eye(features, dtype=np.float32)
    else:
        basis = np.hstack([kept, none if start is None else start])[:, : count + _SPARE_AXES]
        basis = np.hstack([basis, rng.standard_normal((features, count + _SPARE_AXES - basis.shape[1]), np.float32)])
        for _ in range(_ITERATIONS):
            basis = qr(covariance(basis), mode="economic", check_finite=False)[0]
    projected, held = scores(basis), kept.T @ basis
    within = (projected.T @ projected).astype(np.float64) / rows
    best = np.linalg.eigh(within + head_start * held.T @ held)[1][:, ::-1][:, :count]
    variance, turn = np.linalg.eigh(best.T @ within @ best)
    real = np.flatnonzero(variance > _NEGLIGIBLE * (variance.sum() + mean @ mean))[::-1]
    return basis @ (best @ turn[:, real]).astype(np.float32), variance[real].astype(np.float32)


def rotated(axes: Array, variance: Array, earlier: Array | None = None, shrinkage: float = 0.0) -> Array:
    """Weights (features × columns) that span the same space as the principal axes.

    Each column stands for a few features, or lies as near as it can to the same column of `earlier`. The weaker
    axes are first multiplied by their relative variance to the power `shrinkage`. The columns then correlate along
    the strong axes, which a consumer with few labels finds sooner.
    """
    if not axes.size:
        return axes
    loadings = axes * np.minimum(variance / variance[:_EQUAL_AXES][-1], 1) ** shrinkage
    if earlier is None or not earlier.size:
        return varimax(loadings)
    target = np.pad(earlier[:, : axes.shape[1]], [(0, 0), (0, max(0, axes.shape[1] - earlier.shape[1]))])
    nearest = loadings @ orthogonal_procrustes(loadings, target)[0].astype(np.float32)
    return nearest if earlier.shape == axes.shape else varimax(nearest)


def varimax(loadings: Array) -> Array:
    """The rotation in which each column weighs a few features heavily: a decision tree can split on those."""
    heaviest = np.argsort(-np.square(loadings).sum(axis=1), kind="stable")[:_ROTATED_ROWS]
    rows, rotation = loadings[heaviest].astype(np.float64), np.eye(loadings.shape[1])
    for _ in range(_ROTATIONS):
        turned = rows @ rotation
        squares = np.square(turned)
        left, _, right = np.linalg.svd(rows.T @ (turned * (squares - squares.mean(axis=0))))
        rotation = left @ right
    turned = rows @ rotation
    signs = np.where(turned.max(axis=0) < -turned.min(axis=0), -1.0, 1.0)  # the heaviest weight is positive
    return loadings @ (rotation * signs).astype(np.float32)
