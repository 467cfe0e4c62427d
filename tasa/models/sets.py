"""Trails as sets of activities, with no order, repeats or times."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array

from tasa.models.trails import Trails


def activity_sets(trails: Trails, activities: int, max_events: int) -> csr_array:
    """One-hot rows, trails × activity ids, of the newest `max_events` known activities."""
    trails = trails.known().last(max_events)
    ones = np.ones(len(trails.activity), np.float32)
    sets = csr_array((ones, trails.activity, trails.offsets), shape=(len(trails), activities))
    sets.sum_duplicates()
    sets.data[:] = 1
    return sets
