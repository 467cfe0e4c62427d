import numpy as np
import polars as pl
import pyarrow as pa

from tasa.core.schema import BUCKETS, EVENTS
from tasa.store.db import Database
from tasa.store.hashes import buckets_of
from tasa.trails.build import Selection, read_trails
from tasa.trails.vocabulary import Vocabulary


def events_file(path, users, each):
    ids = pl.Series("user_id", np.arange(users)).cast(pl.String)
    rows = pl.DataFrame([ids, pl.Series("bucket", buckets_of(ids))]).sort("bucket")
    rows = rows.join(pl.DataFrame({"timestamp": np.arange(each)}), how="cross")
    pl.concat([pl.DataFrame(EVENTS.empty_table()), rows], how="diagonal_relaxed").cast(
        pl.DataFrame(EVENTS.empty_table()).schema
    ).write_parquet(path)
    return path


def test_the_memory_for_chosen_users_does_not_grow_with_the_others_events(tmp_path):
    chosen = pa.array([*map(str, range(500)), *(f"stranger {n}" for n in range(2 * BUCKETS))])
    with Database(tmp_path) as db:
        # Without spilling. Each thread has buffers of its own.
        db._connection.execute("SET memory_limit = '100MB'; SET temp_directory = ''; SET threads = 2")
        db.view_parts("events", [events_file(tmp_path / "events.parquet", 100_000, 20)], EVENTS)
        (part,) = read_trails(db, Vocabulary.of(), Selection(users=chosen))
    assert sorted(map(int, part.users.to_pylist())) == list(range(500))
    assert (part.trails.lengths == 20).all()
