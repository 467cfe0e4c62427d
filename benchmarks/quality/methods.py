"""The rows of the table. A method reads a file of events, writes a file of embeddings, and says how long it took."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks.quality import peers

Seconds = dict[str, float]
Method = Callable[[Path, Path, int], Seconds]

FIT = "fit and embed"
WHOLE = "whole command"


def methods(coles_python: Path | None) -> dict[str, Method]:
    return {
        "tasa": partial(product, "tasa"),
        "cbow": partial(in_process, peers.cbow),
        "aggregates": partial(in_process, peers.aggregates),
        **({"coles": partial(coles, coles_python)} if coles_python else {}),
        "tfidf-svd": partial(in_process, peers.tfidf_svd),
        "tasa-plus": partial(product, "tasa-plus"),
    }


def in_process(embed: Callable[[pl.DataFrame, int], pl.DataFrame], events: Path, out: Path, seed: int) -> Seconds:
    table = pl.read_parquet(events)
    started = time.perf_counter()
    embeddings = embed(table, seed)
    seconds = time.perf_counter() - started
    embeddings.write_parquet(out)
    return {FIT: seconds}


def product(model: str, events: Path, out: Path, seed: int, **settings: str) -> Seconds:
    """What a user gets from the command line. Its `train` step builds the trails, fits, embeds and publishes."""
    tasa = Path(sys.executable).with_name("tasa")
    settings |= {"TASA_HOME": str(out.parent / "home"), "TASA_MODEL__SEED": str(seed)}
    run = partial(output_of, folder=out.parent, **settings)
    started = time.perf_counter()
    steps = json.loads(run(tasa, "run", events, "--model", model, "--json"))["seconds"]
    whole = time.perf_counter() - started
    run(tasa, "export", "embeddings", out)
    # The scorer gives zeros to a user who is missing, but cannot read a null.
    pl.read_parquet(out.read_bytes()).drop_nulls("embedding").write_parquet(out)
    return {FIT: steps["train"], WHOLE: whole}


def coles(python: Path, events: Path, out: Path, seed: int) -> Seconds:
    printed = output_of(python, Path(__file__).with_name("coles.py"), events, out, seed, folder=out.parent)
    return {FIT: float(printed.split()[-1])}


def output_of(*command: object, folder: Path, **variables: str) -> str:
    """Run in `folder`, and with no TASA_ variables but those given, so that the caller's settings play no part."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TASA_")} | variables
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)} failed:\n{done.stderr}")
    return done.stdout
