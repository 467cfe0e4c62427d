"""Logs whose label depends only on the order of events, or only on their timing.

Both labels share one distribution of bags of activities, so counting activities tells nothing.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tasa.core.clock import DAY, SECOND
from tasa.core.trails import Array

_HOUR = 3600

# A pattern rewrites one user's activities (none of which is 0 or 1 at first) and the seconds before each.
Pattern = Callable[[Array, Array, bool, int, np.random.Generator], None]


def cycle(activity: Array, gap: Array, label: bool, activities: int, rng: np.random.Generator) -> None:
    """Half the steps go round the activities, forwards or backwards."""
    for step in np.flatnonzero(rng.random(len(gap) - 1) < 0.5):
        activity[step + 1] = 2 + (activity[step] - 2 + (1 if label else -1)) % (activities - 2)


def swap(activity: Array, gap: Array, label: bool, activities: int, rng: np.random.Generator) -> None:
    """Once, A comes just before B, or just after."""
    step = rng.integers(len(gap) - 1)
    activity[step : step + 2] = (label, not label)


def precedence(activity: Array, gap: Array, label: bool, activities: int, rng: np.random.Generator) -> None:
    """A comes anywhere before B, or anywhere after."""
    activity[np.sort(rng.choice(len(gap), 2, replace=False))] = (label, not label)


def pace(activity: Array, gap: Array, label: bool, activities: int, rng: np.random.Generator) -> None:
    """The same gaps, rising or falling."""
    gap[:] = np.sort(gap)[:: 1 if label else -1]


def bursts(activity: Array, gap: Array, label: bool, activities: int, rng: np.random.Generator) -> None:
    """The same short and long gaps, in turns or shuffled."""
    turns = np.resize([60, 2 * _HOUR], len(gap)) * rng.uniform(0.5, 1.5, len(gap))
    gap[:] = turns if label else rng.permutation(turns)


PATTERNS: dict[str, Pattern] = {pattern.__name__: pattern for pattern in (cycle, swap, precedence, pace, bursts)}


def generate(pattern: Pattern, users: int, activities: int, length: int, seed: int) -> tuple[pl.DataFrame, Array]:
    """Events, and the labels in the order of the user ids."""
    rng = np.random.default_rng(seed)
    labels = rng.random(users) < 0.5
    activity, gap = rng.integers(2, activities, (users, length)), rng.exponential(_HOUR, (users, length))
    for user in range(users):
        pattern(activity[user], gap[user], bool(labels[user]), activities, rng)
    times = rng.integers(20_000 * DAY, 20_030 * DAY, (users, 1)) + (gap.cumsum(axis=1) * SECOND).astype(np.int64)
    events = {
        "user_id": np.repeat([f"{user:08}" for user in range(users)], length),
        "timestamp": pl.Series(times.ravel()).cast(pl.Datetime("us", "UTC")),
        "activity": activity.ravel().astype(str),
    }
    return pl.DataFrame(events), labels


def bag_of_activities(events: pl.DataFrame) -> Array:
    activity = events["activity"].cast(pl.Int64).to_numpy().reshape(events["user_id"].n_unique(), -1)
    return np.eye(activity.max() + 1)[activity].sum(axis=1)


def auc(vectors: Array, labels: Array) -> float:
    """Of logistic regression, under five-fold cross-validation."""
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=500))
    return float(cross_val_score(model, vectors, labels, scoring="roc_auc").mean())
