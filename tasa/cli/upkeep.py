"""The commands that undo: rollback and erasure."""

from tasa.cli.options import Ids, Json, UsersFile
from tasa.config import Settings
from tasa.core.wording import counted
from tasa.reporting import console, terminal


def rollback(settings: Settings, as_json: Json = False) -> None:
    """Publish the previous champion again, over the current events."""
    from tasa.pipeline.embed import rollback

    (console.as_json if as_json else terminal.embedded)(rollback(settings))


def forget(
    settings: Settings,
    ids: Ids = None,
    users: UsersFile = None,
    as_json: Json = False,
) -> None:
    """Erase users from the events, the embeddings and their history, for good."""
    from tasa.pipeline.upkeep import forget

    summary = forget(settings, ids or [], users)
    if as_json:
        return console.as_json(summary)
    console.line(summary.describe())


def expire(settings: Settings, as_json: Json = False) -> None:
    """Drop the events that are past `events.retention_days`, even if that is most of them."""
    from tasa.pipeline.cut_off import expire

    count = expire(settings, confirmed=True)
    console.as_json({"events": count}) if as_json else console.line(f"Dropped {counted(count, 'event')}.")
