"""What was typed as an option, read into what the steps take."""

from pathlib import Path

from tasa.config import FileFormat, Settings
from tasa.core import clock
from tasa.core.errors import TasaError
from tasa.store.sources import user_columns


def listed_users(settings: Settings, ids: list[str] | None, path: Path | None) -> list[str | None]:
    from tasa.ingest.ids import user_ids
    from tasa.ingest.lists import read_users

    if not ids and not path:
        raise TasaError("Name some users, or give a file of them with --users.")
    return user_ids(ids or []) + (read_users(path, FileFormat(), user_columns(settings)).to_list() if path else [])


def instant(as_of: str | None) -> int | None:
    """A time far in the future is refused before any long work. The steps check it exactly."""
    from tasa.ingest.times import parse_instant

    return None if as_of is None else clock.refuse_future(parse_instant(as_of, "--as-of"), clock.latest_event())
