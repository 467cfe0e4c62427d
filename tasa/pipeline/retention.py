"""Dropping the events that are past the retention period, which counts back from the end of the body of the log."""

from __future__ import annotations

from tasa import clock
from tasa.clock import DAY, EARLIEST
from tasa.config import Settings
from tasa.errors import TasaError
from tasa.progress import log
from tasa.store.events import Events
from tasa.store.home import Home
from tasa.wording import counted


def expire(settings: Settings, *, confirmed: bool = False) -> int:
    """Returns how many events were dropped. Most of the store goes only if that is `confirmed`."""
    if settings.events.retention_days is None:
        return 0
    home = Home(settings.home)
    with home.lock():
        events = Events(home)
        horizon = _horizon(settings, events)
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


def earliest_kept(settings: Settings, events: Events) -> int:
    """Ingest leaves out what has expired, for as long as the setting would expire it again."""
    return min(events.state.expired_before, _horizon(settings, events))


def _horizon(settings: Settings, events: Events) -> int:
    days, body = settings.events.retention_days, events.state.body
    return EARLIEST if days is None or body is None else body.end - int(days * DAY)
