"""The cut-off T: a run sees only the events before it."""

from __future__ import annotations

from tasa import clock
from tasa.errors import NothingStored
from tasa.store.embeddings import Publication
from tasa.store.events import Events


def cut_off(as_of: int | None, events: Events, published: Publication | None) -> int:
    """T: as given, or just after the newest event. By default it goes back only if a source was replaced."""
    if events.state.newest is None:
        raise NothingStored
    newest = events.state.newest + 1
    if as_of is not None:
        return clock.refuse_future(as_of, newest)
    if published is None or published.events_rewrites != events.state.rewrites:
        return newest
    return max(newest, published.as_of)
