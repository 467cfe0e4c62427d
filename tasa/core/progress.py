"""Progress bars on a terminal; elsewhere, such as in a task's log, a line now and then."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

T = TypeVar("T")
console = Console(stderr=True, markup=False, highlight=False, emoji=False)
log = logging.getLogger("tasa")
_SECONDS_BETWEEN_LINES = 30


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes how much is done so far."""
    last_line = time.monotonic()
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(description, total=total)

        def report(done: float) -> None:
            nonlocal last_line
            bar.update(task, completed=done)
            if not console.is_terminal and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
                log.info("%s: %s", description, f"{done / total:.0%}" if total else f"{done:,.0f}")
                last_line = time.monotonic()

        yield report


def track(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    with progress(description, total) as report:
        for done, item in enumerate(items, 1):
            yield item
            report(done)
