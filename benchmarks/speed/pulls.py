"""A daily pull of 1% from a table of 10 million rows, against the first pull, in Delta and in PostgreSQL.

python -m benchmarks.speed.pulls POSTGRES_URL

It makes the table `tasa_benchmark` there, and drops it. The times are of `Pipeline.ingest`, once all is imported.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
import psycopg

from benchmarks import synthetic
from benchmarks.speed.measure import stopwatch
from tasa import Pipeline


def pulls(name: str, log: pl.DataFrame, add: Callable[[pl.DataFrame], Any], home: Path, **source: Any) -> None:
    seconds = []
    for rows in (log.head(-len(log) // 100), log.tail(len(log) // 100)):
        add(rows)
        with stopwatch() as elapsed:
            assert Pipeline(home).ingest(**source).stored == len(rows)
            seconds.append(elapsed())
    print(f"{name}: first {seconds[0]:.1f} s, daily {seconds[1]:.2f} s: {seconds[1] / seconds[0]:.3f}", flush=True)


def main(url: str, folder: Path) -> None:
    log = synthetic.frame(synthetic.trails(435_000))
    Pipeline(folder / "warm").ingest(log.head(100))
    pulls(
        "Delta",
        log,
        lambda rows: rows.write_delta(folder / "lake", mode="append"),
        folder / "a",
        events=folder / "lake",
    )
    with psycopg.connect(url, autocommit=True) as connection:

        def add(rows: pl.DataFrame) -> None:
            with connection.cursor().copy("COPY tasa_benchmark FROM STDIN (FORMAT csv)") as copy:
                for part in rows.iter_slices(500_000):
                    copy.write(part.write_csv(include_header=False))
            connection.execute("VACUUM ANALYZE tasa_benchmark")

        connection.execute("CREATE TABLE tasa_benchmark (user_id text, timestamp timestamptz, activity text)")
        try:
            connection.execute("CREATE INDEX ON tasa_benchmark (timestamp)")
            pulls("PostgreSQL", log, add, folder / "b", url=url, table="tasa_benchmark")
        finally:
            connection.execute("DROP TABLE tasa_benchmark")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
