"""Each measurement runs in a process of its own, so that its peak memory is its own."""

from __future__ import annotations

import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.synthetic import write_log


@dataclass(frozen=True)
class Measured:
    seconds: float
    gigabytes: float
    result: Any = None
    cpu_seconds: float = 0.0

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.gigabytes:.2f} GB"


@contextmanager
def stopwatch() -> Iterator[Callable[[], float]]:
    started = time.perf_counter()
    yield lambda: time.perf_counter() - started


def apart(work: Callable[..., tuple[float, Any]], *arguments: Any) -> Measured:
    """`work` times itself, to leave out its set-up, and returns the seconds and a result."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_with_peak, work, arguments).result()


def _with_peak(work: Callable[..., tuple[float, Any]], arguments: Sequence[Any]) -> Measured:
    seconds, result = work(*arguments)
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return Measured(seconds, int(peak.split()[1]) / 2**20, result)


def command(*words: Any, **environment: str) -> Measured:
    """A whole command, start-up included. The result is what it printed."""
    with stopwatch() as elapsed:
        process = subprocess.Popen(
            list(map(str, words)), stdout=subprocess.PIPE, text=True, env=os.environ | environment
        )
        printed = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError(f"{words} failed")
        return Measured(elapsed(), usage.ru_maxrss / 2**20, printed, usage.ru_utime + usage.ru_stime)


def tasa(home: Path, *words: Any, **environment: str) -> Measured:
    return command(sys.executable, "-m", "tasa", "--home", home, *words, **environment)


def prepared_home(folder: Path, users: int) -> Path:
    """A home with this many generated users and the default model. It is kept, and other benchmarks reuse it."""
    home = folder / f"{users}" / "home"
    if not (home / "embeddings").exists():
        write_log(home.with_name("log"), users)
        tasa(home, "run", home.with_name("log"), TASA_MODEL__MAX_STEPS="500")  # speed does not depend on the weights
    return home
