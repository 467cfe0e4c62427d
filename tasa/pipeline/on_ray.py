"""One task for each user-hash shard, and Ray Train for training. tasa joins a cluster; it never starts one."""

from __future__ import annotations

import copy
import logging
import os
import sys
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")

import ray
import ray.train
from ray.train.torch import TorchConfig, TorchTrainer

from tasa.config import RaySettings
from tasa.core.errors import TasaError
from tasa.models.base import Model
from tasa.models.devices import best_device
from tasa.pipeline.cluster import Cluster
from tasa.store.db import Database
from tasa.training.loop import History, Job
from tasa.training.resume import CheckpointFile
from tasa.training.workers import DistributedGroup

T = TypeVar("T")
_RETRIES = 3


@contextmanager
def connect(settings: RaySettings, scratch: Path) -> Iterator[Cluster]:
    try:
        ray.init(settings.address, logging_level=logging.WARNING, log_to_driver=False)
    except ConnectionError as error:
        raise TasaError(f"No Ray cluster answers at {settings.address}: {error}") from None
    try:
        with redirect_stdout(sys.stderr):  # Ray prints its news, which must not mix with a command's result
            yield _RayCluster(settings, scratch)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error
    finally:
        ray.shutdown()


class _RayCluster(Cluster):
    def __init__(self, settings: RaySettings, scratch: Path) -> None:
        self._settings = settings
        self._scratch = scratch

    def map(self, work: Callable[..., T], db: Database, shards: Sequence[range], *arguments: Any) -> Iterator[T]:
        remote: Any = ray.remote(max_retries=_RETRIES, num_cpus=1, num_gpus=int(self._settings.gpu))(work)
        shared_db, *shared = map(ray.put, (db, *arguments))
        results = [remote.remote(shared_db, shard, *shared) for shard in shards]
        try:
            while results:
                yield ray.get(results.pop(0))
        finally:
            for result in results:
                ray.cancel(result)

    def fit(self, job: Job, on_step: Callable[[History], None]) -> tuple[Model, History]:
        """If a worker dies, all start again from the last epoch's checkpoint."""
        folder = self._scratch / uuid.uuid4().hex
        earlier = job.earlier and replace(job.earlier, model=copy.deepcopy(job.earlier.model).cpu())
        job = replace(job, earlier=earlier, checkpoints=job.checkpoints or CheckpointFile(folder / "checkpoint"))
        result = CheckpointFile(folder / "result")
        TorchTrainer(
            _train,
            train_loop_config={"job": ray.put(job), "result": result},
            torch_config=TorchConfig(backend="gloo"),  # NCCL cannot add up sparse gradients
            scaling_config=ray.train.ScalingConfig(num_workers=self._settings.workers, use_gpu=self._settings.gpu),
            run_config=ray.train.RunConfig(
                storage_path=str(folder), name="train", failure_config=ray.train.FailureConfig(max_failures=_RETRIES)
            ),
        ).fit()
        trained = result.load()
        if trained is None:
            raise TasaError(f"The workers' model did not reach {folder}. Every node must see the home at that path.")
        model = job.kind(job.sizes, job.options)
        model.load_state_dict(trained[0])
        return model.to(best_device()).eval(), trained[1]


def _train(config: dict[str, Any]) -> None:
    workers = DistributedGroup()
    model, history = ray.get(config["job"]).run(workers=workers)
    if workers.is_main:
        config["result"].save(model.state_dict(), history)
