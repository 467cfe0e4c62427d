"""Generated logs of any size: 200,000 activities with Zipf frequencies, and trails of 23 events on average."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import polars as pl

from tasa.core.clock import DAY
from tasa.core.options import Sizes
from tasa.core.trails import Array, Trails, offsets_of

ACTIVITIES = 200_000
SIZES = Sizes(ACTIVITIES + 1)
START = 1_704_067_200_000_000
DAYS = 90
_TASTES = 500
_USERS_PER_FILE = 200_000


def trails(users: int, seed: int = 0, mean: float = 23.5) -> Trails:
    """Half of a user's activities come from the common ranking, and half from the ranking of one of 500 tastes."""
    rng = np.random.default_rng(seed)
    lengths = np.clip(rng.geometric(1 / mean, users), 1, 100)
    owner = np.repeat(np.arange(users), lengths)
    rank = (ACTIVITIES ** rng.random(len(owner))).astype(np.int64) - 1
    taste = rng.integers(_TASTES, size=users)[owner] * (rng.random(len(owner)) < 0.5)
    activity = (rank + taste * (ACTIVITIES // _TASTES)) % ACTIVITIES + 1
    time: Array = rng.integers(DAYS * DAY, size=len(owner))
    time = time[np.lexsort((time, owner))] + START
    return Trails.of(offsets_of(lengths), activity.astype(np.int32), time)


def frame(made: Trails, first_user: int = 0) -> pl.DataFrame:
    """In time order, as logs come."""
    rows = pl.DataFrame({"user_id": made.owner + first_user, "timestamp": made.time, "activity": made.activity})
    return rows.sort("timestamp").select(
        user_id="u" + pl.col("user_id").cast(pl.String).str.zfill(9),
        timestamp=pl.col("timestamp").cast(pl.Datetime("us", "UTC")),
        activity="item-" + pl.col("activity").cast(pl.String),
    )


def write_log(folder: Path, users: int, mean: float = 23.5, *, attributes: bool = False) -> int:
    """Parquet files in `folder`, with a category, a number and a text if asked. Returns the number of events."""
    folder.mkdir(parents=True, exist_ok=True)
    events = 0
    for first in range(0, users, _USERS_PER_FILE):
        rows = frame(trails(min(_USERS_PER_FILE, users - first), first, mean), first)
        if attributes:
            item = pl.col("activity").str.strip_prefix("item-").cast(pl.Int64)
            title = pl.format("brand{} kind{} size{}", item % 997, item % 89, item % 7)
            rows = rows.with_columns(shelf=pl.format("s{}", item // 400), price=item % 50 + 0.99, title=title)
        rows.write_parquet(folder / f"{first}.parquet")
        events += len(rows)
    return events
