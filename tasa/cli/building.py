"""The commands that change a home. Each imports its step when it runs, so that help and reads stay quick."""

import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from tasa.cli.options import AsOf, Features, Files, Json, Labels, ModelName
from tasa.config import FileFormat, Settings, changed
from tasa.errors import TasaError
from tasa.loading import find_config, find_home
from tasa.reporting import terminal

Flags = dict[str, Any]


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
    """Ingest, train, embed, and evaluate if there are tasks."""
    from tasa.pipeline import embed, ingest, train, upkeep

    settings, until = with_evaluation(_with_model(settings, model), labels, features), instant(as_of)
    results: dict[str, Any] = {"seconds": {}}

    def step(name: str, work: Callable[[], Any], display: Callable[[Any], None]) -> Any:
        started = time.monotonic()
        results[name] = work()
        results["seconds"][name] = round(time.monotonic() - started, 3)
        if not as_json:
            display(results[name])
        return results[name]

    refused: list[str] = []
    try:
        if files or settings.sources or source_flags:
            ingested = step("ingest", lambda: ingest.ingest(settings, files or [], source_flags), terminal.ingested)
            refused = ingested.refused
            if not ingested.files:
                ingested.raise_if_refused()
        upkeep.expire(settings)
        upkeep.tidy(settings)
        if not step("train", lambda: train.train(settings, until), terminal.trained).promoted:
            step("embed", lambda: embed.embed(settings, until), terminal.embedded)
        if settings.evaluation.has_tasks:
            from tasa.pipeline.evaluate import evaluate

            step(
                "evaluate", lambda: evaluate(settings), lambda done: terminal.evaluated(asdict(done))
            ).raise_if_refused()
    except TasaError as error:
        if refused and ingested.files:
            raise TasaError(f"{error}\n{ingest.describe_refused(refused)}") from None
        raise
    finally:
        if as_json:
            terminal.as_json(results)
    ingest.raise_if_refused(refused)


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
    terminal.table(
        ["Setting", "Proposed"], ((k, " + ".join(v) if isinstance(v, list) else v) for k, v in proposal.mapping.items())
    )
    if len(proposal.rows):
        terminal.table(proposal.rows.columns, proposal.rows.iter_rows(), "The first events, as they were understood")
    for problem in proposal.problems[:5]:
        terminal.line(f"To settle: {problem}")
    terminal.line(f"Wrote {proposal.path}. Check it, then run `tasa run`.")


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
    (terminal.as_json if as_json else terminal.ingested)(summary)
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

    settings, until = _with_model(settings, model), instant(as_of)
    upkeep.expire(settings)
    upkeep.tidy(settings)
    summary = train.train(settings, until, fresh=fresh, new_space=new_space)
    (terminal.as_json if as_json else terminal.trained)(summary)


def embed(
    settings: Settings,
    as_of: AsOf = None,
    full: Annotated[bool, Option("--full", help="Embed everyone.")] = False,
    as_json: Json = False,
) -> None:
    """Embed the new and changed users with the champion."""
    from tasa.pipeline import embed, upkeep

    summary = embed.embed(settings, instant(as_of), full=full)
    upkeep.tidy(settings)
    (terminal.as_json if as_json else terminal.embedded)(summary)


def evaluate(
    settings: Settings, file_flags: Flags, labels: Labels = None, features: Features = None, as_json: Json = False
) -> None:
    """Measure the AUC lift that the embeddings bring to each task."""
    from tasa.pipeline.evaluate import evaluate

    summary = evaluate(with_evaluation(changed(settings, evaluation=file_flags), labels, features))
    (terminal.as_json if as_json else terminal.evaluated)(asdict(summary))
    summary.raise_if_refused()


def rollback(settings: Settings, as_json: Json = False) -> None:
    """Publish the previous champion again, over the current events."""
    from tasa.pipeline.embed import rollback

    (terminal.as_json if as_json else terminal.embedded)(rollback(settings))


def forget(
    settings: Settings,
    ids: Annotated[list[str] | None, Argument(metavar="[USER]...")] = None,
    users: Annotated[Path | None, Option(help="A file of user ids.")] = None,
    as_json: Json = False,
) -> None:
    """Erase users from the events, the embeddings and their history, for good."""
    from tasa.pipeline.upkeep import forget

    summary = forget(settings, listed_users(ids, users))
    if as_json:
        return terminal.as_json(summary)
    terminal.line(
        f"Erased {summary.events:,} events of {summary.users:,} listed users. Their rows are now turned away."
    )


def listed_users(ids: list[str] | None, path: Path | None) -> list[str | None]:
    from tasa.reading.small import read_users, user_ids

    if not ids and not path:
        raise TasaError("Name some users, or give a file of them with --users.")
    return user_ids(ids or []) + (read_users(path, FileFormat()).to_list() if path else [])


def instant(as_of: str | None) -> int | None:
    from tasa import clock
    from tasa.models.trails import DAY
    from tasa.reading.times import parse_instant

    until = None if as_of is None else parse_instant(as_of, "--as-of")
    if until is not None and until > clock.now() + DAY:  # said before any long work; the steps check it exactly
        raise TasaError(f"The time {clock.iso(until)} is in the future.")
    return until


def with_evaluation(settings: Settings, labels: Path | None, features: Path | None) -> Settings:
    files = {name: str(path) for name, path in (("labels", labels), ("features", features)) if path}
    return changed(settings, evaluation=files)


def _with_model(settings: Settings, model: str | None) -> Settings:
    return changed(settings, model={"name": model} if model else None)
