"""The embedding step of a day on which 1% of a million users were active, against embedding everyone.

python -m benchmarks.speed.daily FOLDER
"""

from __future__ import annotations

import sys
from pathlib import Path

import polars as pl

from benchmarks import synthetic
from benchmarks.speed.measure import apart, prepared_home, stopwatch, tasa
from tasa.config import load_settings
from tasa.store.events import Events
from tasa.store.home import Home

USERS = 1_000_000


def embedding_step(home: Path, full: bool) -> tuple[float, int]:
    """The imports are start-up; loading the model and logging to MLflow are not."""
    import mlflow.store.tracking.sqlalchemy_store  # noqa: F401

    import tasa.embedding.fitted
    import tasa.models.plus.model  # noqa: F401
    from tasa.pipeline.embed import embed

    with stopwatch() as elapsed:
        users = embed(Home(load_settings(home=home)), full=full).statistics["users"]
        return elapsed(), users


def deliver_a_day(home: Path) -> Path:
    newest = Events(Home(load_settings(home=home))).end
    day = synthetic.frame(synthetic.trails(USERS // 100, mean=3)).with_columns(
        user_id="u" + (pl.col("user_id").str.tail(9).cast(pl.Int64) * 100).cast(pl.String).str.zfill(9),
        timestamp=(newest + pl.int_range(1, pl.len() + 1) * 1_000_000).cast(pl.Datetime("us", "UTC")),
    )
    day.write_parquet(path := home.with_name("day.parquet"))
    return path


if __name__ == "__main__":
    home = prepared_home(Path(sys.argv[1]), USERS)
    tasa(home, "ingest", deliver_a_day(home))
    daily, full = apart(embedding_step, home, False), apart(embedding_step, home, True)
    print(f"daily, {daily.result:,} users: {daily}\nfull, {full.result:,} users: {full}")
    print(f"ratio: {full.seconds / daily.seconds:.1f}×")
