"""Running models on the CPU's cores or on a GPU."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch

from tasa.core.errors import TasaError
from tasa.core.resources import resources
from tasa.core.trails import Array, Trails
from tasa.models.batches import step_buckets

_GROUP_EVENTS = 100_000
_MAX_THREADS = 8  # more would only queue for the interpreter
_CUDNN_FLAGS = threading.Lock()


def steps_at_once(device: torch.device) -> int:
    """For one call of an LSTM: what stays in a core's cache, or what keeps a GPU busy."""
    return 4_096 if device.type == "cpu" else _GROUP_EVENTS


def each_trail(work: Callable[[Trails], Array], trails: Trails, width: int, device: torch.device) -> Array:
    """A row of `width` from `work` for each trail, and NaN for an empty one, which `work` is never given.

    An LSTM's step is too short to split between cores. So each core takes whole groups of trails, and the groups are
    of like lengths, which leaves next to no padding.
    """
    results = np.full((len(trails), width), np.nan, np.float32)

    def fill(rows: Array) -> None:
        results[rows] = work(trails.take(rows))

    groups, cores = list(step_buckets(trails.lengths, _GROUP_EVENTS)), torch.get_num_threads()
    threads = min(cores, resources().threads, len(groups), _MAX_THREADS) if device.type == "cpu" else 1
    if threads < 2:
        list(map(fill, groups))
        return results
    with using_cores(cores), ThreadPoolExecutor(threads, initializer=_use_cores, initargs=(cores // threads,)) as pool:
        list(pool.map(fill, groups))
    return results


@contextmanager
def using_cores(count: int | None) -> Iterator[None]:
    """At most this many. Afterwards the figure is as it was, for this thread and for those that start later."""
    before = torch.get_num_threads()
    torch.set_num_threads(min(count or before, before))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _use_cores(count: int) -> None:
    torch.get_num_threads()  # a thread's first call adopts the shared figure, and must not come later
    torch.set_num_threads(count)


def best_device() -> torch.device:
    chosen = resources().device or ("cuda" if torch.cuda.is_available() else "cpu")
    if chosen != "cpu" and (torch.device(chosen).index or 0) >= torch.cuda.device_count():
        raise TasaError(f"`resources.device` is {chosen}, but PyTorch finds no such GPU.")
    return torch.device("cuda", torch.cuda.current_device()) if chosen == "cuda" else torch.device(chosen)


def mixed_precision(device: torch.device) -> AbstractContextManager[Any]:
    """bfloat16 has the range of float32, and so needs no loss scaling."""
    is_supported = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast("cuda", torch.bfloat16) if is_supported else nullcontext()


def recurrent(lstm: torch.nn.LSTM, inputs: torch.Tensor, state: Any = None) -> Any:
    """Runs an LSTM in float32. Autocast would give cuDNN float16 whatever was asked for, and no loss is scaled here."""
    if not torch.is_autocast_enabled(inputs.device.type):
        return lstm(inputs, state)
    with torch.autocast(inputs.device.type, enabled=False):
        return lstm(inputs.float(), state and tuple(part.float() for part in state))


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """cuDNN rounds an LSTM's products to TF32 by default, which would make a vector depend on the device.

    Its flags belong to the whole process, so threads take turns.
    """
    if device.type != "cuda":
        yield
        return
    with _CUDNN_FLAGS, torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield
