"""Numbers and times in words."""

from __future__ import annotations


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def span(hours: float | None, suffix: str = "") -> str | None:
    if hours is None:
        return None
    return (f"{hours / 24:,.0f} days" if hours >= 48 else f"{max(hours, 0):.1f} hours") + suffix


def to_the_minute(iso: str) -> str:
    return f"{iso[:10]} {iso[11:16]} UTC"
