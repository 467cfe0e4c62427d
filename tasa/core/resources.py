"""The memory, threads and device that this process may use (by default the machine's, or its container's)."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import psutil

T = TypeVar("T")
_MAX_THREADS = 8  # more would only queue for the interpreter
_CGROUP = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Resources:
    memory: int  # bytes
    threads: int
    device: str | None = None  # None is a GPU if there is one


_chosen: Resources | None = None


def resources() -> Resources:
    return _chosen or _machine()


def use(memory: int | None = None, threads: int | None = None, device: str | None = None) -> None:
    """From now on, for the whole process. What is None is the machine's."""
    global _chosen
    _chosen = Resources(memory or _machine().memory, threads or _machine().threads, device)


@cache
def _machine() -> Resources:
    memory, threads = (
        psutil.virtual_memory().total,
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1,
    )
    for limit in (_numbers("memory.max"), _numbers("memory/memory.limit_in_bytes")):
        memory = min([memory, *limit])
    for quota in (_numbers("cpu.max"), _numbers("cpu/cpu.cfs_quota_us") + _numbers("cpu/cpu.cfs_period_us")):
        if len(quota) == 2:
            threads = min(threads, math.ceil(quota[0] / quota[1]))
    return Resources(memory, threads)


def _numbers(name: str) -> list[int]:
    """Of a control group's file, in version 2 or 1. A limit that is not set is `max` or -1."""
    with suppress(OSError):
        return [int(word) for word in (_CGROUP / name).read_text().split() if word.isdigit()]
    return []


def prepared_ahead(items: Iterator[T]) -> Iterator[T]:
    """Makes each item on another thread while the one before it is in use. No item may be None."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item


def in_parallel(work: Callable[..., T], *arguments: Iterable[Any]) -> list[T]:
    """`map` on threads, for work that spends its time in libraries."""
    with ThreadPoolExecutor(min(resources().threads, _MAX_THREADS)) as pool:
        return list(pool.map(work, *arguments))
