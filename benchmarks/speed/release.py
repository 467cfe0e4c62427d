"""A whole `tasa run`, and `embed` of one passed-in trail, against an earlier release.

python -m benchmarks.speed.release EARLIER_PYTHON RUNS SET_FOLDER...

Today's `tasa run` is given every attribute. The trail is embedded in the home of the last set.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks.speed.measure import command
from benchmarks.speed.serving import each_timed, serving

_TIME_THE_CLIENT = """
import json, statistics, sys, timeit, tasa
client, trail = tasa.Client(sys.argv[1]), json.loads(sys.argv[2])
print(statistics.median(timeit.repeat(lambda: client.embed(trail), number=1, repeat=100)))
"""


def one_trail(python: str, home: Path, events: Path) -> tuple[float, float]:
    """The median seconds of the client, and of the service."""
    rows = pl.read_parquet(events).head(23).drop("user_id")
    trail = rows.with_columns(pl.col("timestamp").dt.to_string("iso:strict")).to_dicts()
    with serving(home, "tasa", "serve", "--home", str(home), python=python) as request:
        over_http = each_timed(lambda body: request("/v1/embed", body), [{"events": trail}] * 100)[0]
    return float(command(python, "-c", _TIME_THE_CLIENT, home, json.dumps(trail)).result), over_http


def main(earlier: str, runs: str, *folders: str) -> None:
    releases = {sys.executable: ["--attributes", "all"], earlier: []}
    with TemporaryDirectory() as scratch:
        for events in (Path(folder) / "events.parquet" for folder in folders):
            seconds, homes = {python: list[float]() for python in releases}, {}
            for run in range(int(runs)):
                for number, (python, options) in enumerate(releases.items()):
                    homes[python] = home = Path(scratch, f"{events.parent.name}-{run}-{number}")
                    seconds[python].append(
                        command(python, "-m", "tasa", "--home", home, "run", events, *options).seconds
                    )
            ours, theirs = map(median, seconds.values())
            print(f"run, {events.parent.name}: {ours:.1f} s against {theirs:.1f} s: {theirs / ours:.1f}×", flush=True)
        timed = (one_trail(python, home, events) for python, home in homes.items())
        for way, ours, theirs in zip(("client", "HTTP"), *timed, strict=True):
            print(f"one trail, {way}: {ours * 1e3:.1f} ms against {theirs * 1e3:.1f} ms: {theirs / ours:.1f}×")


if __name__ == "__main__":
    main(*sys.argv[1:])
