"""Encoding trails, and the whole `tasa embed --full` command, against pytorch-lifestream's LSTM.

python -m benchmarks.speed.encoding FOLDER PTLS_PYTHON
"""

from __future__ import annotations

import shutil
import sys
from pathlib import Path

import numpy as np

from benchmarks import synthetic
from benchmarks.speed.measure import Measured, apart, command, prepared_home, stopwatch, tasa
from tasa import Client
from tasa.config import load_settings
from tasa.store.events import Events
from tasa.store.home import Home

USERS = 500_000
_SAMPLE = 200_000


def peer(folder: Path, python: str) -> tuple[Measured, int]:
    trails = synthetic.trails(_SAMPLE)
    np.savez(folder / "trails.npz", offsets=trails.offsets, activity=trails.activity, time=trails.time)
    run = command(
        python, Path(__file__).with_name("ptls_encoder.py"), folder / "trails.npz", synthetic.SIZES.activities
    )
    return Measured(float(run.result.split()[-1]), run.gigabytes), len(trails.time)


def encode(home: Path) -> tuple[float, int]:
    trails, fitted = synthetic.trails(_SAMPLE), Client(home).published_run().fitted
    trails = trails.where(trails.activity < fitted.vocabulary.sizes.activities)
    with stopwatch() as elapsed:
        fitted.encode(trails)
        return elapsed(), len(trails.time)


def main(folder: Path, python: str) -> None:
    default = prepared_home(folder, USERS)
    paper = default.with_name("paper")
    if not paper.exists():
        shutil.copytree(default, paper)
        tasa(paper, "train", "--model", "tasa", TASA_MODEL__MAX_STEPS="20")  # speed does not depend on the weights
        tasa(paper, "promote", 2)
    measured, events = peer(folder, python)
    base = events / measured.seconds
    print(f"pytorch-lifestream: {base:,.0f} events/s ({measured})")
    for name, home in (("tasa", paper), ("tasa-plus", default)):
        alone, whole = apart(encode, home), tasa(home, "embed", "--full")
        for what, run, events in (
            ("encode", alone, alone.result),
            ("embed --full", whole, Events(Home(load_settings(home=home))).rows),
        ):
            print(f"{name}, {what}: {events / run.seconds:,.0f} events/s ({run}): {events / run.seconds / base:.1f}×")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
