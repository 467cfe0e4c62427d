"""The commands that write a file."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from tasa.cli.options import AsOf, Flags, Json, Out, Space, UsersFile, Wide
from tasa.config import FileFormat, Settings, validated
from tasa.core.wording import counted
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
    from tasa.pipeline.export import join_file

    form = validated(FileFormat, file_flags, "Bad option")
    _wrote(join_file(settings, file, out, form, wide=wide, space=space), out, as_json)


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
    from tasa.pipeline.export import export_embeddings

    _wrote(export_embeddings(settings, out, as_of=as_of, users=users, wide=wide, space=space), out, as_json)


def export_events(settings: Settings, out: Out, as_json: Json = False) -> None:
    """Write the events as they were understood."""
    from tasa.pipeline.export import export_events

    _wrote(export_events(settings, out), out, as_json)


def export_activities(settings: Settings, out: Out, wide: Wide = False, as_json: Json = False) -> None:
    """Write each activity's vector, and its learned θ and μ."""
    from tasa.pipeline.export import export_activities

    _wrote(export_activities(settings, out, wide=wide), out, as_json)


def _wrote(rows: int, out: Path, as_json: bool) -> None:
    if as_json:
        return console.as_json({"rows": rows, "path": str(out)})
    console.line(f"Wrote {counted(rows, 'row')} to {out}.")
