"""The commands that write a file."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from tasa.cli.options import AsOf, Flags, Json, Out, Space, UsersFile, Wide
from tasa.config import Settings
from tasa.core.wording import counted
from tasa.pipeline.interface import Pipeline
from tasa.reporting import console


def join(
    settings: Settings,
    file_flags: Flags,
    file: Annotated[Path, Argument(help="Rows with a user and a time.")],
    out: Out,
    wide: Wide = False,
    space: Space = None,
    as_json: Json = False,
) -> None:
    """Append to each row of a file its user's vector as of the row's time."""
    _wrote(Pipeline(settings).join(file, out, wide=wide, space=space, **file_flags), out, as_json)


def export_embeddings(
    settings: Settings,
    out: Out,
    as_of: AsOf = None,
    users: UsersFile = None,
    wide: Wide = False,
    space: Space = None,
    as_json: Json = False,
) -> None:
    """Write the users' vectors."""
    _wrote(Pipeline(settings).export("embeddings", out, as_of=as_of, users=users, wide=wide, space=space), out, as_json)


def export_events(settings: Settings, out: Out, as_json: Json = False) -> None:
    """Write the events as they were understood."""
    _wrote(Pipeline(settings).export("events", out), out, as_json)


def export_activities(settings: Settings, out: Out, wide: Wide = False, as_json: Json = False) -> None:
    """Write each activity's vector, and its learned θ and μ."""
    _wrote(Pipeline(settings).export("activities", out, wide=wide), out, as_json)


def export_dimensions(settings: Settings, out: Out, as_json: Json = False) -> None:
    """Write each dimension's name and leading terms."""
    _wrote(Pipeline(settings).export("dimensions", out), out, as_json)


def _wrote(rows: int, out: Path, as_json: bool) -> None:
    if as_json:
        return console.as_json({"rows": rows, "path": str(out)})
    console.line(f"Wrote {counted(rows, 'row')} to {out}.")
