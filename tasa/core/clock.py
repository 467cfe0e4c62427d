"""Instants are microseconds since the epoch inside tasa, and UTC datetimes at its edges."""

from __future__ import annotations

import time
from datetime import UTC, datetime, timedelta

from tasa.core.errors import TasaError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
SECOND = 1_000_000
DAY = 86_400 * SECOND
EARLIEST = -(2**62)
LATEST = 2**62


def now() -> int:
    return time.time_ns() // 1000


def latest_event() -> int:
    """The last time that an event or a label may have: clocks and time zones can be wrong by up to a day."""
    return now() + DAY


def refuse_future(instant: int, *limits: int) -> int:
    """The instant, unless it is later than now and than all of `limits`."""
    if instant > max([now(), *limits]):
        raise TasaError(f"The time {iso(instant)} is in the future.")
    return instant


def to_datetime(instant: int) -> datetime:
    return _EPOCH + timedelta(microseconds=instant)


def iso(instant: int) -> str:
    return to_datetime(instant).isoformat().replace("+00:00", "Z")
