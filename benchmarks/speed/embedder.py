"""`Embedder.fit_transform` against a hand-made table, on the same frames.

python -m benchmarks.speed.embedder HANDMADE_SCRIPT SET_FOLDER...

The script has a function `features` that takes a Polars frame of events.
"""

from __future__ import annotations

import runpy
import sys
from pathlib import Path

import polars as pl

from benchmarks.speed.serving import each_timed
from tasa import Embedder

if __name__ == "__main__":
    peer, totals = runpy.run_path(sys.argv[1])["features"], [0.0, 0.0]
    for folder in map(Path, sys.argv[2:]):
        frames = [pl.read_parquet(folder / "events.parquet")] * 3
        ours, theirs = (each_timed(work, frames)[0] for work in (Embedder().fit_transform, peer))
        totals = [totals[0] + ours, totals[1] + theirs]
        print(f"{folder.name}: {ours:.2f} s against {theirs:.2f} s", flush=True)
    print(f"in all: {totals[0]:.1f} s against {totals[1]:.1f} s: {totals[0] / totals[1]:.2f}× the time")
