"""`tasa compare`: the papers' tables, on the user's data."""

from typing import Annotated

from typer import Option

from tasa.cli.building import Flags, with_evaluation
from tasa.cli.options import Features, Files, Json, Labels
from tasa.config import Settings, changed
from tasa.errors import TasaError
from tasa.reporting import terminal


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
    from tasa.comparison.terminal import show_comparison
    from tasa.pipeline import compare, ingest

    chosen = {"models": models or None, "attrnn": attrnn}
    settings = with_evaluation(settings, labels, features)
    settings = changed(settings, comparison={name: value for name, value in chosen.items() if value is not None})
    refused: list[str] = []
    if files or settings.sources or source_flags:
        ingested = ingest.ingest(settings, files or [], source_flags)
        if not ingested.files:
            ingested.raise_if_refused()
        if ingested.refused:
            refused.append(ingest.describe_refused(ingested.refused))
        if not as_json:
            terminal.ingested(ingested)
    try:
        comparison = compare.compare(settings)
    except TasaError as error:
        raise TasaError("\n".join([str(error), *refused])) from None
    (terminal.as_json if as_json else show_comparison)(comparison)
    if refused := comparison.refused + refused:
        raise TasaError("\n".join(refused))
