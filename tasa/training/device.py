"""What differs on a GPU."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import torch

T = TypeVar("T")


def best_device() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")


def mixed_precision(device: torch.device) -> AbstractContextManager[Any]:
    """bfloat16 has the range of float32, and so needs no loss scaling."""
    is_supported = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast("cuda", torch.bfloat16) if is_supported else nullcontext()


def full_precision(device: torch.device) -> AbstractContextManager[Any]:
    """cuDNN rounds an LSTM's products to TF32 by default, which would make a vector depend on the device."""
    return torch.backends.cudnn.flags(enabled=True, allow_tf32=False) if device.type == "cuda" else nullcontext()


def prepared_ahead(items: Iterator[T]) -> Iterator[T]:
    """Makes each item on another thread while the one before it is in use. No item may be None."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item
