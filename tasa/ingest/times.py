"""Times as people and programs write them, to microseconds since the epoch."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from zoneinfo import available_timezones

import polars as pl
import pyarrow as pa

from tasa.config import DateOrder, FileFormat
from tasa.core.clock import DAY, SECOND
from tasa.core.errors import AmbiguousDates, BadFile, TasaError
from tasa.ingest.ids import as_text, valid_text
from tasa.ingest.spelled_times import abbreviations, take_apart, without_zone

_OLDEST = -2_208_988_800 * SECOND  # 1900: anything earlier is a placeholder
_NEWEST = 253_402_214_400 * SECOND
_EPOCH_UNITS = {"epoch_seconds": SECOND, "epoch_milliseconds": 1000, "epoch_microseconds": 1, "excel": DAY}
_EXCEL_EPOCH = -25_569 * DAY


@dataclass
class TimeReader:
    """Reads the times of one file, and notes what they show about the order of day and month.

    Until the order is known, a date such as 01/02/2024 is read day first. Once the whole file has been through,
    `settle_date_order` says how it must be read.
    """

    form: FileFormat
    shown: dict[DateOrder, str] = field(default_factory=dict)  # a value that only this order can read
    ambiguous: str | None = None
    column: str = ""
    unknown_zone: str | None = None
    has_epochs: bool = False  # which are in UTC, whatever the source's zone

    @property
    def in_doubt(self) -> bool:
        return bool(self.ambiguous and not self.shown and not self.form.date_order)

    def parse(self, column: pl.Series) -> pl.Series:
        """Null where there is no time."""
        self.column = column.name
        if column.dtype in (pl.Datetime, pl.Date):
            instants = self._from_datetimes(column)
        elif self.form.time_format in _EPOCH_UNITS:
            instants = _from_number(as_text(column), pl.lit(_EPOCH_UNITS[self.form.time_format]))
            instants += _EXCEL_EPOCH * (self.form.time_format == "excel")
            instants = self._in_zone((instants + 500) // 1000 * 1000) if self.form.time_format == "excel" else instants
        elif self.form.time_format == "local_epoch":
            instants = self._in_zone(_from_epoch(as_text(column)))
        elif self.form.time_format == "day_numbers":
            instants = self._in_zone(_from_day_numbers(as_text(column)))
        elif self.form.time_format:
            instants = self._from_format(as_text(column), self.form.time_format)
        else:
            instants = self._from_text(as_text(column))
        return instants.set(~instants.is_between(_OLDEST, _NEWEST).fill_null(True), None).alias(column.name)

    def _from_datetimes(self, column: pl.Series) -> pl.Series:
        if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
            return column.dt.epoch("us")
        return self._in_zone(column.dt.epoch("us"))

    def _from_format(self, text: pl.Series, time_format: str) -> pl.Series:
        try:
            return self._from_datetimes(text.str.to_datetime(time_format, time_unit="us", strict=False))
        except pl.exceptions.PolarsError:
            named = ", ".join([*_EPOCH_UNITS, "local_epoch", "day_numbers"])
            raise TasaError(f"time_format {time_format!r} is neither a strftime pattern nor one of {named}") from None

    def _in_zone(self, wall: pl.Series, zone: str | None = None) -> pl.Series:
        """An hour that repeats at a clock change is its first passing; a skipped one keeps the earlier offset."""
        if (zone := zone or self.form.timezone) == "UTC":
            return wall

        def located(wall: pl.Series) -> pl.Series:
            times = wall.clip(_OLDEST - DAY, _NEWEST + DAY).cast(pl.Datetime("us"))
            return times.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null").dt.epoch()

        return located(wall).fill_null(located(wall - DAY) + DAY)

    def _from_text(self, text: pl.Series) -> pl.Series:
        for zone in (None, "UTC"):  # Arrow reads a column of plain ISO times many times faster than the patterns do
            try:
                text.head(8).to_arrow().cast(pa.timestamp("us", zone))
                return self._from_datetimes(pl.Series(text.to_arrow().cast(pa.timestamp("us", zone))))
            except pa.ArrowInvalid:
                pass
        instants = _from_epoch(text)
        self.has_epochs |= instants.count() > 0
        written = text.filter(instants.is_null()).unique().drop_nulls().sort()
        if written.is_empty():
            return instants
        spelled_out = text.replace_strict(written, self._from_words(written), default=None, return_dtype=pl.Int64)
        return instants.fill_null(spelled_out)

    def _from_words(self, written: pl.Series) -> pl.Series:
        bare, zones = without_zone(written)
        parts = take_apart(bare)
        wall = self._days(parts, written) * DAY + parts["time_of_day"]
        instants = (wall - parts["offset"]).fill_null(self._in_zone(wall))
        for zone in zones.drop_nulls().unique().sort():
            if zone in (offsets := abbreviations(self.form.timezone)):
                located = wall - offsets[zone]
            elif "/" in zone and zone in available_timezones():
                located = self._in_zone(wall, zone)
            else:
                self.unknown_zone = zone
                continue
            instants = located.zip_with(zones.eq_missing(zone), instants)
        return instants

    def _days(self, readings: pl.DataFrame, written: pl.Series) -> pl.Series:
        in_question = ~(readings["year_first"] | readings["named"])
        dmy, mdy = readings["dmy"], readings["mdy"]
        orders: list[tuple[DateOrder, pl.Series, pl.Series]] = [("dmy", dmy, mdy), ("mdy", mdy, dmy)]
        for order, mine, other in orders:
            if len(only := written.filter(in_question & mine.is_not_null() & other.is_null())):
                self.shown.setdefault(order, only[0])
        if len(both := written.filter(in_question & (dmy != mdy))):
            self.ambiguous = self.ambiguous or both[0]
        either = pl.coalesce("dmy", "mdy")
        chosen = pl.col(self.form.date_order) if self.form.date_order else either
        return readings.select(pl.when("year_first").then("ymd").when("named").then(either).otherwise(chosen))[:, 0]

    def settle_date_order(self, origin: object, known: DateOrder | None, setting: str) -> DateOrder | None:
        """The order that this file must be read in, given what is `known` of its source; None if it has no bearing."""
        if self.unknown_zone:
            raise BadFile(
                origin,
                f"in the column {self.column!r}, the zone {self.unknown_zone!r} is unknown or has several meanings. "
                "Set `timezone` to a zone that uses it, such as America/Chicago or Asia/Kolkata.",
            )
        if known == "ymd" or not (self.shown or self.ambiguous):
            return known
        where = f"in the column {self.column!r}"
        words = {"dmy": "day first", "mdy": "month first"}
        if known and (contrary := [order for order in self.shown if order != known]):
            problem = f"{self.shown[contrary[0]]!r} is {words[contrary[0]]}, but the other dates are {words[known]}"
        elif len(self.shown) > 1:
            problem = f"{self.shown['dmy']!r} is day first and {self.shown['mdy']!r} is month first"
        elif known or self.shown:
            return known or min(self.shown)
        else:
            problem = f"{self.ambiguous!r} may be day first or month first, and no other date settles it"
        fault = BadFile if self.shown else AmbiguousDates
        raise fault(origin, f"{where}, {problem}. One order holds for all: set it to dmy or mdy with {setting}.")


def parse_instant(value: str | date, what: str, timezone: str = "UTC") -> int:
    """A single time, typed as an option or passed by a program."""
    reader = TimeReader(FileFormat(timezone=timezone))
    instant = reader.parse(
        pl.Series([value.isoformat() if isinstance(value, date) else valid_text(str(value)).strip()])
    )[0]
    if instant is None or reader.ambiguous or reader.unknown_zone:
        raise TasaError(f"{what}: write {value!r} as 2024-03-13 or 2024-03-13T09:30:00Z.")
    return instant


def _from_epoch(text: pl.Series) -> pl.Series:
    """The unit follows from the number of digits."""
    if len(powers := text.filter(text.str.contains(r"^\d\.\d{7,}[eE]\+?\d\d?$")).unique()):  # as BigQuery's API writes
        text = text.replace(powers, [format(Decimal(number), "f") for number in powers])
    digits = pl.col("whole").str.len_bytes()
    unit = digits.replace_strict({9: SECOND, 10: SECOND, 12: 1000, 13: 1000, 15: 1, 16: 1}, default=None)
    # Twelve digits that start like a year are yyyymmddhhmm, and not milliseconds in 1976.
    return _from_number(
        text.str.replace(r"^([0-9]{15,16})[0-9]{3}$", "$1").str.replace(r"^(?:19|20)[0-9]{10}$", ""), unit
    )


def _from_day_numbers(text: pl.Series) -> pl.Series:
    """Days from an unnamed start, which is taken for 1 January 1970, with a fraction or a time of day."""
    parts = text.str.extract_groups(r"^(?P<day>-?\d{1,5}(?:\.\d+)?)(?: (?P<h>\d\d?):(?P<m>\d\d)(?::(?P<s>\d\d))?)?$")
    day, hour, minute, second = parts.struct.unnest().cast(pl.Float64)
    seconds = day * 86_400 + (hour * 3600 + minute * 60 + second.fill_null(0)).fill_null(0)
    return (seconds * SECOND).round().cast(pl.Int64)


def is_time_of_day(column: pl.Series) -> bool:
    text = as_text(column.drop_nulls().head(100))
    return (
        len(text) > 0
        and text.str.contains(r"(?i)^\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?(?: ?[a-z]+|[+-][\d:]+)?$").all()
    )


def joined_times(day: pl.Series, time_of_day: pl.Series) -> pl.Series:
    """A column of dates and one of clock times as one. A row that lacks the clock time is at midnight."""
    days = as_text(day).str.replace(r"[T ]00:00(?::00(?:\.0+)?)?(?:Z|\+00:00)?$", "")
    clock = as_text(time_of_day).str.replace(r"^(?:1899|1900|1970)-\d\d-\d\d[T ]", "")  # as Excel dates a bare time
    return (days + " " + clock).fill_null(days).alias(day.name)


def _from_number(text: pl.Series, unit: pl.Expr) -> pl.Series:
    """The whole part and the fraction are scaled apart, as a float would lose the microseconds."""
    pattern = r"^(?P<whole>[0-9]{1,16})(?:[.,](?P<fraction>[0-9]+))?$"
    parts = text.str.extract_groups(pattern).struct.unnest()
    fraction = ("0." + pl.col("fraction").fill_null("0")).cast(pl.Float64)
    whole = pl.col("whole").cast(pl.Int64)
    whole = pl.when(whole <= _NEWEST // unit).then(whole)
    return parts.select(whole * unit + (fraction * unit).round().cast(pl.Int64)).to_series()
