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
from ray import cloudpickle
from ray.train.torch import TorchConfig, TorchTrainer

from tasa.config import RaySettings
from tasa.core import resources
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
        self.map = self._map

    def _map(self, work: Callable[..., T], db: Database | None, shards: Sequence[Any], *arguments: Any) -> Iterator[T]:
        gpus = int(self._settings.gpu and work.__name__ == "_embed_shard")
        remote: Any = ray.remote(max_retries=_RETRIES, num_cpus=1, num_gpus=gpus)(_on_one_core)
        shared = ray.put(cloudpickle.dumps((work, db, arguments)))
        results = [remote.options(name=work.__name__).remote(shared, shard) for shard in shards]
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


def _on_one_core(shared: bytes, shard: Any) -> Any:
    """A task has one of its node's cores, and as large a share of the memory. The database opens after that is set."""
    resources.use()
    node = resources.resources()
    resources.use(node.memory // node.threads, 1)
    work, db, arguments = cloudpickle.loads(shared)  # from the driver, and never from a file
    return work(db, shard, *arguments)


def _train(config: dict[str, Any]) -> None:
    workers = DistributedGroup()
    model, history = ray.get(config["job"]).run(workers=workers)
    if workers.is_main:
        config["result"].save(model.state_dict(), history)
