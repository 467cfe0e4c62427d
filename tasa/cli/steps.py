"""The commands that change a home. Each is one method of `Pipeline`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tasa.cli.options import AsOf, Features, Files, Flags, Ids, Json, Labels, ModelName, Out, UsersFile
from tasa.cli.warm_up import OverlappingPipeline
from tasa.config import Settings, find_config, find_home
from tasa.core.wording import counted, listed
from tasa.pipeline.interface import Pipeline
from tasa.reporting import console


@contextmanager
def _reporting(
    settings: Settings, as_json: bool, step: str | None, kind: type[Pipeline] = Pipeline
) -> Iterator[Pipeline]:
    """Prints the summary of `step`, or with None of every step, even if the command then fails."""
    pipeline = kind(settings, verbose=not as_json)
    try:
        yield pipeline
    finally:
        if as_json and (step is None or step in pipeline.results):
            console.as_json(pipeline.results[step] if step else pipeline.results)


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
        ["Setting", "Proposed", "Runners-up"],
        ((k, _shown(v), ", ".join(proposal.runners_up.get(k, []))) for k, v in proposal.mapping.items()),
    )
    if len(proposal.rows):
        console.table(proposal.rows.columns, proposal.rows.iter_rows(), "The first events, as they were understood")
    for problem in proposal.problems[:8]:
        console.line(f"To settle: {problem}")
    console.line(f"Wrote {proposal.path}. Check it, then run `tasa run`.")


def _shown(setting: object) -> object:
    if isinstance(setting, dict):
        return ", ".join(f"{name} ({kind or 'inferred'})" for name, kind in setting.items())
    return listed(setting, 12).replace(", ", " + ") if isinstance(setting, list) else setting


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
    with _reporting(settings, as_json, None, OverlappingPipeline) as pipeline:
        pipeline.run(files or None, as_of, model=model, labels=labels, features=features, **source_flags)


def ingest(
    settings: Settings,
    source_flags: Flags,
    files: Files = None,
    replace: Annotated[str | None, Option(metavar="SOURCE", help="Reload a source that was read wrongly.")] = None,
    accept: Annotated[bool, Option("--accept", help="Also store what is unlike its source's history.")] = False,
    as_json: Json = False,
) -> None:
    """Check and store events."""
    with _reporting(settings, as_json, "ingest") as pipeline:
        pipeline.ingest(files, replace, replace=bool(replace), accept=accept, **source_flags)


def train(
    settings: Settings,
    model: ModelName = None,
    as_of: AsOf = None,
    fresh: Annotated[bool, Option("--fresh", help="Use no earlier weights.")] = False,
    new_space: Annotated[bool, Option("--new-space", help="Also leave the champion's space.")] = False,
    promote: Annotated[bool, Option(help="Publish it if it passes the gate.")] = True,
    as_json: Json = False,
) -> None:
    """Train a model. If it passes the gate, it becomes the champion and everyone is embedded again."""
    with _reporting(settings, as_json, "train") as pipeline:
        pipeline.train(as_of, model=model, fresh=fresh, new_space=new_space, promote=promote)


def embed(
    settings: Settings,
    as_of: AsOf = None,
    full: Annotated[bool, Option("--full", help="Embed everyone.")] = False,
    as_json: Json = False,
) -> None:
    """Embed the new and changed users with the champion. Then fail if a source is silent."""
    with _reporting(settings, as_json, "embed") as pipeline:
        pipeline.embed(as_of, full=full)


def evaluate(
    settings: Settings, file_flags: Flags, labels: Labels = None, features: Features = None, as_json: Json = False
) -> None:
    """Measure whether the vectors can replace hand-made features, and whether they add to yours."""
    with _reporting(settings, as_json, "evaluate") as pipeline:
        pipeline.evaluate(labels, features, **file_flags)


def predict(settings: Settings, task: str, out: Out, as_json: Json = False) -> None:
    """Score every current user on a task of tasa.yaml, with three reasons each, and print a back-test."""
    with _reporting(settings, as_json, "predict") as pipeline:
        pipeline.predict(task, out)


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
    with _reporting(settings, as_json, "compare") as pipeline:
        pipeline.compare(
            labels, features, models=models or None, attrnn=attrnn, events=files or None, ingest=True, **source_flags
        )


def promote(settings: Settings, version: int, as_json: Json = False) -> None:
    """Publish a registered version, whatever the gate said of it."""
    with _reporting(settings, as_json, "promote") as pipeline:
        pipeline.promote(version)


def retire(settings: Settings, space: str, as_json: Json = False) -> None:
    """Stop serving an earlier space."""
    Pipeline(settings).retire(space)
    if as_json:
        return console.as_json({"retired": space})
    console.line(f"The space {space} is no longer served.")


def rollback(settings: Settings, as_json: Json = False) -> None:
    """Publish the previous champion again, over the current events."""
    with _reporting(settings, as_json, "rollback") as pipeline:
        pipeline.rollback()


def forget(settings: Settings, ids: Ids = None, users: UsersFile = None, as_json: Json = False) -> None:
    """Erase users from the events, the embeddings and their history, for good."""
    with _reporting(settings, as_json, "forget") as pipeline:
        pipeline.forget(ids or [], users)


def expire(settings: Settings, as_json: Json = False) -> None:
    """Drop the events that are past `events.retention_days`, even if that is most of them."""
    count = Pipeline(settings).expire()
    if as_json:
        return console.as_json({"events": count})
    console.line(f"Dropped {counted(count, 'event')}.")
