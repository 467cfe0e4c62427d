"""Where shards are mapped and models are trained: in this process, unless Ray is set."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from tasa.config import Settings
from tasa.core.errors import TasaError
from tasa.store.db import ShardMap, map_here

if TYPE_CHECKING:
    from tasa.models.base import Model
    from tasa.training.loop import History, Job


class Cluster:
    map: ShardMap = staticmethod(map_here)

    def fit(self, job: Job, on_step: Callable[[History], None]) -> tuple[Model, History]:
        return job.run(on_step)


@contextmanager
def open_cluster(settings: Settings, scratch: Path) -> Iterator[Cluster]:
    """The workers must see the home, and so `scratch`, at the same path as this process does."""
    if settings.ray.address is None:
        yield Cluster()
        return
    try:
        from tasa.pipeline.on_ray import connect
    except ModuleNotFoundError as error:
        raise TasaError(
            f"`ray.address` is set, but {error.name} is missing. Install tasa with its `ray` extra."
        ) from None
    with connect(settings.ray, scratch) as cluster:
        yield cluster
