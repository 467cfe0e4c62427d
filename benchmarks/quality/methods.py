"""The rows of the table. A method reads a file of events, writes a file of embeddings, and says how long it took."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.quality import peers
from tasa import Embedder

Method = Callable[[Path, Path, int], float]


def methods(handmade: Path | None, coles_python: Path | None, coles_minutes: float) -> dict[str, Method]:
    coles = Path(__file__).with_name("coles.py")
    return {
        "aggregates": partial(in_process, peers.aggregates),
        **({"coles": lambda *given: _timed(coles_python, coles, *given, coles_minutes)} if coles_python else {}),
        "tfidf-svd": partial(in_process, peers.tfidf_svd),
        **(
            {"hand-made": lambda events, out, _: _timed(sys.executable, handmade, events.parent, out)}
            if handmade
            else {}
        ),
        "automatic": partial(in_process, peers.automatic),
        "tasa-plus": partial(in_process, embedder),
    }


def in_process(embed: Callable[[pl.DataFrame, int], pl.DataFrame], events: Path, out: Path, seed: int) -> float:
    table = pl.read_parquet(events)
    started = time.perf_counter()
    embeddings = embed(table, seed)
    seconds = time.perf_counter() - started
    embeddings.write_parquet(out)
    return seconds


def embedder(events: pl.DataFrame, seed: int, **settings: Any) -> pl.DataFrame:
    """The vectors of `tasa run --attributes all`."""
    return Embedder(seed=seed, **settings).fit_transform(events).select("user_id", "embedding")


def _timed(*command: object) -> float:
    """Run a peer that prints its seconds last."""
    print(printed := output_of(*command), file=sys.stderr)
    return float(printed.split()[-1])


def output_of(*command: object, folder: Path | None = None, **variables: str) -> str:
    """Run with no TASA_ variables but those given, so that the caller's settings play no part."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TASA_")} | variables
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)} failed:\n{done.stderr}")
    return done.stdout
