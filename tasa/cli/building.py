"""The commands that each run one step. Each imports its step when it runs, so that help and reads stay quick."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tasa.cli.options import AsOf, Features, Files, Flags, Json, Labels, ModelName
from tasa.cli.values import instant
from tasa.config import Settings, changed, find_config, find_home
from tasa.reporting import console, terminal


def init(
    places: Flags,
    source_flags: Flags,
    files: Annotated[list[str], Argument(help="Files, folders or globs.")],
    force: Annotated[bool, Option("--force", help="Overwrite tasa.yaml.")] = False,
) -> None:
    """Write a commented tasa.yaml for these files, and show a few rows as they were understood."""
    from tasa.pipeline.init import init

    proposal = init(
        files, source_flags, find_config(**places) or Path("tasa.yaml"), find_home(places["home"]), force=force
    )
    console.table(
        ["Setting", "Proposed"], ((k, " + ".join(v) if isinstance(v, list) else v) for k, v in proposal.mapping.items())
    )
    if len(proposal.rows):
        console.table(proposal.rows.columns, proposal.rows.iter_rows(), "The first events, as they were understood")
    for problem in proposal.problems[:5]:
        console.line(f"To settle: {problem}")
    console.line(f"Wrote {proposal.path}. Check it, then run `tasa run`.")


def ingest(
    settings: Settings,
    source_flags: Flags,
    files: Files = None,
    replace: Annotated[str | None, Option(metavar="SOURCE", help="Reload a source that was read wrongly.")] = None,
    as_json: Json = False,
) -> None:
    """Check and store events."""
    from tasa.pipeline.ingest import ingest

    summary = ingest(settings, files or [], source_flags, replace)
    (console.as_json if as_json else terminal.ingested)(summary)
    summary.raise_if_refused()


def train(
    settings: Settings,
    model: ModelName = None,
    as_of: AsOf = None,
    fresh: Annotated[bool, Option("--fresh", help="Use no earlier weights.")] = False,
    new_space: Annotated[bool, Option("--new-space", help="Also skip the alignment and the comparison.")] = False,
    as_json: Json = False,
) -> None:
    """Train a model. If it passes the gate, it becomes the champion and everyone is embedded again."""
    from tasa.pipeline import train, upkeep

    settings, until = changed(settings, model={"name": model}), instant(as_of)
    upkeep.tidy(settings)
    summary = train.train(settings, until, fresh=fresh, new_space=new_space)
    (console.as_json if as_json else terminal.trained)(summary)


def embed(
    settings: Settings,
    as_of: AsOf = None,
    full: Annotated[bool, Option("--full", help="Embed everyone.")] = False,
    as_json: Json = False,
) -> None:
    """Embed the new and changed users with the champion. Then fail if a source is silent."""
    from tasa.pipeline import embed, status, upkeep

    summary = embed.embed(settings, instant(as_of), full=full)
    upkeep.tidy(settings)
    (console.as_json if as_json else terminal.embedded)(summary)
    status.check_sources_alive(settings)


def evaluate(
    settings: Settings, file_flags: Flags, labels: Labels = None, features: Features = None, as_json: Json = False
) -> None:
    """Measure the AUC lift that the embeddings bring to each task."""
    from tasa.pipeline.evaluate import evaluate

    summary = evaluate(changed(settings, evaluation={**file_flags, "labels": labels, "features": features}))
    (console.as_json if as_json else terminal.evaluated)(asdict(summary))
    summary.raise_if_refused()
