from pathlib import Path

import polars as pl
from deltalake import DeltaTable

from tests.logs import events_of

HEADER = "user_id,timestamp,activity\n"


def test_named_sources_each_with_its_own_mapping(site):
    site.write("uid\tts\tkind\titem\n7\t1710342245\tview\t12\n", "web/2024/a.tsv")
    site.write("ignored", "web/_SUCCESS")
    site.write("ignored", "web/notes.md")
    site.write(pl.DataFrame({"who": [7], "at": ["2024-03-14 12:00"], "sku": ["X"], "paid": [2.5]}), "shop/b.parquet")
    web = {"paths": "../web", "user_column": "uid", "time_column": "ts", "activity_column": ["kind", "item"]}
    shop = {"paths": "../shop/*.parquet", "user_column": "who", "time_column": "at", "activity_column": "sku"}
    site.configure(sources={"web": web, "shop": {**shop, "value_column": "paid", "timezone": "Asia/Tokyo"}})
    summary = site.tasa("ingest", "--json").json
    assert (summary["files"], summary["events"], summary["users"]) == (2, 2, 1)
    assert site.export("events").select("source", "activity", "value", pl.col("timestamp").dt.hour()).rows() == [
        ("web", "view:12", None, 15),
        ("shop", "X", 2.5, 3),
    ]
    assert DeltaTable(site.home / "events").to_pyarrow_table()["user_id"].to_pylist() == ["7", "7"]


def test_good_files_go_in_and_the_run_fails_naming_the_bad(site):
    good = site.write(HEADER + "a,2024-03-13,x\n" + ",2024-03-13,x\n" * 9 + "b,,private words\n", "good.csv")
    bad = site.write(HEADER + "c,2024-03-13,x\nc,never,x\nc,never,y\n", "<b>bad.csv")
    result = site.attempt("ingest", good, bad, site.folder / "absent.csv", "--json")
    assert result.code == 1
    assert all(words in result.err for words in ("<b>bad.csv", "'never'", "'timestamp'", "absent.csv", "no such file"))
    assert site.export("events")["user_id"].to_list() == ["a"]
    assert result.json["rejected"] == {"no user": 9, "no time": 1}
    listed = Path(result.json["rejected_rows_file"]).read_text()
    assert f"{good},12,no time" in listed
    assert "private words" not in listed
    pages = "".join(page.read_text() for page in Path(result.json["data_docs"]).parent.rglob("*.html"))
    assert "2 files not stored" in pages
    assert "https://" not in pages
    assert "&lt;b&gt;bad.csv" in pages
    assert "<b>bad" not in pages


def test_the_default_source_remembers_its_columns_and_refuses_a_second_reading(site):
    first = site.write("who,when,what,other\na,2024-03-13,x,y\n")
    site.tasa("ingest", first, "--user-column", "who", "--time-column", "when", "--activity-column", "what")
    assert site.ingest("who,when,what,other\nb,2024-03-14,x,y\n")["events"] == 2
    assert "--replace default" in site.fails("ingest", first, "--activity-column", "other")
    assert site.tasa("ingest", first, "--json").json["already_held"] == 1
    site.tasa("ingest", site.folder / "in", "--activity-column", "other", "--replace", "default")
    assert site.export("events")["activity"].to_list() == ["y", "y"]


def test_a_replacement_with_a_bad_file_changes_nothing(site):
    site.ingest(events_of(("a", 1, "x")))
    assert "left as it was" in site.fails(
        "ingest", site.write(events_of(("b", 1, "x"))), site.write("oops\n1\n"), "--replace", "default"
    )
    assert site.export("events")["user_id"].to_list() == ["a"]


def test_one_date_order_holds_for_todays_files_and_tomorrows(site):
    unclear = site.write(HEADER + "a,01/02/2024,x\n", "unclear.csv")
    message = site.fails("ingest", unclear)
    assert all(words in message for words in ("unclear.csv", "'timestamp'", "01/02/2024", "--date-order"))
    site.tasa("ingest", unclear, site.write(HEADER + "b,01/13/2024,x\n"))
    site.ingest(HEADER + "c,01/03/2024,x\n")
    assert "month first" in site.fails("ingest", site.write(HEADER + "d,13/01/2024,x\nd,02/01/2024,x\n"))
    assert "--replace" in site.fails("ingest", site.write(HEADER + "d,02/01/2024,x\n"), "--date-order", "dmy")
    assert site.export("events").sort("user_id")["timestamp"].dt.strftime("%m-%d").to_list() == [
        "01-02",
        "01-13",
        "01-03",
    ]


def test_files_that_disagree_about_the_order_are_refused(site):
    assert "2 files" in site.fails(
        "ingest", site.write(HEADER + "a,13/01/2024,x\n"), site.write(HEADER + "a,01/13/2024,x\n")
    )


def test_personal_data_is_stored_nowhere_yet_still_tells_events_apart(site):
    site.ingest(events_of(("a", 1, "mail jo@example.org")))
    assert site.ingest(events_of(("a", 1, "mail al@example.org"), ("a", 2, "/p?token=hunter2")))["stored"] == 2
    assert site.export("events")["activity"].to_list() == ["mail <email>", "mail <email>", "/p"]
    assert site.files_holding("example.org") + site.files_holding("hunter2") == []


def test_quotes_markup_and_formulas_stay_text(published, tmp_path):
    site = published.copy_to(tmp_path / 'it\'s [a] "home" * x=1 %20 #?')
    nasty = ["'); DROP TABLE events;--", "<script>alert(1)</script>", "=1+1", "[/bold]"]
    site.tasa("run", site.write(events_of(*((who, 70, what) for who in nasty for what in nasty)), "o'[1]*.csv"))
    assert set(site.export("events")["activity"]) >= set(nasty)
    assert site.client.get(nasty)["status"].to_list() == ["ok"] * 4
    assert "[/bold]" in site.tasa("get", "[/bold]").out
    site.tasa("export", "events", out := site.folder / "events.csv")
    assert set(pl.read_csv(out.read_bytes())["user_id"]) >= {"'=1+1", *nasty[:2]}
    assert site.alias() == 2
