from datetime import UTC, datetime

import polars as pl
import pytest

from tasa.config import FileFormat
from tasa.core import clock
from tasa.core.errors import BadFile
from tasa.ingest.lists import read_times
from tasa.ingest.times import TimeReader

AFTERNOON = datetime(2024, 3, 13, 15, 4, 5, tzinfo=UTC)


def read(*values, **form):
    instants = read_times(pl.Series("when", values), "log.csv", FileFormat(**form))
    return [clock.to_datetime(instant) for instant in instants]


@pytest.mark.parametrize(
    "written",
    [
        "2024-03-13T15:04:05Z",
        "2024-03-13 15:04:05",
        "2024-03-13T20:34:05+05:30",
        "2024-03-13T07:04:05-0800",
        "2024-03-13 16:04:05+01",
        "2024-03-13 15:04:05 UTC",
        "2024-03-13 15:04:05.000000000 +0000 UTC",
        "2024-03-13T16:04:05+01:00[Europe/Paris]",
        "2024/3/13 15:04:05",
        "20240313T150405Z",
        "20240313150405",
        "13/03/2024 15:04:05",
        "13.03.2024 15.04.05",
        "13-03-24 15:04:05",
        "3/13/2024 3:04:05 PM",
        "3/13/24, 3:04:05\u202fp.m.",
        "13 March 2024 15:04:05",
        "13-Mar-24 15:04:05",
        "13MAR2024:15:04:05",
        "March 13th, 2024 at 3:04:05pm",
        "Wed, 13 Mar 2024 15:04:05 GMT",
        "Wed Mar 13 15:04:05 2024",
        "Wed Mar 13 2024 16:04:05 GMT+0100 (Central European Standard Time)",
        "[13/Mar/2024:08:04:05 -0700]",
        "1710342245",
        "1710342245.0",
        "1710342245000",
        "1710342245000000",
        "1710342245000000000",
        1710342245,
        1710342245000.0,
        1710342245e6,
        datetime(2024, 3, 13, 15, 4, 5),
    ],
)
def test_one_instant_in_many_spellings(written):
    assert read(written) == [AFTERNOON]
    if isinstance(written, str):  # and beside other spellings
        assert read("1710342245", written, "2024-03-13T15:04:05Z") == [AFTERNOON] * 3


@pytest.mark.parametrize(
    "written", ["20240313", 20240313, "2024-03-13", "13 Mar 2024", "Mar. 13, 2024", AFTERNOON.date()]
)
def test_a_date_alone_is_midnight(written):
    assert read(written) == [datetime(2024, 3, 13, tzinfo=UTC)]


def test_microseconds_are_kept():
    spellings = [
        "1710342245.123457",
        "1710342245123457",
        "2024-03-13 15:04:05,123457",
        "2024-03-13T15:04:05.123457999Z",
    ]
    assert read(*spellings) == [AFTERNOON.replace(microsecond=123457)] * 4


def test_noon_and_midnight_on_a_twelve_hour_clock():
    times = read("13 Mar 2024 12:30 AM", "13 Mar 2024 12:30 PM", "13 Mar 2024 3 pm", "202403131530")
    assert [(time.hour, time.minute) for time in times] == [(0, 30), (12, 30), (15, 0), (15, 30)]


def test_the_zone_applies_only_to_times_that_name_none():
    assert (
        read("2024-03-13 16:04:05", "2024-03-13T15:04:05Z", "1710342245", timezone="Europe/Berlin") == [AFTERNOON] * 3
    )


def test_the_repeated_and_the_skipped_hour():
    assert read("2023-10-29 02:30", "2024-03-31 02:30", timezone="Europe/Berlin") == [
        datetime(2023, 10, 29, 0, 30, tzinfo=UTC),
        datetime(2024, 3, 31, 1, 30, tzinfo=UTC),
    ]


def test_one_value_settles_the_order_for_all():
    assert read("01/02/2024", "13/02/2024")[0].month == 2
    assert read("01/02/2024", "02/13/2024")[0].month == 1
    assert read("01/02/24", date_order="ymd")[0].year == 2001
    assert read("02/02/2024")[0].month == 2


@pytest.mark.parametrize("values", [["01/02/2024", "03/04/2024"], ["13/02/2024", "02/13/2024"]])
def test_an_unsettled_order_is_refused(values):
    with pytest.raises(BadFile, match=rf"log.csv.*'when'.*{values[0]}.*date_order"):
        read(*values)


@pytest.mark.parametrize(
    "written",
    [
        "soon",
        "2024-02-30",
        "2024-03-13 25:00",
        "13 Mar 2024 15:04 PM",
        "0001-01-01",
        "45364.5",
        "1.71E+12",
        "2024-03",
        "7",
        "15:04",
    ],
)
def test_what_is_no_time(written):
    assert TimeReader(FileFormat()).parse(pl.Series([written]))[0] is None


def test_a_declared_format():
    assert read("45364.627835648", time_format="excel") == [AFTERNOON]
    assert read("90", time_format="epoch_seconds") == [datetime(1970, 1, 1, 0, 1, 30, tzinfo=UTC)]
    assert read("2024 073 15h04m05", time_format="%Y %j %Hh%Mm%S") == [AFTERNOON]
