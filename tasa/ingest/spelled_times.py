"""Taking apart dates and clock times that are spelled in any of the usual ways."""

from __future__ import annotations

from datetime import datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

import polars as pl

from tasa.core.clock import SECOND

_MONTH_NAMES = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTHS = {"sept": 9} | {name[:n]: month for month, name in enumerate(_MONTH_NAMES, 1) for n in (3, None)}
# Each rewrite brings one family of spellings to "date clock zone", which _PARTS then takes apart.
_REWRITES = [
    (r"\s+", " "),
    (r"^\[(.*)\]$", "$1"),
    (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", ""),
    (r"([0-9])(?:st|nd|rd|th)\b(?: of\b)?", "$1"),
    (r"^((?:19|20)\d\d)([01]\d)([0-3]\d)[t _-]?([0-2]\d)([0-5]\d)([0-5]\d)?(\D.*)?$", "$1-$2-$3 $4:$5:$6$7"),
    (r"^((?:19|20)\d\d)([01]\d)([0-3]\d)([t ].*)?$", "$1-$2-$3$4"),
    (r"( \d\d:\d\d):(\D.*)?$", "$1$2"),
    (r" (\d{1,2}) ?([ap]\.?m\b)", " $1:00$2"),
    (r"^([a-z]+ \d+) (\d+:.*) (\d{4})$", "$1 $3 $2"),
]
_PARTS = (
    r"^(?P<a>\d+|[a-z]+)[ ./,-]*(?P<b>\d+|[a-z]+)[ ./,-]*(?P<c>\d+)\.?"
    r"(?:(?:,? at |[t ,_:]+)(?P<hour>\d{1,2})[:.](?P<minute>[0-5]\d)"
    r"(?:[:.](?P<second>[0-5]\d|60)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?P<utc>z|utc|gmt)?(?:(?P<sign>[+-])(?P<east>\d{1,2}):?(?P<east_minute>[0-5]\d)?(?: [a-z]+| ?[(\[].*)?)?)?$"
)


# A zone's name or abbreviation after the time of day, or before the year as Java and `date` write it.
_NAMED_ZONE = r"(:\d\d(?:[.,]\d+)?(?: ?[AaPp][Mm])?) \[?([A-Z][A-Za-z]+/[\w/+-]+|[A-Z]{2,4}T|MSK|UTC)\]?( \d{4})?$"
_USUAL_ZONES = (
    "America/New_York America/Denver America/Los_Angeles America/Anchorage America/St_Johns Pacific/Honolulu "
    "Europe/London Europe/Lisbon Europe/Berlin Europe/Athens Europe/Moscow Asia/Tokyo Asia/Seoul Asia/Hong_Kong "
    "Asia/Karachi Australia/Sydney Australia/Adelaide Australia/Perth Pacific/Auckland Africa/Johannesburg "
    "Africa/Lagos Africa/Nairobi UTC"
)


def without_zone(written: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each text without its named zone, and that name."""
    written = written.str.normalize("NFKC")
    return written.str.replace(_NAMED_ZONE, "$1$3"), written.str.extract(_NAMED_ZONE, 2)


@cache
def abbreviations(own_zone: str) -> dict[str, int]:
    """Offsets in microseconds. CST and IST mean several things, so they count only in the source's own zone."""
    times = [
        datetime(2024, month, 15, tzinfo=ZoneInfo(zone))
        for zone in (*_USUAL_ZONES.split(), own_zone)
        for month in (1, 7)
    ]
    return {"CDT": -5 * 3600 * SECOND} | {
        f"{t:%Z}": int((t.utcoffset() or timedelta()).total_seconds()) * SECOND for t in times
    }


def take_apart(written: pl.Series) -> pl.DataFrame:
    """For each text: its day if read as `ymd`, `dmy` or `mdy`, whether it has the `year_first` or a `named` month,
    and its `time_of_day` and its zone's `offset` in microseconds. Whatever it does not give is null.
    """
    text = written.str.normalize("NFKC").str.to_lowercase()
    for pattern, replacement in _REWRITES:
        text = text.str.replace_all(pattern, replacement)
    # Three numbers need separators, or any run of digits would split into a date.
    text = text.set(text.str.contains(r"^\d+(?:[ ./,-]+\d+)?(?:$|[t_:]| \d+:)"), None)
    parts = text.str.extract_groups(_PARTS).struct.unnest()

    a, b, c = (pl.col(name) for name in "abc")
    east = (_number("east").fill_null(0) * 60 + _number("east_minute").fill_null(0)) * 60 * SECOND
    has_zone = pl.col("utc").is_not_null() | pl.col("sign").is_not_null()
    return parts.select(
        ymd=_date(a, b, c),
        dmy=_date(c, b, a),
        mdy=_date(c, a, b),
        year_first=a.str.contains(r"^\d{4}$"),
        named=a.is_in(list(_MONTHS)) | b.is_in(list(_MONTHS)),
        time_of_day=_time_of_day(),
        offset=pl.when(pl.col("sign") == "-").then(-east).when(has_zone).then(east),
    )


def _number(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Int64, strict=False)


def _date(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
    """Days since the epoch, or null if there is no such date."""
    short = year.str.contains(r"^\d\d$")
    century = pl.when(short & (year < "70")).then(pl.lit("20")).when(short).then(pl.lit("19")).otherwise(pl.lit(""))
    month = month.replace({name: str(number) for name, number in _MONTHS.items()})
    text = pl.concat_str(century + year, month, day, separator="-")
    return (
        pl.when(text.str.contains(r"^\d{4}-\d\d?-\d\d?$"))
        .then(text)
        .str.to_date("%Y-%m-%d", strict=False)
        .cast(pl.Int64)
    )


def _time_of_day() -> pl.Expr:
    hour = _number("hour").fill_null(0)
    hour = (
        pl.when(pl.col("half").is_null() & ((hour < 24) | ((hour == 24) & (_number("minute") == 0))))
        .then(hour)
        .when(pl.col("half").is_not_null() & (hour <= 12))
        .then(hour % 12 + 12 * (pl.col("half") == "p"))
    )
    seconds = (hour * 60 + _number("minute").fill_null(0)) * 60 + _number("second").fill_null(0)
    microseconds = pl.col("fraction").fill_null("").str.pad_end(6, "0").str.head(6).cast(pl.Int64, strict=False)
    return seconds * SECOND + microseconds
