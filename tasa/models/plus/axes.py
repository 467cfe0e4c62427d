"""Principal axes that change little from one training to the next."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.linalg import orthogonal_procrustes, polar, qr

from tasa.core.trails import Array

_SPARE_AXES = 16
_ITERATIONS = 6
_NEGLIGIBLE = 1e-5  # of the data's mean square: less than this is rounding error
_LOYALTY = 1.0
_ROTATED_ROWS = 1000
_ROTATIONS = 30


def principal_axes(data: Any, count: int, earlier: Array | None, rng: np.random.Generator) -> Array:
    """At most `count` orthonormal axes (features × axes) along which the rows of a dense or sparse matrix vary most.

    The weakest axes are nearly tied with those that just miss out, so a little new data would swap them. Each of the
    `earlier` axes therefore gets a head start, equal to the variance of the weakest, and the result is rotated to
    lie as near to them as it can. Without earlier axes it is rotated so that each stands for a few features.
    """
    rows, features = data.shape
    if min(count, rows - 1, features) < 1:
        return np.zeros((features, 0), np.float32)
    mean = np.asarray(data.mean(axis=0), np.float32).ravel()
    kept = np.zeros((features, 0), np.float32) if earlier is None or not earlier.size else polar(earlier)[0]

    def scores(axes: Array) -> Array:
        return data @ axes - mean @ axes

    head_start = _LOYALTY * scores(kept).var(axis=0).min() if kept.size else 0.0

    def covariance(axes: Array) -> Array:
        return data.T @ scores(axes) / rows + head_start * (kept @ (kept.T @ axes))

    basis = rng.standard_normal((features, count + _SPARE_AXES), np.float32)
    basis[:, : min(count, kept.shape[1])] = kept[:, :count]
    for _ in range(_ITERATIONS):
        basis = qr(covariance(basis), mode="economic")[0]
    axes = basis @ np.linalg.eigh(basis.T @ covariance(basis))[1][:, ::-1][:, :count]
    variance = scores(axes).var(axis=0)
    axes = axes[:, variance > _NEGLIGIBLE * (variance.sum() + mean @ mean)]
    if kept.size and kept.shape == axes.shape:
        return axes @ orthogonal_procrustes(axes, kept)[0]
    return varimax(axes)


def varimax(axes: Array) -> Array:
    """The same subspace, in axes that each weigh a few features heavily: a decision tree can split on those."""
    if not axes.size:
        return axes
    heaviest = axes[np.argsort(-np.square(axes).sum(axis=1), kind="stable")[:_ROTATED_ROWS]].astype(np.float64)
    rotation = np.eye(axes.shape[1])
    for _ in range(_ROTATIONS):
        rotated = heaviest @ rotation
        squares = np.square(rotated)
        left, _, right = np.linalg.svd(heaviest.T @ (rotated * (squares - squares.mean(axis=0))))
        rotation = left @ right
    rotated = heaviest @ rotation
    signs = np.where((rotated * np.square(rotated)).sum(axis=0) < 0, -1.0, 1.0)
    return axes @ (rotation * signs).astype(np.float32)
