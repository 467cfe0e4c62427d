"""Files as people save them give the events of the clean file, or a message that names the cause."""

import bz2
import gzip
import io
import json
import lzma
import zipfile
from datetime import datetime

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from tasa.config import Source
from tasa.ingest.delivery import Delivery, Stager
from tasa.ingest.files import File
from tasa.ingest.mapping import in_settings

HEADER = ["user_id", "timestamp", "activity", "value", "note"]
ROWS = [
    ["007", "2024-03-13 09:30:00", "café – crème", "1.5", "2.50"],
    ["7", "2024-03-14 10:00:00", 'say "hi", ok; a|b', "1234.25", "x"],
    ["9007199254740993", "2024-03-15 11:00:00", "€5 off", "", ""],
    ["NA", "2024-03-16 12:00:00", "=SUM(A1)", "-3", "true"],
]


def text(delimiter=",", header=HEADER, rows=ROWS, newline="\n"):
    def cell(value):
        return '"' + value.replace('"', '""') + '"' if delimiter in value or '"' in value else value

    return "".join(delimiter.join(map(cell, row)) + newline for row in [header, *rows])


def frame():
    return pl.DataFrame(ROWS, HEADER, orient="row").with_columns(
        pl.col("timestamp").str.to_datetime(), pl.col("value").cast(pl.Float64, strict=False)
    )


def saved(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def workbook(*sheets):
    def write(buffer):
        with xlsxwriter.Workbook(
            buffer, {"strings_to_formulas": False, "default_date_format": "yyyy-mm-dd hh:mm"}
        ) as book:
            for rows in sheets:
                sheet = book.add_worksheet()
                for number, row in enumerate(rows):
                    sheet.write_row(number, 0, row)

    return saved(write)


TYPED = [HEADER, *frame().rows()]
COMMAS = [
    [*row[:3], row[3].replace("1234", "1.234").replace(".25", ",25").replace("1.5", "1,5"), row[4].replace(".", ",")]
    for row in ROWS
]
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def zipped(**members):
    def write(buffer):
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content)

    return saved(write)


FORMS = {
    "zstd": pa.compress(text().encode(), "zstd", asbytes=True),
    "bzip2": bz2.compress(text().encode()),
    "xz": lzma.compress(text().encode()),
    "zip": zipped(README="Notes", a=gzip.compress(text(rows=ROWS[:1]).encode()), b=saved(frame()[1:].write_parquet)),
    "double colons": "".join("::".join(row) + "\n" for row in [HEADER, *ROWS]),
    "joined json": "".join(map(json.dumps, OBJECTS)),
    "indented json": "".join(json.dumps(row, indent=1) for row in OBJECTS),
    "semicolons": text(";"),
    "tabs": text("\t"),
    "pipes": text("|"),
    "decimal commas": text(";", rows=COMMAS),
    "crlf": text(newline="\r\n"),
    "cr": text(newline="\r"),
    "bom": text().encode("utf-8-sig"),
    "utf-16": text("\t", newline="\r\n").encode("utf-16"),
    "utf-16 with no mark": text().encode("utf-16-le"),
    "windows-1252": text().encode("cp1252"),
    "blank rows": text(newline="\n\n") + ",,,,\n  \n",
    "title": "Events export,,,,\nMarch, 2024\n\n" + text(),
    "excel's sep line": "sep=;\n" + text(";"),
    "header spelling": text(header=["User ID ", " Timestamp", "ACTIVITY", "Value", "Note"]),
    "column order": text(header=HEADER[::-1], rows=[row[::-1] for row in ROWS]),
    "padded cells": text(rows=[[f" {cell} " for cell in row] for row in ROWS]),
    "index column": text(header=["", *HEADER], rows=[[str(n), *row] for n, row in enumerate(ROWS)]),
    "trailing delimiter": text(rows=[[*row, ""] for row in ROWS]),
    "joined files": text(rows=[*ROWS[:2], HEADER, *ROWS[2:]]),
    "no last newline": text().rstrip(),
    "gzip": gzip.compress(text().encode("cp1252")),
    "json lines": "".join(json.dumps(dict(zip(HEADER, row, strict=True))) + "\n" for row in ROWS)
    .replace('"7"', "7")
    .replace('"9007199254740993"', "9007199254740993"),
    "json array": json.dumps([dict(zip(HEADER, row, strict=True)) for row in ROWS], indent=1),
    "parquet": saved(frame().write_parquet),
    "gzipped parquet": gzip.compress(saved(frame().write_parquet)),
    "xlsx": workbook([["Read me"]], [["Events export"], [], *TYPED]),
}


@pytest.fixture
def stage(tmp_path):
    def stage(content, **settings):
        path = tmp_path / "events"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Stager(tmp_path).stage(
            Delivery("default", File(path), in_settings("default")), Source(**settings), 0, {}
        )

    return stage


def events(delivery):
    assert delivery.refusal is None
    return (
        pl.concat((pl.read_parquet(part.read_bytes()) for part in delivery.staged), how="diagonal")
        .drop("row")
        .sort("timestamp", "user_id")
    )


def test_the_clean_file(stage):
    assert (
        events(stage(text()))
        .select("user_id", "activity", "value")
        .equals(frame().select("user_id", "activity", "value"))
    )


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_events_with_the_same_identity(stage, form):
    clean, delivery = events(stage(text())), stage(FORMS[form])
    assert events(delivery).to_dicts() == clean.to_dicts()
    assert not delivery.rejected


def test_what_first_shows_late_in_a_file_is_read_right(stage):
    late = "user_id,timestamp,activity\n" + "7,2024-03-13,a\n" * 100_000 + "007,2024-03-14,Müller\n"
    assert events(stage(late.encode("cp1252"))).select("user_id", "activity").row(-1) == ("007", "Müller")


def test_bad_rows_are_listed_by_row_and_reason(stage):
    lines = [",2024-03-13,a,", "u,,a,", "", "u,2024-03-13,a,1,2", "u,soon,a,", "u,2024-03-13", "u,2999-01-01,a,"]
    lines += ["u,2024-03-13,,", "u,2024-03-13,a,lots", f"u,2024-03-13,{'a' * 200_000},", "u,2024-03-13,a,n/a"]
    delivery = stage("Title\nuser_id,timestamp,activity,value\n" + "\n".join(lines))
    assert sorted(delivery.listed) == [
        (3, "no user"),
        (4, "no time"),
        (6, "too many fields"),
        (7, "unreadable time"),
        (8, "too few fields"),
        (9, "time is more than a day in the future"),
        (10, "no activity"),
        (11, "unreadable value"),
        (12, "a field is too long"),
    ]
    assert (delivery.rows, delivery.events) == (10, 1)


def test_json_lines_with_nested_keys_late_keys_and_a_broken_line(stage):
    lines = ['{"who": {"id": 7.0}, "timestamp": 1710342245.5, "activity": 12}', '{"who": {"id": 1', "[]"]
    lines += ['{"who": {"id": "b"}, "timestamp": "2024-03-14", "activity": "x", "value": 2}']
    delivery = stage("\n".join(lines), user_column="who.id")
    assert events(delivery).select("user_id", "activity", "value").rows() == [("7", "12", None), ("b", "x", 2.0)]
    assert sorted(delivery.listed) == [(2, "not a JSON object"), (3, "not a JSON object")]


def test_a_mapping_with_several_columns_and_no_header(stage):
    settings = {
        "columns": ["who", "when", "kind", "item", "brand", "aisle"],
        "user_column": "who",
        "time_column": "when",
    }
    settings |= {"activity_column": ["kind", "item"], "activity_prefix": "web", "category_column": ["brand", "aisle"]}
    found = events(stage("1,2024-03-13,view,55.0,acme,3\n1,2024-03-14,login,,,\n", **settings))
    assert found.select("activity", "category", "category_2").rows() == [
        ("web:view:55", "acme", "3"),
        ("web:login", None, None),
    ]


def values(*written):
    return text(";", HEADER[:4], [["u", f"2024-03-{10 + n}", "a", value] for n, value in enumerate(written)])


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1.234", "2,5"], [1234, 2.5]),
        (["1,234", "2.5"], [1234, 2.5]),
        (["1.234", "2"], [1.234, 2]),
        (["$1,234.50", "(7.25)", "1 000.5 €", "1e3", "１２", "#DIV/0!"], [1234.5, -7.25, 1000.5, 1000, 12, None]),
    ],
)
def test_the_files_own_values_settle_its_decimal_mark(stage, written, meant):
    assert events(stage(values(*written)))["value"].to_list() == meant


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (values("1,234", "7"), ["'value'", "'1,234'", "--decimal"]),
        (text(header=["customer", *HEADER[1:]]), ["'user_id'", "'customer'", "--user-column"]),
        (
            text(header=["user_id", "timestamp", "activity", "value", "User-Id"]).replace("user_id", "userId"),
            ["more than one"],
        ),
        (text(header=ROWS[0]), ["no header", "`columns`"]),
        (gzip.compress(text(rows=ROWS * 999).encode())[:-20], ["gzip", "truncated"]),
        (saved(frame().write_parquet)[:-30], ["truncated"]),
        (workbook(TYPED)[:-99], ["truncated"]),
        (workbook(TYPED, TYPED), ["Sheet1", "Sheet2", "`sheet`"]),
        (
            'user_id,timestamp,activity\nu,2024-03-13,"12 inch\nv,2024-03-14,b\nw,2024-03-15,c\n',
            ["row 2", "quoted: false"],
        ),
        (
            'user_id,activity,timestamp\nu,"12 inch,2024-03-13\nv,b,2024-03-14\nw,c,2024-03-15\n',
            ["row 2", "quoted: false"],
        ),
        (text(rows=[["1.23457E+11", *ROWS[0][1:]]]), ["'user_id'", "1.23457E+11", "as text"]),
        (saved(frame().with_columns(user_id=2.0**53).write_parquet), ["'user_id'", "floating-point"]),
        (workbook([HEADER, [2.0**53 + 2, datetime(2024, 3, 13), "a"]]), ["'user_id'", "floating-point"]),
        (text().encode() + b"u,2024-03-13,a,,\n" * 9000 + b"u,2024-03-13,caf\xe9,,\n", ["`encoding`"]),
        (text() + "u,2024-03-13," + "a" * (40 << 20) + ",,\n", ["limit of 16 MB"]),
        (bytes(range(256)) * 9, []),
        (pa.compress(text(rows=ROWS * 999).encode(), "zstd", asbytes=True)[:-9], ["truncated"]),
        (bz2.compress(text().encode())[:-9], ["truncated"]),
        (zipped(a=text())[:-9], ["truncated"]),
        (zipped(a=text(), b=b"Obj\x01"), ["in b", "Avro"]),
        ("".join(map(json.dumps, OBJECTS))[:-9], ["truncated"]),
        (b"SQLite format 3\0" + bytes(99), ["SQLite database", "url: sqlite:///"]),
        (text(rows=[["u", "2024-03-13 09:30:00 IST", "a", "", ""]]), ["'IST'", "`timezone`"]),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, list) else "",
)
def test_a_file_that_cannot_be_read_is_refused_with_its_cause(stage, content, words):
    refusal = stage(content).refusal
    assert refusal is not None
    assert [word for word in words if word not in refusal] == []


@pytest.mark.parametrize("content", ["", "\n", "user_id,timestamp,activity", "user_id,timestamp,activity\n"])
def test_a_file_with_no_rows_is_no_error(stage, content):
    delivery = stage(content)
    assert (delivery.refusal, delivery.rows, delivery.staged) == (None, 0, [])


def test_a_quoted_line_break_is_part_of_its_field(stage):
    assert events(stage('user_id,timestamp,activity\nu,2024-03-13,"two\nlines"\n'))["activity"].to_list() == [
        "two\nlines"
    ]


NOON = 1_710_331_200  # 2024-03-13T12:00:00Z
SESSIONS = [{"user_id": "u", "hits": [{"at": NOON, "page": "a"}]}]
NESTED = {"time_column": "hits.at", "activity_column": "hits.page"}
LISTS = [{"user_id": "u", "timestamp": [NOON], "activity": ["a"]}]


def at(time):
    return f'user_id,timestamp,activity\nu,"{time}",a\n'


def int96(buffer):
    row = {"user_id": ["u"], "timestamp": [datetime(2024, 3, 13, 12)], "activity": ["a"]}
    pq.write_table(pa.table(row), buffer, use_deprecated_int96_timestamps=True, store_schema=False)


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        ("user_id,day,clock,activity\nu,13.03.2024,1:00 PM,a\n", {"time_column": ["day", "clock"], "timezone": "CET"}),
        ("  user_id   timestamp            activity\n  u  2024-03-13 12:00:00   a\n", {}),
        ("user_id timestamp activity\nu 2024-03-13 12:00:00 a\n", {}),
        ("u<>a<>2024-03-13 12:00\n", {"delimiter": "<>", "columns": ["user_id", "activity", "timestamp"]}),
        (json.dumps(SESSIONS[0]), NESTED),
        (saved(pl.DataFrame(SESSIONS).write_parquet), NESTED),
        (json.dumps(LISTS), {}),
        (saved(pl.DataFrame(LISTS).write_parquet), {}),
        (saved(int96), {"timezone": "Asia/Tokyo"}),
        (at("2024-03-13 21:00:00 Asia/Tokyo"), {}),
        (at("Wed Mar 13 13:00:00 CET 2024"), {}),
        (at("March 13, 2024 5:00 am PDT"), {}),
        (at("2024-03-13 17:30:00 IST"), {"timezone": "Asia/Kolkata"}),
        (at("1.7103312E9"), {}),
        (at(NOON + 3600), {"time_format": "local_epoch", "timezone": "CET"}),
        (at("19795.5"), {"time_format": "day_numbers"}),
        (at("19795 12:00:00"), {"time_format": "day_numbers"}),
    ],
    ids=lambda value: str(value)[:30],
)
def test_other_shapes_and_spellings_of_one_event(stage, content, settings):
    found = events(stage(content, **settings)).select("user_id", pl.col("timestamp").dt.epoch("s"), "activity")
    assert found.rows() == [("u", NOON, "a")]


def test_a_reading_that_may_not_be_meant_is_named(stage):
    assert "local_epoch" in stage(at(NOON), timezone="CET").findings.warnings[0]
    assert "'clock'" in stage("user_id,timestamp,clock,activity\nu,2024-03-13,09:30,a\n").findings.warnings[0]
