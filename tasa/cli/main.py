"""The `tasa` command: which commands there are, and how their failures are told."""

import atexit
import gc
import io
import logging
import sys
from collections.abc import Callable
from importlib import metadata
from typing import Annotated

import typer

from tasa.cli import export, reading, services, steps
from tasa.cli.options import ConfigOption, HomeOption, with_shared_options
from tasa.core.errors import explain_failure
from tasa.core.progress import console, log

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
_exports = typer.Typer(no_args_is_help=True, help="Write embeddings, events, activities or dimensions to a file.")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"tasa {metadata.version('tasa')}")
        raise typer.Exit


@app.callback()
def _tasa(
    context: typer.Context,
    home: HomeOption = None,
    config: ConfigOption = None,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Time-aware user embeddings: event logs in, one vector per user out."""
    context.obj = {"home": home, "config": config}


_PANELS: dict[str, list[Callable[..., None]]] = {
    "Build": [
        steps.run,
        steps.init,
        steps.ingest,
        steps.train,
        steps.embed,
        steps.evaluate,
        steps.predict,
        steps.compare,
    ],
    "Read": [reading.status, reading.get, export.join, reading.embed_trail, reading.similar, reading.segments],
    "Operate": [
        services.serve,
        services.up,
        services.demo,
        steps.promote,
        steps.rollback,
        steps.retire,
        steps.forget,
        steps.expire,
    ],
}
for _panel, _commands in _PANELS.items():
    for _command in _commands:
        app.command(rich_help_panel=_panel)(with_shared_options(_command))
for _command in (export.export_embeddings, export.export_events, export.export_activities, export.export_dimensions):
    _exports.command(_command.__name__.removeprefix("export_"))(with_shared_options(_command))
app.add_typer(_exports, name="export", rich_help_panel="Read")


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        console.print(
            record.getMessage(), style="dim" if record.levelno < logging.WARNING else "yellow", soft_wrap=True
        )


def main() -> None:
    # The libraries make millions of objects that live until the end. Searching them for cycles, while they are
    # imported and again at exit, would take a third of a short command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # for a terminal that lacks some of a user's characters
    log.handlers = [_Messages()]
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        app()
    except Exception as error:
        if (message := explain_failure(error)) is None:
            raise
        console.print(f"Error: {message}", style="red", soft_wrap=True)
        sys.exit(1)
