"""The vocabulary and the trails of about 11 million events, against a pandas group-by.

python -m benchmarks.speed.trails FOLDER
"""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.speed.measure import apart, prepared_home, stopwatch
from tasa.config import load_settings
from tasa.core.clock import EARLIEST, LATEST
from tasa.store.db import Database
from tasa.store.events import Events
from tasa.store.home import Home
from tasa.trails.build import Selection, read_trails
from tasa.trails.vocabulary import Vocabulary


def with_pandas(log: Path) -> tuple[float, int]:
    with stopwatch() as elapsed:
        events = pd.read_parquet(log)
        users = events.groupby("activity")["user_id"].nunique()
        known = users[users >= 3].nlargest(200_000).index
        events["id"] = events["activity"].map(pd.Series(np.arange(len(known)) + 1, known)).fillna(0).astype("int32")
        events["time"] = events["timestamp"].astype("int64")
        trails = events.sort_values(["user_id", "time"]).groupby("user_id")[["id", "time"]].agg(list)
        return elapsed(), len(trails)


def with_tasa(home: Path) -> tuple[float, int]:
    with stopwatch() as elapsed, Database() as db:
        Events(Home(load_settings(home=home))).attach(db)
        vocabulary = Vocabulary.build(db, since=EARLIEST, until=LATEST, size=200_000, min_users=3, min_events=1)
        users = sum(len(part.users) for part in read_trails(db, vocabulary, Selection()))
        return elapsed(), users


if __name__ == "__main__":
    home = prepared_home(Path(sys.argv[1]), 500_000)
    theirs, ours = apart(with_pandas, home.with_name("log")), apart(with_tasa, home)
    assert theirs.result == ours.result
    print(f"{Events(Home(load_settings(home=home))).rows:,} events\npandas: {theirs}\ntasa: {ours}")
    print(f"ratio: {theirs.seconds / ours.seconds:.1f}×")
