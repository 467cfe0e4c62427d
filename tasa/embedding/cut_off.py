"""The cut-off T: a run sees only the events before it."""

from __future__ import annotations

from tasa import clock
from tasa.errors import NothingStored, TasaError
from tasa.store.embeddings import Publication
from tasa.store.events import Events


def cut_off(as_of: int | None, events: Events, published: Publication | None) -> int:
    """T: as given, or just after the body of the log.

    By default it stays at the published T while that is near the body or was asked for by name, so that erasing the
    newest user does not move it back. It goes back if the events that had carried it far ahead do not count any more.
    """
    if not events.rows:
        raise NothingStored
    if as_of is not None:
        return clock.refuse_future(as_of)
    if (body := events.state.body) is None:
        raise TasaError("Every stored event is dated in the future. Check the source's `timezone`.")
    if published is None or published.as_of > clock.now():
        return body.end + 1
    is_near = published.as_of <= body.end + body.long_gap
    return max(body.end + 1, published.as_of) if is_near or published.as_of == published.chosen_as_of else body.end + 1
