"""Numbers and times in words."""

from __future__ import annotations

from collections.abc import Sequence

from tasa.core.clock import DAY, SECOND

_UNITS = (("days", DAY), ("hours", 3600 * SECOND), ("minutes", 60 * SECOND), ("seconds", SECOND))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def span(hours: float | None, suffix: str = "") -> str | None:
    if hours is None:
        return None
    return (f"{hours / 24:,.0f} days" if hours >= 48 else f"{max(hours, 0):.1f} hours") + suffix


def to_the_minute(iso: str) -> str:
    return f"{iso[:10]} {iso[11:16]} UTC"


def listed(names: Sequence[str], most: int = 20) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def in_words(microseconds: float) -> str:
    """Rounded to two or more of the largest unit that fits."""
    name, unit = next(((name, unit) for name, unit in _UNITS if microseconds >= 2 * unit), _UNITS[-1])
    return f"{max(2, round(microseconds / unit))} {name}"
