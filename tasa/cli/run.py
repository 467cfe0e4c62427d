"""The commands that ingest first and then go on: `tasa run` and `tasa compare`."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Annotated, Any

from typer import Option

from tasa.cli.options import AsOf, Features, Files, Flags, Json, Labels, ModelName
from tasa.cli.values import instant
from tasa.config import Settings, changed
from tasa.core.errors import TasaError
from tasa.reporting import console, terminal


def run(
    settings: Settings,
    source_flags: Flags,
    files: Files = None,
    model: ModelName = None,
    as_of: AsOf = None,
    labels: Labels = None,
    features: Features = None,
    as_json: Json = False,
) -> None:
    """Ingest, train, embed, and evaluate if there are tasks. Then fail if a source is silent."""
    settings = changed(settings, model={"name": model}, evaluation={"labels": labels, "features": features})
    until, step = instant(as_of), _Steps(quiet=as_json)
    try:
        with _ingested(settings, files, source_flags, step):
            from tasa.pipeline import embed, status, train, upkeep

            upkeep.tidy(settings)
            if not step("train", lambda: train.train(settings, until), terminal.trained).promoted:
                step("embed", lambda: embed.embed(settings, until), terminal.embedded)
            if settings.evaluation.has_tasks:
                from tasa.pipeline.evaluate import evaluate

                done = step("evaluate", lambda: evaluate(settings), lambda done: terminal.evaluated(asdict(done)))
                done.raise_if_refused()
            status.check_sources_alive(settings)
    finally:
        if as_json:
            console.as_json(step.results)


def compare(
    settings: Settings,
    source_flags: Flags,
    files: Files = None,
    models: Annotated[list[str] | None, Option("--model", help="Repeat it for each model. By default, all.")] = None,
    labels: Labels = None,
    features: Features = None,
    attrnn: Annotated[bool | None, Option("--attrnn/--no-attrnn", help="Train an RNN for each task.")] = None,
    as_json: Json = False,
) -> None:
    """Ingest, then fit every model and baseline and set them side by side. Publishes nothing."""
    chosen = {"models": models or None, "attrnn": attrnn}
    settings = changed(settings, comparison=chosen, evaluation={"labels": labels, "features": features})
    with _ingested(settings, files, source_flags, _Steps(quiet=as_json)):
        from tasa.pipeline.compare import compare
        from tasa.reporting.comparison_tables import show_comparison

        (console.as_json if as_json else show_comparison)(comparison := compare(settings))
        comparison.raise_if_refused()


class _Steps:
    """Runs a step, and keeps its result and its time. Unless `quiet`, it shows the result at once."""

    def __init__(self, *, quiet: bool) -> None:
        self._quiet = quiet
        self.results: dict[str, Any] = {"seconds": {}}

    def __call__(self, name: str, work: Callable[[], Any], show: Callable[[Any], None]) -> Any:
        started = time.monotonic()
        self.results[name] = work()
        self.results["seconds"][name] = round(time.monotonic() - started, 3)
        if not self._quiet:
            show(self.results[name])
        return self.results[name]


@contextmanager
def _ingested(settings: Settings, files: list[str] | None, flags: Flags, step: _Steps) -> Iterator[None]:
    """The block works on the files that went in. Any that were refused then fail the command."""
    from tasa.pipeline.ingest import describe_refused, ingest, raise_if_refused

    refused: list[str] = []
    if files or settings.sources or flags:
        summary = step("ingest", lambda: ingest(settings, files or [], flags), terminal.ingested)
        refused = summary.refused
        if not summary.files:
            raise_if_refused(refused)
    try:
        yield
    except TasaError as error:
        if refused:
            raise TasaError(f"{error}\n{describe_refused(refused)}") from None
        raise
    raise_if_refused(refused)
