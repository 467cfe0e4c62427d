"""Each delivery is judged against its source's recent history."""

from pathlib import Path

import polars as pl
import pytest

from tests.logs import assert_same_vectors, day, rich_log

LOG = rich_log(users=300, days=24, events=24)
BROKEN = {
    "activities are unknown": {"activity": "sku/" + pl.col("activity")},
    "users are unknown": {"user_id": pl.col("user_id").hash()},
    "times as large as usual": {"value": pl.col("value") * 95},
    "times as small as usual": {"quantity": pl.col("quantity") / 1050},
    "'store' is blank in 100%": {"store": None},
    "'value' is blank or zero in 100%": {"value": 0},
    "of its rows have no user": {"user_id": pl.when(pl.int_range(pl.len()) % 20 == 0).then("user_id")},
}


def days(first, end):
    return LOG.filter(pl.col("timestamp").is_between(day(first), day(end), "left"))


@pytest.fixture(scope="module")
def fed(new_site):
    site = new_site()
    site.tasa("run", site.write(days(0, 20)), "--attributes", "store,quantity")
    return site


@pytest.fixture
def site(fed, tmp_path):
    return fed.copy_to(tmp_path / "site")


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_feed_is_held_back_whole_with_the_cause(site, cause):
    vectors, good = site.export(), days(21, 22)
    result = site.attempt("ingest", site.write(days(20, 21).with_columns(**BROKEN[cause])), site.write(good), "--json")
    assert (result.code, result.json["held_back"], result.json["stored"]) == (1, 1, len(good))
    assert cause in result.err
    assert "--accept" in result.err
    assert_same_vectors(site.export(), vectors, tolerance=0)
    assert cause in site.status()["refused"][0]


def test_old_rows_in_a_growing_file_do_not_hide_the_change(site):
    grown = pl.concat([days(0, 20), days(20, 21).with_columns(**BROKEN["activities are unknown"])])
    assert "activities are unknown" in site.fails("ingest", site.write(grown))


def test_what_is_accepted_becomes_the_usual(site):
    first, second = (site.write(days(n, n + 1).with_columns(pl.col("value") * 100)) for n in (20, 21))
    assert "times as large" in site.fails("ingest", first)
    assert site.tasa("ingest", first, "--accept", "--json").json["stored"] == len(days(20, 21))
    assert site.tasa("ingest", second, "--json").json["stored"] == len(days(21, 22))
    assert site.status()["refused"] == []


def test_volume_only_warns(site):
    assert site.ingest(days(20, 21))["warnings"] == []
    assert "only 9 events" in site.ingest(days(21, 22)[:9])["warnings"][0]
    assert "events for one day" in site.ingest(pl.concat([days(22, 23)] * 9))["warnings"][0]


def test_a_teams_own_expectations(site):
    rules = [
        {"type": "expect_column_values_to_be_between", "column": "quantity", "min_value": 1, "mostly": 0.99},
        {"type": "ExpectColumnValuesToBeInSet", "column": "Store", "value_set": ["north", "south", "web"]},
        {"type": "expect_table_row_count_to_be_between", "min_value": 100},
    ]
    site.configure(sources={"default": {"expectations": rules}})
    assert site.ingest(days(20, 21))["stored"] == len(days(20, 21))
    bad = site.write(days(21, 22)[:50].with_columns(store=pl.lit("secret"), quantity=-pl.col("quantity")))
    message = site.fails("ingest", bad)
    assert all(f"`{rule['type']}`" in message for rule in rules)
    assert ("50 of its 50 events" in message, "secret" in message) == (True, False)
    assert site.tasa("ingest", bad, "--accept", "--json").json["stored"] == 50
    site.configure(sources={"default": {"expectations": [{"type": "expect_miracles"}]}})
    assert "has no `expect_miracles`" in site.fails("ingest", site.write(days(22, 23)))


def test_the_data_docs_show_each_file_with_its_cause_and_figures(site):
    files = {
        "good.csv": days(20, 21),
        "<b>renamed.csv": days(21, 22).rename({"user_id": "who"}),
        "cut.csv.gz": b"\x1f\x8b\x08\0\0\0\0\0\0\3\x2b",
        "times.csv": days(22, 23)[:250].with_columns(timestamp=pl.Series(["2024-01-23"] + ["soon"] * 249)),
    }
    result = site.attempt("ingest", *(site.write(content, name) for name, content in files.items()), "--json").json
    index = Path(result["data_docs"])
    page = max(index.parent.glob("[0-9]*.html")).read_text()
    assert "3 files not stored" in index.read_text()
    for words in ("good.csv", "Passed.", "&lt;b&gt;renamed", "no column &#39;user_id", "truncated", "99.6%"):
        assert words in page
