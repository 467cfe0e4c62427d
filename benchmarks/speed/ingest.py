"""A whole `tasa ingest` of 20 million events, against DuckDB reading, hashing, sorting and writing them.

python -m benchmarks.speed.ingest FOLDER [RUNS]
"""

from __future__ import annotations

import shutil
import sys
from pathlib import Path
from statistics import median

import duckdb
import polars as pl

from benchmarks.speed.measure import apart, stopwatch, tasa
from benchmarks.synthetic import write_log

_USERS = 865_000
_COPY = """COPY (
    SELECT *, hash(user_id) % 65536 AS bucket, hash(timestamp, activity) AS content_hash
    FROM '{path}' ORDER BY bucket, user_id, timestamp
) TO '{out}' (DICTIONARY_SIZE_LIMIT 0)"""  # with dictionaries, DuckDB takes seven times as long over this log


def with_duckdb(path: Path) -> tuple[float, None]:
    with stopwatch() as elapsed:
        connection = duckdb.connect()
        connection.execute("SET enable_progress_bar = false")
        connection.execute(_COPY.format(path=path, out=path.with_name("duckdb.parquet")))
        return elapsed(), None


def main(folder: Path, runs: int) -> None:
    if not (folder / "log.csv").exists():
        write_log(folder / "parts", _USERS)
        pl.scan_parquet(folder / "parts").sink_parquet(folder / "log.parquet")
        pl.scan_parquet(folder / "parts").sink_csv(folder / "log.csv")
    for path in (folder / "log.parquet", folder / "log.csv"):
        pairs = []
        for _ in range(runs):
            shutil.rmtree(folder / "home", ignore_errors=True)
            pairs.append((tasa(folder / "home", "ingest", path).seconds, apart(with_duckdb, path).seconds))
        ours, theirs = map(median, zip(*pairs, strict=True))
        print(f"{path.suffix}: {ours:.1f} s against {theirs:.1f} s: {ours / theirs:.1f}× the time", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 3)
