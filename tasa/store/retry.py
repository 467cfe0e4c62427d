"""Starting again when another writer gets in first."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

import duckdb
from deltalake.exceptions import CommitFailedError

P = ParamSpec("P")
T = TypeVar("T")
_TRIES = 6


def retry_on_conflict(work: Callable[P, T]) -> Callable[P, T]:
    """For work that takes its own snapshot of the tables.

    Erasure deletes files at once, even under a reader. And where the lock does not reach every machine,
    a commit can lose to another.
    """

    @wraps(work)
    def retrying(*args: P.args, **kwargs: P.kwargs) -> T:
        for _ in range(_TRIES - 1):
            try:
                return work(*args, **kwargs)
            except (FileNotFoundError, duckdb.Error, CommitFailedError) as error:
                if not isinstance(error, CommitFailedError) and ".parquet" not in str(error):
                    raise
        return work(*args, **kwargs)

    return retrying
