"""The baseline where a team has no features file: recency and frequency counts."""

from __future__ import annotations

import numpy as np
import polars as pl

from tasa.clock import DAY
from tasa.db import Database
from tasa.embedding.point_in_time import trails_at
from tasa.models.trails import Array
from tasa.trails.vocabulary import Vocabulary

COUNTS = "recency and frequency counts (no features file was given)"
_RECENT_DAYS = (1, 7, 30, 90)


def activity_counts(db: Database, users: pl.Series, times: Array) -> Array:
    """Events in all and lately, active days, and days since the first and the last event, all from before `times`."""
    counts = np.full((len(users), 4 + len(_RECENT_DAYS)), np.nan, np.float32)
    for rows, trails in trails_at(db, Vocabulary.empty(), users, times):
        now, owner, each = times[rows], trails.owner, np.arange(len(rows))
        is_new_day = (np.diff(trails.time // DAY, prepend=0) != 0) | (np.diff(owner, prepend=-1) != 0)
        counts[rows] = np.column_stack(
            [
                trails.lengths,
                np.bincount(owner, is_new_day),
                (now - trails.time[trails.offsets[:-1]]) / DAY,
                (now - trails.last_time) / DAY,
                *(trails.offsets[1:] - trails.cut(each, now - days * DAY) for days in _RECENT_DAYS),
            ]
        )
    return counts
