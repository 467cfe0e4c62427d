"""Ingest, training and embedding, at 10 million and at 100 million events with three attributes.

python -m benchmarks.speed.scale FOLDER
"""

from __future__ import annotations

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed.measure import tasa
from benchmarks.synthetic import write_log


def seconds_for(users: int, folder: Path) -> tuple[float, float]:
    with TemporaryDirectory(dir=folder) as scratch:
        log, home = Path(scratch, "log"), Path(scratch, "home")
        events = write_log(log, users, mean=20.2, attributes=True)
        ingest, train = tasa(home, "ingest", log, "--attributes", "all"), tasa(home, "train")
        print(f"{events:,} events of {users:,} users: ingest {ingest}; train and embed {train}", flush=True)
        return ingest.seconds + train.seconds, ingest.cpu_seconds + train.cpu_seconds


if __name__ == "__main__":
    small, large = (seconds_for(users, Path(sys.argv[1])) for users in (500_000, 5_000_000))
    print(f"ten times the data took {large[0] / small[0]:.1f}× the time and {large[1] / small[1]:.1f}× the CPU time")
