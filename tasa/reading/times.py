"""Times as people and programs write them, to microseconds since the epoch."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import date

import polars as pl
import pyarrow as pa

from tasa.config import DateOrder, FileFormat
from tasa.errors import BadFile, TasaError
from tasa.models.trails import DAY, SECOND
from tasa.reading.ids import as_text

_OLDEST = -2_208_988_800 * SECOND  # 1900: anything earlier is a placeholder
_NEWEST = 253_402_214_400 * SECOND
_EPOCH_UNITS = {"epoch_seconds": SECOND, "epoch_milliseconds": 1000, "epoch_microseconds": 1, "excel": DAY}
_EXCEL_EPOCH = -25_569 * DAY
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
            named = ", ".join(_EPOCH_UNITS)
            raise TasaError(f"time_format {time_format!r} is neither a strftime pattern nor one of {named}") from None

    def _in_zone(self, wall: pl.Series) -> pl.Series:
        """An hour that repeats at a clock change is its first passing; a skipped one keeps the earlier offset."""
        if self.form.timezone == "UTC":
            return wall

        def located(wall: pl.Series) -> pl.Series:
            times = wall.clip(_OLDEST - DAY, _NEWEST + DAY).cast(pl.Datetime("us"))
            return times.dt.replace_time_zone(self.form.timezone, ambiguous="earliest", non_existent="null").dt.epoch()

        return located(wall).fill_null(located(wall - DAY) + DAY)

    def _from_text(self, text: pl.Series) -> pl.Series:
        for zone in (None, "UTC"):  # Arrow reads a column of plain ISO times many times faster than the patterns do
            try:
                text.head(8).to_arrow().cast(pa.timestamp("us", zone))
                return self._from_datetimes(pl.Series(text.to_arrow().cast(pa.timestamp("us", zone))))
            except pa.ArrowInvalid:
                pass
        digits = pl.col("whole").str.len_bytes()
        unit = digits.replace_strict({9: SECOND, 10: SECOND, 12: 1000, 13: 1000, 15: 1, 16: 1}, default=None)
        # Twelve digits that start like a year are yyyymmddhhmm, and not milliseconds in 1976.
        numbers = text.str.replace(r"^([0-9]{15,16})[0-9]{3}$", "$1").str.replace(r"^(?:19|20)[0-9]{10}$", "")
        instants = _from_number(numbers, unit)
        written = text.filter(instants.is_null()).unique().drop_nulls().sort()
        if written.is_empty():
            return instants
        spelled_out = text.replace_strict(written, self._from_words(written), default=None, return_dtype=pl.Int64)
        return instants.fill_null(spelled_out)

    def _from_words(self, written: pl.Series) -> pl.Series:
        text = written.str.normalize("NFKC").str.to_lowercase()
        for pattern, replacement in _REWRITES:
            text = text.str.replace_all(pattern, replacement)
        # Three numbers need separators, or any run of digits would split into a date.
        text = text.set(text.str.contains(r"^\d+(?:[ ./,-]+\d+)?(?:$|[t_:]| \d+:)"), None)
        parts = text.str.extract_groups(_PARTS).struct.unnest()
        wall = self._days(parts, written) * DAY + parts.select(_time_of_day()).to_series()
        east = (_number("east").fill_null(0) * 60 + _number("east_minute").fill_null(0)) * 60 * SECOND
        has_zone = pl.col("utc").is_not_null() | pl.col("sign").is_not_null()
        offset = parts.select(pl.when(pl.col("sign") == "-").then(-east).when(has_zone).then(east)).to_series()
        return (wall - offset).fill_null(self._in_zone(wall))

    def _days(self, parts: pl.DataFrame, written: pl.Series) -> pl.Series:
        a, b, c = (pl.col(name) for name in "abc")
        readings = parts.select(
            ymd=_date(a, b, c),
            dmy=_date(c, b, a),
            mdy=_date(c, a, b),
            year_first=a.str.contains(r"^\d{4}$"),
            named=a.is_in(list(_MONTHS)) | b.is_in(list(_MONTHS)),
        )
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
        raise BadFile(origin, f"{where}, {problem}. One order holds for all: set it to dmy or mdy with {setting}.")


def parse_instant(value: str | date, what: str, timezone: str = "UTC") -> int:
    """A single time, typed as an option or passed by a program."""
    reader = TimeReader(FileFormat(timezone=timezone))
    instant = reader.parse(pl.Series([value.isoformat() if isinstance(value, date) else str(value).strip()]))[0]
    if instant is None or reader.ambiguous:
        raise TasaError(f"{what}: write {value!r} as 2024-03-13 or 2024-03-13T09:30:00Z.")
    return instant


def _number(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Int64, strict=False)


def _from_number(text: pl.Series, unit: pl.Expr) -> pl.Series:
    """The whole part and the fraction are scaled apart, as a float would lose the microseconds."""
    pattern = r"^(?P<whole>[0-9]{1,16})(?:[.,](?P<fraction>[0-9]+))?$"
    parts = text.str.extract_groups(pattern).struct.unnest()
    fraction = ("0." + pl.col("fraction").fill_null("0")).cast(pl.Float64)
    whole = pl.when(_number("whole") <= _NEWEST // unit).then(_number("whole"))
    return parts.select(whole * unit + (fraction * unit).round().cast(pl.Int64)).to_series()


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
