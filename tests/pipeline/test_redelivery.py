"""Each event is stored once, however it is delivered, and no event is taken for another."""

import os
from datetime import timedelta

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.logs import Site, assert_same_vectors, day, events_of, shop_log, user

COLUMNS = ["user_id", "timestamp", "activity", "category", "value"]


@pytest.fixture(scope="module")
def repeats():
    """A log in which some events really happen several times."""
    log = shop_log(users=8, events=6).with_columns(note=pl.col("value") * 2)
    return pl.concat([log, log[:9], log[:4]])


def stored(site, columns=COLUMNS):
    return sorted(site.export("events").select(columns).rows())


def rows_of(log, columns=COLUMNS):
    return sorted(log.select(columns).rows())


def counts(summary):
    return summary["stored"], summary["corrected"], summary["already_held"]


def with_ids(log):
    return log.with_columns(event_id="e" + pl.int_range(pl.len()).cast(pl.String))


CHANGES = {
    "added": lambda log: log.with_columns(channel=pl.lit("web")),
    "dropped": lambda log: log.drop("note"),
    "renamed": lambda log: log.rename({"note": "remark"}),
    "ids added": with_ids,
    "restamped": lambda log: log.with_columns(note=pl.lit("exported today")),
    "category dropped": lambda log: log.drop("category"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_an_export_with_other_columns_is_already_held(site, repeats, change):
    site.ingest(repeats)
    assert counts(site.ingest(CHANGES[change](repeats))) == (0, 0, len(repeats))
    assert counts(site.ingest(repeats.reverse())) == (0, 0, len(repeats))
    assert stored(site) == rows_of(repeats)


def test_a_column_that_comes_later_is_filled_in_and_an_id_then_carries_corrections(site, repeats):
    site.ingest(repeats.drop("value"))
    assert counts(site.ingest(with_ids(repeats))) == (0, len(repeats), 0)
    assert counts(site.ingest(with_ids(repeats)[:1].with_columns(value=0.5))) == (0, 1, 0)
    assert stored(site) == rows_of(pl.concat([repeats[:1].with_columns(value=0.5), repeats[1:]]))


def test_files_with_other_columns_keep_their_own_events_of_one_moment(site):
    views, buys = events_of(("u", 1, "view")).with_columns(page=1), events_of(("u", 1, "buy")).with_columns(till=1)
    assert site.ingest(views, buys, buys.with_columns(till=2))["stored"] == 3


@pytest.mark.parametrize(
    "name",
    ["part-{:05}-9f1c.csv", "part.{}.parquet", "log-{:012}.csv", "data_0_{}_0.csv", "x-{:05}-of-00004.csv", "{:06}_0"],
)
def test_the_parts_of_one_export_are_one_delivery(site, repeats, name):
    dealt = repeats.sort(COLUMNS)
    parts = [site.write(dealt[number::4], f"out/{name.format(number)}") for number in range(4)]
    site.tasa("ingest", *parts[:2])
    site.tasa("ingest", parts[2])
    assert site.tasa("ingest", site.folder / "out", "--json").json["events"] == len(repeats)
    assert site.ingest(repeats)["stored"] == 0


def test_two_exports_in_one_folder_are_two_deliveries(site, repeats):
    for job in "ab":
        for number in range(2):
            site.write(repeats[number::2].with_columns(**{job: 1}), f"out/part-{number:05}-{job}.csv")
    site.write(repeats, "out/export-1.csv")
    site.write(repeats.reverse(), "out/export-2.csv")
    assert site.tasa("ingest", site.folder / "out", "--json").json["events"] == len(repeats)


def at_minutes(minutes, who="u"):
    return pl.DataFrame(
        {"user_id": who, "timestamp": [day(1) + timedelta(minutes=m) for m in minutes], "activity": "a"}
    )


@pytest.mark.parametrize(
    "files",
    [
        [at_minutes(range(100)).with_columns(event_id=pl.int_range(100) % 5)],
        [at_minutes([n * 1440]).with_columns(event_id=7) for n in range(3)],
        [at_minutes([0, 0, *range(30)]).with_columns(event_id=pl.lit("NULL"))],
        [at_minutes(range(4), user(n)).with_columns(event_id=pl.int_range(4)) for n in range(3)],
        [events_of(("u", 1, "milk"), ("u", 1, "eggs"), ("u", 1, "eggs")).with_columns(event_id=pl.lit("order 1"))],
    ],
    ids=["reused", "reused daily", "null", "a counter for each device", "an order's id"],
)
def test_different_events_under_one_id_are_all_stored(site, files):
    for file in files:
        assert counts(site.ingest(file)) == (len(file), 0, 0)
    assert site.ingest(pl.concat(files).reverse().with_columns(note=1))["events"] == sum(map(len, files))


def test_ids_that_all_come_again_an_hour_later_are_refused_with_both_cures(site):
    site.ingest(with_ids(at_minutes(range(20))))
    message = site.fails("ingest", site.write(with_ids(at_minutes(range(60, 80)))))
    assert "--event-id-column" in message
    assert "--replace" in message


@pytest.mark.parametrize(
    "correction", [{"value": 0.5}, {"activity": pl.lit("item-0-0")}, {"timestamp": day(3)}], ids=lambda c: next(iter(c))
)
def test_the_later_delivery_wins_also_on_a_reload(running, log, correction):
    site, log = running, with_ids(log)
    original = site.write(log, "feed/b-original.csv")
    site.tasa("ingest", original)
    site.tasa("embed")
    fixed = log.filter(user_id=user(1))[:2].with_columns(**correction)
    site.write(fixed, "feed/a-fix.csv")
    expected = rows_of(pl.concat([log.join(fixed, "event_id", "anti"), fixed]))
    assert counts(site.tasa("ingest", site.folder / "feed", "--json").json) == (0, 2, len(log))
    assert stored(site) == expected
    site.tasa("embed")
    assert_same_vectors(site.client.get(user(1)), site.client.get(user(1), site.status()["embeddings"]["as_of"]))

    site.tasa("forget", "stranger", user(119))  # every file is then read again
    expected = [row for row in expected if row[0] != user(119)]
    assert site.tasa("ingest", original, "--json").json["forgotten"] == len(log) - len(expected)
    assert stored(site) == expected
    os.utime(original, (4e9, 4e9))
    assert site.tasa("ingest", site.folder / "feed", "--replace", "default", "--json").json["corrected"] == 2
    assert stored(site) == expected


WHOLE = "user_id,timestamp,activity,event_id,value\nu,2024-01-01,a,{},5\nu,2024-01-02,a,{},1299.00\nv,2024-01-03,b,,7"


@pytest.mark.parametrize("ids", [("", ""), ("1", "2")])
@pytest.mark.parametrize("order", ["cut, whole", "cut, renamed", "whole, cut, whole", "together"])
def test_a_file_that_was_caught_while_it_was_copied(site, ids, order):
    whole = WHOLE.format(*ids)
    files = {
        "whole": (whole, "in/a.csv"),
        "cut": (whole.partition("99.00")[0], "in/a.csv"),
        "renamed": (whole, "b.csv"),
    }
    if order == "together":
        site.tasa("ingest", site.write(*files["cut"]), site.write(*files["renamed"]))
    else:
        for step in order.split(", "):
            site.tasa("ingest", site.write(*files[step]))
    assert stored(site, ["value"]) == [(5,), (7,), (1299,)]


def test_a_file_with_no_last_newline_keeps_its_last_row_when_it_grows_or_is_overwritten(site):
    whole = WHOLE.format("", "")
    assert site.tasa("ingest", site.write(whole, "a.csv"), "--json").json["stored"] == 3
    summary = site.tasa("ingest", site.write(whole + "\nw,2024-01-04,b,,8", "a.csv"), "--json").json
    assert (*counts(summary), summary["taken_back"]) == (1, 0, 3, 0)
    site.tasa("ingest", site.write(whole.replace("2024", "2023") + "0" * 30, "a.csv"))
    assert len(stored(site)) == 7


@settings(max_examples=10)
@given(st.data())
def test_any_redelivery_gives_the_same_events(tmp_path_factory, repeats, data):
    site = Site(tmp_path_factory.mktemp("redelivery"))
    for number in range(data.draw(st.integers(2, 3))):
        change = data.draw(st.sampled_from(["added", "dropped", "renamed", "ids added", None]))
        log = CHANGES[change](repeats) if change else repeats
        log = log.select(data.draw(st.permutations(log.columns)))
        log = log.sample(fraction=1, shuffle=True, seed=data.draw(st.integers(0, 99)))
        count = data.draw(st.integers(1, 3))
        texts = {f"{number}/part-{part}.csv": log[part::count].write_csv() for part in range(count)}
        if data.draw(st.booleans()):
            for name, text in texts.items():
                site.write(
                    text[: text.index("\n", data.draw(st.integers(200, 800))) - data.draw(st.integers(0, 3))], name
                )
            site.attempt("ingest", site.folder / str(number))
        for name, text in texts.items():
            site.write(text.rstrip() if data.draw(st.booleans()) else text, name)
        site.tasa("ingest", site.folder / str(number))
        assert stored(site) == rows_of(repeats)


def test_a_file_with_no_events_is_named_and_an_ingest_of_nothing_else_fails(site):
    blank = site.write(events_of(("", 1, "a"), ("", 2, "a")), "blank.csv")
    for _ in range(2):
        assert "blank.csv: every one of its 2 rows was left out. 2: no user" in site.fails("ingest", blank)
    nothing = site.write("", "nothing.csv")
    result = site.tasa("ingest", blank, nothing, site.write(events_of(("u", 1, "a"))))
    assert all(name in result.out for name in ("blank.csv", "nothing.csv"))


def visits(pattern):
    return events_of(*((user(who), 1, pattern.format(item=item, who=who)) for who in range(3) for item in range(20)))


def test_what_was_stripped_is_reported_and_merging_most_activities_is_refused(site):
    summary = site.ingest(visits("/product?id=SKU{item}&token=t{who}"), visits("/home?utm_campaign={item}"))
    assert summary["stripped"] == {"URL parameter": 120}
    assert site.export("events")["activity"].n_unique() == 21
    hosts = site.write(visits("ping 192.0.2.{item}"))
    assert "strip_personal_data" in site.fails("ingest", hosts)
    site.configure(sources={"hosts": {"paths": str(hosts), "strip_personal_data": True}})
    assert site.tasa("ingest", "--json").json["stripped"] == {"IP address": 60}


def test_a_changed_rule_for_personal_data_corrects_the_events_and_doubles_none(site):
    log = visits("/product?id=SKU{item}&token=t{who}")
    site.ingest(log)
    site.configure(sources={"default": {"strip_personal_data": False}})
    assert counts(site.ingest(log.reverse())) == (0, 60, 0)
    assert stored(site, ["activity"]) == rows_of(log, ["activity"])


def test_a_file_of_an_erased_user_is_not_counted_as_held(site):
    path = site.write(events_of(("u", 1, "a"), ("v", 1, "a")))
    site.tasa("ingest", path)
    site.tasa("forget", "u")
    summary = site.tasa("ingest", path, "--json").json
    assert (summary["already_held"], summary["forgotten"]) == (1, 1)
