"""Nearest neighbours by cosine, on faiss: exact for a scan or a small set, an inverted-file index for a large one."""

from __future__ import annotations

import faiss
import numpy as np

from tasa.core.trails import Array

_LANES = 16  # faiss compares half-precision vectors six times as fast if their width fills its registers
_EXACT_UP_TO = 20_000
_TRAINING_PER_LIST = 40
_TUNING_QUERIES = 300
_TUNED_RECALL = 0.975  # at 10


def unit(vectors: Array, multiple: int = 1) -> Array:
    """A NaN row becomes zeros. Zero columns pad the width to a multiple of `multiple`."""
    scaled = np.zeros((len(vectors), -(-vectors.shape[1] // multiple) * multiple), np.float32)
    scaled[:, : vectors.shape[1]] = vectors
    scaled[np.isnan(scaled[:, 0])] = 0
    faiss.normalize_L2(scaled)
    return scaled


class Neighbours:
    """Rows that are NaN are never returned."""

    def __init__(self, vectors: Array, *, approximate: bool = False) -> None:
        self._rows = np.flatnonzero(~np.isnan(vectors[:, 0]))
        points = unit(vectors if len(self._rows) == len(vectors) else vectors[self._rows], _LANES)
        if approximate and len(points) > _EXACT_UP_TO:
            self._index = _inverted_file(points)
        else:
            self._index = faiss.IndexFlatIP(points.shape[1])
            self._index.add(points)

    def search(self, query: Array, count: int) -> tuple[Array, Array]:
        """Rows and similarities, nearest first: `count` of them, or all that there are."""
        count = min(count, len(self._rows))
        if not count:
            return self._rows, np.empty(0, np.float32)
        point, wider = unit(query[None], _LANES), None
        if isinstance(self._index, faiss.IndexIVF) and count > 20:  # it was tuned for ten
            wider = faiss.SearchParametersIVF(nprobe=self._index.nprobe * count // 20)
        similarities, found = self._index.search(point, count, params=wider)
        if found[0, -1] < 0:  # the lists that were visited hold too few
            similarities, found = self._index.search(point, count, params=faiss.SearchParametersIVF(nprobe=1 << 20))
        return self._rows[found[0]], similarities[0]


def _inverted_file(points: Array) -> faiss.Index:
    """The number of lists to visit is measured on these points, since it depends on how they cluster."""
    lists = int(2 * np.sqrt(len(points)))
    index = faiss.index_factory(points.shape[1], f"IVF{lists},SQfp16", faiss.METRIC_INNER_PRODUCT)
    index.cp.max_points_per_centroid, index.cp.min_points_per_centroid = _TRAINING_PER_LIST, 1
    index.train(points)
    index.add(points)
    queries = points[np.random.default_rng(0).choice(len(points), _TUNING_QUERIES, replace=False)]
    # Each query finds itself, so it is the eleventh that marks the edge. Equally near points count as found.
    edge = faiss.knn(queries, points, 11, faiss.METRIC_INNER_PRODUCT)[0][:, -1:] - 1e-4
    while index.nprobe < lists and (index.search(queries, 11)[0][:, 1:] >= edge).mean() < _TUNED_RECALL:
        index.nprobe += 1 + index.nprobe // 4
    return index
