"""Instants are microseconds since the epoch inside tasa, and UTC datetimes at its edges."""

from __future__ import annotations

import time
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
EARLIEST = -(2**62)
LATEST = 2**62


def now() -> int:
    return time.time_ns() // 1000


def to_datetime(instant: int) -> datetime:
    return _EPOCH + timedelta(microseconds=instant)


def iso(instant: int) -> str:
    return to_datetime(instant).isoformat().replace("+00:00", "Z")
