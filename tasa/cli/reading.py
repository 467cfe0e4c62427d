"""The commands that print what a home holds."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tasa.cli.options import AsOf, Ids, Json, Space, UsersFile
from tasa.config import FileFormat, Settings
from tasa.core.errors import TasaError
from tasa.pipeline.interface import Pipeline
from tasa.reporting import console, terminal
from tasa.store.home import Home

if TYPE_CHECKING:
    import polars as pl

    from tasa.serving.client import Client


def status(settings: Settings, as_json: Json = False) -> None:
    """Show the sources, the champion, and the drift of the last runs."""
    (console.as_json if as_json else terminal.status)(Pipeline(settings).status())


def get(
    settings: Settings,
    ids: Ids = None,
    users: UsersFile = None,
    as_of: AsOf = None,
    space: Space = None,
    as_json: Json = False,
) -> None:
    """Look up users' vectors."""
    _show_vectors(_client(settings, space).get(_listed_users(settings, ids, users), as_of), as_json)


def embed_trail(
    settings: Settings,
    file: Annotated[Path, Argument(help="Events, with the columns of `tasa export events`.")],
    as_of: AsOf = None,
    space: Space = None,
    as_json: Json = False,
) -> None:
    """Embed the events in a file without storing them."""
    from tasa.ingest.lists import read_whole
    from tasa.ingest.table import ROW

    _, rows = read_whole(file, ["timestamp", "activity"], FileFormat())
    _show_vectors(_client(settings, space).embed(rows.drop(ROW), as_of), as_json)


def similar(
    settings: Settings,
    ids: Ids = None,
    k: Annotated[int, Option("-k", min=1, help="How many to find.")] = 10,
    users: UsersFile = None,
    activity: Annotated[str | None, Option(help="Find the activities nearest to this one instead.")] = None,
    space: Space = None,
    as_json: Json = False,
) -> None:
    """Find the users nearest to a user or to a seed audience."""
    if activity is not None and (ids or users):
        raise TasaError("Give users or --activity, not both.")
    client = _client(settings, space)
    found = (
        client.similar(_listed_users(settings, ids, users), k)
        if activity is None
        else client.similar_activities(activity, k)
    )
    if as_json:
        return console.as_json(found.to_dicts())
    console.table(found.columns, ((name, f"{similarity:.4f}") for name, similarity in found.iter_rows()))


def segments(
    settings: Settings,
    k: Annotated[int, Option("-k", min=1, help="How many segments.")] = 8,
    out: Annotated[Path | None, Option(help="Write each user's segment to this .parquet or .csv file.")] = None,
    space: Space = None,
    as_json: Json = False,
) -> None:
    """Group the users, and describe each group by its most over-represented activities."""
    from tasa.serving.output import write_frames

    found = _client(settings, space).segments(k)
    if out:
        write_frames([found.members], out)
    if as_json:
        return console.as_json(found.summary.to_dicts())
    console.table(
        ["Segment", "Users", "Share", "Traits", "Over-represented activities"],
        (
            (
                segment,
                f"{users:,}",
                f"{share:.0%}",
                "; ".join(traits),
                ", ".join(f"{a['name']} ({a['lift']:.1f}×)" for a in activities),
            )
            for segment, users, share, activities, traits in found.summary.iter_rows()
        ),
    )


def _listed_users(settings: Settings, ids: list[str] | None, path: Path | None) -> list[str | None]:
    from tasa.ingest.ids import user_ids
    from tasa.ingest.lists import read_users
    from tasa.store.sources import user_columns

    if not ids and not path:
        raise TasaError("Name some users, or give a file of them with --users.")
    return user_ids(ids or []) + (
        read_users(path, FileFormat(), user_columns(Home(settings))).to_list() if path else []
    )


def _client(settings: Settings, space: str | None) -> "Client":
    from tasa.serving.client import Client

    return Client(settings, space=space)


def _show_vectors(frame: "pl.DataFrame", as_json: bool) -> None:
    rows: list[dict[str, Any]] = frame.to_dicts()
    if as_json:
        return console.as_json(rows)
    for row in rows:
        row["embedding"] = row["embedding"] and " ".join(f"{value:.3f}" for value in row["embedding"][:4]) + " …"
    console.table(frame.columns, (list(row.values()) for row in rows))
