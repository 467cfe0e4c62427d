"""The one training loop: seeded, with early stopping on held-out users, a budget, and a checkpoint per epoch."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from tasa.core.options import Options, Sizes
from tasa.core.resources import prepared_ahead, resources
from tasa.core.trails import Corpus
from tasa.models.adam import Adam
from tasa.models.base import Earlier, Model
from tasa.models.devices import best_device, mixed_precision, using_cores
from tasa.training.workers import SINGLE_PROCESS, WorkerGroup

log = logging.getLogger("tasa")
Tensors = dict[str, Tensor]
_MAX_GRADIENT_NORM = 5.0


@dataclass
class History:
    """One loss per epoch. The held-out loss is NaN where there are no held-out trails."""

    train_loss: list[float] = field(default_factory=list)
    held_out_loss: list[float] = field(default_factory=list)
    steps: int = 0
    seconds: float = 0.0
    epochs_done: float = 0.0  # for progress bars: within the first epoch its length is not known

    @property
    def epochs_since_best(self) -> int:
        losses = np.array(self.held_out_loss)
        return 0 if np.isnan(losses).all() else len(losses) - 1 - int(np.nanargmin(losses))

    def is_spent(self, options: Options) -> bool:
        return self.steps >= options.max_steps or self.seconds > 60 * (options.max_minutes or math.inf)


class Checkpoints(Protocol):
    def load(self) -> tuple[Tensors, History] | None: ...

    def save(self, tensors: Tensors, history: History) -> None: ...


@dataclass(frozen=True)
class Job:
    kind: type[Model]
    sizes: Sizes
    options: Options
    corpus: Corpus
    earlier: Earlier | None = None
    checkpoints: Checkpoints | None = None

    def run(
        self, on_step: Callable[[History], None] = lambda history: None, workers: WorkerGroup = SINGLE_PROCESS
    ) -> tuple[Model, History]:
        """A run that resumes from a checkpoint ends with the weights of an undisturbed one."""
        # A group shares out each batch, so that it takes the steps that one process would.
        options = replace(self.options, batch_size=math.ceil(self.options.batch_size / workers.size))
        device = best_device()
        with torch.random.fork_rng(devices=[device] * (device.type == "cuda")), using_cores(resources().threads):
            torch.manual_seed(options.seed)
            model = self.kind(self.sizes, options)
            with using_cores(1), threadpool_limits(1, "blas"):  # it shares out whole blocks and groups of trails
                model.prepare(self.corpus, self.earlier)
            model.to(device)
            with using_cores(model.training_cores):
                history = _descend(model, self.corpus, self.checkpoints, on_step, workers)
            torch.manual_seed(options.seed)
            model.eval()
            model.finish(self.corpus)
        return model, history


def fit(
    kind: type[Model], sizes: Sizes, options: Options, corpus: Corpus, *, earlier: Earlier | None = None
) -> tuple[Model, History]:
    """Train a new model in this process."""
    return Job(kind, sizes, options, corpus, earlier).run()


def _descend(
    model: Model,
    corpus: Corpus,
    checkpoints: Checkpoints | None,
    on_step: Callable[[History], None],
    workers: WorkerGroup,
) -> History:
    options, device = model.options, model.device
    optimiser = Adam([weight for weight in model.parameters() if weight.requires_grad], options.learning_rate)
    history, best = History(), _copy(model.state_dict())
    if checkpoints and (saved := checkpoints.load()):
        tensors, history = saved
        log.info("Resuming after epoch %d", len(history.train_loss))
        model.load_state_dict(_under("model", tensors))
        for name, tensor in optimiser.state().items():
            tensor.copy_(tensors[f"adam/{name}"])
        best = _under("best", tensors)
    objective = workers.objective(model)

    for epoch in range(len(history.train_loss), options.epochs):
        if not workers.all(not history.is_spent(options) and history.epochs_since_best < options.patience):
            break
        model.train()
        losses = []
        started = time.monotonic() - history.seconds
        batches = _epoch(model, corpus, epoch, workers)
        batches = prepared_ahead(batches) if device.type == "cuda" else batches
        while workers.all((batch := None if history.is_spent(options) else next(batches, None)) is not None):
            with mixed_precision(device):
                loss = objective(batch)
            losses.append(_step(optimiser, loss))
            history.steps += 1
            history.seconds = time.monotonic() - started
            history.epochs_done = epoch + min(1, len(losses) * epoch / max(1, history.steps - len(losses)))
            on_step(history)
        if not losses:
            break
        history.train_loss.append(float(torch.stack(losses).mean()))
        history.held_out_loss.append(_held_out_loss(model, corpus))
        if history.epochs_since_best == 0:
            best = _copy(model.state_dict())
        if checkpoints and workers.is_main:
            parts = {"model": model.state_dict(), "best": best, "adam": optimiser.state()}
            checkpoints.save({f"{part}/{k}": v for part, named in parts.items() for k, v in named.items()}, history)
    model.load_state_dict(best)
    return history


def _epoch(model: Model, corpus: Corpus, epoch: int, workers: WorkerGroup) -> Iterator[Any]:
    rng = np.random.default_rng([model.options.seed, epoch])
    torch.manual_seed(int(rng.integers(2**31)) + workers.rank)
    for shard in rng.permutation(len(corpus.shards)):
        yield from model.batches(workers.share(corpus.shards[shard]), corpus.end, rng)


@torch.no_grad()
def _held_out_loss(model: Model, corpus: Corpus) -> float:
    """Every epoch is scored on the same batches and the same sampled candidates."""
    model.eval()
    torch.manual_seed(model.options.seed)
    batches = model.batches(corpus.held_out, corpus.end, np.random.default_rng(model.options.seed))
    losses = [float(model.loss(batch)) for batch in batches]
    return float(np.mean(losses)) if losses else math.nan


def _step(optimiser: Adam, loss: Tensor) -> Tensor:
    loss.backward()
    dense = [weight for weight in optimiser.weights if weight.grad is not None and not weight.grad.is_sparse]
    nn.utils.clip_grad_norm_(dense, _MAX_GRADIENT_NORM)
    optimiser.step()
    return loss.detach()


def _copy(tensors: Tensors) -> Tensors:
    return {name: tensor.clone() for name, tensor in tensors.items()}


def _under(prefix: str, tensors: Tensors) -> Tensors:
    return {name.removeprefix(f"{prefix}/"): value for name, value in tensors.items() if name.startswith(f"{prefix}/")}
