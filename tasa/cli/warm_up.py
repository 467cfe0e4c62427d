"""Most of a small `tasa run` is importing libraries. So another process ingests while this one imports for training."""

from __future__ import annotations

import multiprocessing
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from tasa.core.errors import TasaError, explain_failure
from tasa.core.resources import resources
from tasa.pipeline.interface import Pipeline
from tasa.reporting.summaries import IngestSummary


class OverlappingPipeline(Pipeline):
    def ingest(self, *arguments: Any, **named: Any) -> IngestSummary:
        """A fork is safe only before any library has started its threads."""
        home = self._home()
        if sys.platform != "linux" or resources().threads < 2 or {"polars", "duckdb", "torch"} & set(sys.modules):
            return super().ingest(*arguments, **named)
        context = multiprocessing.get_context("fork")
        results, sender = context.Pipe(duplex=False)
        (child := context.Process(target=self._ingest_and_send, args=(sender, arguments, named))).start()
        sender.close()
        import tasa.pipeline.train  # noqa: F401
        from tasa.registry.database import tracking_uri

        # A mistaken command should not wait for MLflow's database, nor leave one behind.
        if not results.poll():
            with suppress(TasaError):
                tracking_uri(home)
        try:
            outcome = results.recv()
        except EOFError:
            raise TasaError("The ingest ended before it was done. What was stored is intact: run it again.") from None
        finally:
            child.join()
        if isinstance(outcome, str):
            raise TasaError(outcome)
        self.results = outcome
        return outcome["ingest"]

    def _ingest_and_send(self, sender: Connection, arguments: tuple[Any, ...], named: dict[str, Any]) -> None:
        try:
            with suppress(KeyboardInterrupt):
                super().ingest(*arguments, **named)
                sender.send(self.results)
        except Exception as error:
            if (message := explain_failure(error)) is None:
                raise
            sender.send(message)
