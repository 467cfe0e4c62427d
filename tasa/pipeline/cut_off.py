"""The two ends of the log in use: the cut-off T, and the retention period that counts back from it."""

from __future__ import annotations

from tasa.core import clock
from tasa.core.clock import DAY, EARLIEST
from tasa.core.errors import NothingStored, TasaError
from tasa.core.progress import log
from tasa.core.wording import counted
from tasa.store.embeddings import Publication
from tasa.store.events import Events
from tasa.store.home import Home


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


def expire(home: Home, *, confirmed: bool = False) -> int:
    """Returns how many events were dropped. Most of the store goes only if that is `confirmed`."""
    if home.settings.events.retention_days is None:
        return 0
    with home.lock():
        events = Events(home)
        horizon = _horizon(home, events)
        rows = events.older_than(horizon)
        count = sum(map(len, rows.values()))
        if count > events.rows / 2 and not confirmed:
            raise TasaError(
                f"`events.retention_days` would drop {count:,} of the {events.rows:,} stored events: those before "
                f"{clock.iso(horizon)}. Nothing was dropped. If that is meant, run `tasa expire`; if not, change it."
            )
        if count:
            events.expire(rows, horizon)
            log.info("Dropped %s from before %s", counted(count, "expired event"), clock.iso(horizon))
    return count


def earliest_kept(home: Home, events: Events) -> int:
    """Ingest leaves out what has expired, for as long as the setting would expire it again."""
    return min(events.state.expired_before, _horizon(home, events))


def _horizon(home: Home, events: Events) -> int:
    days, body = home.settings.events.retention_days, events.state.body
    return EARLIEST if days is None or body is None else body.end - int(days * DAY)
