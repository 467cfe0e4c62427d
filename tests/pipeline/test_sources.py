"""Delta tables, partitions and databases as sources."""

import sqlite3
import uuid
from contextlib import closing
from decimal import Decimal

import duckdb
import polars as pl
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, TableFeatures, write_deltalake

from tasa import Pipeline
from tasa.core.files import read_json, write_json
from tasa.ingest import database
from tests.faults import Child
from tests.logs import day, shop_log, user
from tests.servers import POSTGRES, free_ports, postgres

LOG = shop_log(users=40, days=30)
PASSWORD = "correct-horse-7"


def days(first, end):
    return LOG.filter(pl.col("timestamp").is_between(day(first), day(end), "left"))


def stored(site):
    return sorted(site.export("events").select(LOG.columns).rows())


def ingest(site, *options):
    return site.tasa("ingest", *options, "--json").json


@pytest.fixture
def lake(site):
    for first in (0, 10):
        days(first, first + 10).write_delta(
            site.folder / "lake", mode="append", delta_write_options={"partition_by": "category"}
        )
    site.configure(sources={"lake": {"paths": "../lake"}})
    ingest(site)
    return site.folder / "lake"


def rows_of(lake):
    return sorted(pl.DataFrame(DeltaTable(lake).scan()).select(LOG.columns).rows())


def test_a_delta_table_is_followed_through_appends_updates_deletes_and_compaction(site, lake):
    site.tasa("train")
    assert ingest(site)["rows"] == 0
    days(20, 30).write_delta(lake, mode="append")
    assert ingest(site)["rows"] == len(days(20, 30))
    DeltaTable(lake).update({"value": "99.0"}, predicate=f"user_id = '{user(1)}'")
    DeltaTable(lake).delete(f"user_id = '{user(2)}'")
    summary, counts = ingest(site), [len(LOG.filter(user_id=user(n))) for n in (1, 2)]
    assert (summary["stored"], summary["deleted"]) == (counts[0], sum(counts))
    assert stored(site) == rows_of(lake)
    site.tasa("embed")
    assert site.client.get(user(2))["status"][0] == "unknown_user"
    DeltaTable(lake).optimize.compact()
    summary = ingest(site)
    assert (summary["stored"], summary["deleted"], stored(site)) == (0, 0, rows_of(lake))


def test_a_table_that_was_all_but_emptied_is_held_back(site, lake):
    DeltaTable(lake).delete(f"user_id > '{user(2)}'")
    assert "has shrunk" in site.fails("ingest")
    assert stored(site) == sorted(days(0, 20).rows())
    ingest(site, "--accept")
    assert stored(site) == rows_of(lake)


def test_a_tables_deletes_spare_the_events_that_came_from_files(site, lake):
    site.configure(sources={"lake": {"paths": str(site.write(extra := days(5, 6).with_columns(value=0.5)[:5]))}})
    ingest(site)
    site.configure(sources={"lake": {"paths": "../lake/**/*.parquet"}})
    DeltaTable(lake).delete(f"user_id = '{user(2)}'")
    ingest(site)
    assert stored(site) == sorted(rows_of(lake) + extra.rows())


def test_a_table_with_deletion_vectors_is_read_through_its_engine(site, lake):
    DeltaTable(lake).alter.add_feature(TableFeatures.DeletionVectors, allow_protocol_versions_increase=True)
    DeltaTable(lake).alter.set_table_properties({"delta.enableDeletionVectors": "true"})
    DeltaTable(lake).delete(f"user_id = '{user(2)}'")
    ingest(site)
    assert (stored(site), ingest(site)["rows"]) == (rows_of(lake), 0)


def test_a_kill_at_any_point_of_a_sync_loses_and_doubles_nothing(site, lake, tmp_path):
    days(20, 30).write_delta(lake, mode="append")
    site.configure(sources={"lake": {"paths": str(lake)}})
    copies = [site.copy_to(tmp_path / str(point)) for point in range(1, 6)]
    for point, copy in enumerate(copies, 1):
        Child(copy, "ingest", kill_after=point).result()
    DeltaTable(lake).delete("timestamp > '2024-01-25T00:00:00Z'")
    for copy in copies:
        ingest(copy)
        assert stored(copy) == rows_of(lake)


def test_an_iceberg_table_and_a_mixed_folder_are_refused_by_name(site):
    site.write(LOG, "ice/data/a.parquet")
    site.write("{}", "ice/metadata/v1.metadata.json")
    assert "Iceberg" in site.fails("ingest", site.folder / "ice")
    write_deltalake(site.folder / "mixed/table", LOG.to_arrow())
    site.write(LOG, "mixed/loose.csv")
    assert "a source of its own" in site.fails("ingest", site.folder / "mixed")


def test_partition_keys_are_columns_and_part_of_an_events_identity(site):
    for kind in ("view", "add%20to%20cart"):
        site.write(LOG, f"hive/kind={kind}/part-0.parquet")
        assert ingest(site, site.folder / "hive")["stored"] == len(LOG)
    ingest(site, site.folder / "hive", "--attributes", "kind")
    assert dict(site.export("events")["kind"].value_counts().rows()) == {"view": len(LOG), "add to cart": len(LOG)}


def test_a_data_file_that_cannot_be_read_fails_the_run(site):
    for name, content in {
        "a.csv": LOG,
        "README.md": "# Notes",
        "b.avro": b"Obj\x01\x04",
        "c.xyz": b"\0\1\2\xff" * 9,
    }.items():
        site.write(content, f"feed/{name}")
    message = site.fails("ingest", site.folder / "feed")
    assert ("2 files were refused" in message, "an Avro file" in message) == (True, True)


def test_an_id_is_the_same_text_in_any_type(site):
    ids, row = [uuid.UUID(int=n << 70) for n in (1, 2)], {"timestamp": [day(1)] * 2, "activity": ["a"] * 2}
    forms = [list(map(str, ids)), pa.array([one.bytes for one in ids], pa.uuid()), ["70", "8"], [70, 8]]
    for number, column in enumerate([*forms, pa.array([Decimal(70), Decimal(8)], pa.decimal128(38, 9))]):
        pq.write_table(pa.table({"user_id": column, **row}), path := site.folder / f"{number}.parquet")
        assert ingest(site, path)["stored"] == (2 if number in (0, 2) else 0)
    assert sorted(site.export("events")["user_id"]) == sorted([*map(str, ids), "70", "8"])


def test_a_home_that_misread_a_type_is_told_the_step_and_keeps_its_erasures(site):
    ids = [uuid.UUID(int=n << 70) for n in (1, 2)]
    site.ingest(LOG[:2].with_columns(user_id=pl.Series([one.hex for one in ids])))
    site.tasa("forget", ids[0].hex)
    for path in (site.home / "sources/default").glob("*.json"):
        write_json(path, {**read_json(path, None), "format": 1})
    typed = LOG[:2].to_arrow().set_column(0, "user_id", pa.array([one.bytes for one in ids], pa.uuid()))
    pq.write_table(typed, path := site.folder / "typed.parquet")
    assert "--replace default" in site.fails("ingest", path)
    assert ingest(site, path, "--replace", "default")["forgotten"] == 1
    assert site.export("events")["user_id"].to_list() == [str(ids[1])]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if not POSTGRES:
        pytest.skip("needs PostgreSQL")
    with postgres(tmp_path_factory.mktemp("postgres"), free_ports(1)[0], PASSWORD) as url:
        yield url


@pytest.fixture
def warehouse(request, site, monkeypatch):
    """Its `url`, and a function that adds rows to its table `events`."""
    kind, file = getattr(request, "param", "postgresql"), site.folder / "shop.db"
    url = request.getfixturevalue("server") if kind == "postgresql" else f"{kind}:///../shop.db"
    connect = {"sqlite": lambda: sqlite3.connect(file), "duckdb": lambda: duckdb.connect(file)}.get(
        kind, lambda: psycopg.connect(url)
    )

    def run(sql, rows=None):
        with closing(connect()) as connection:
            cursor = connection.cursor()
            cursor.executemany(
                sql.replace("?", "%s" if kind == "postgresql" else "?"), rows
            ) if rows else cursor.execute(sql)
            connection.commit()

    def add(rows):
        run(
            "INSERT INTO events VALUES (?, ?, ?, ?, ?)",
            rows.with_columns(pl.col("timestamp").dt.to_string("%F %T+00:00")).rows(),
        )

    run("DROP TABLE IF EXISTS events")
    run("CREATE TABLE events (user_id TEXT, timestamp TIMESTAMPTZ, activity TEXT, category TEXT, value DECIMAL(8, 2))")
    monkeypatch.setenv("SHOP_URL", url)
    site.configure(sources={"shop": {"url": "${SHOP_URL}" if kind == "postgresql" else url, "table": "events"}})
    return url, add


@pytest.mark.parametrize("warehouse", ["postgresql", "sqlite", "duckdb"], indirect=True)
def test_a_database_is_pulled_incrementally_and_no_late_row_is_lost(site, warehouse):
    (_, add), ahead = warehouse, LOG[:1].with_columns(timestamp=day(900))
    add(pl.concat([days(0, 15), days(16, 18), days(19, 20), ahead]))
    ingest(site)
    add(pl.concat([days(18, 19), days(20, 22)]))
    assert ingest(site)["rows"] < len(days(17, 22)) + 2
    assert ingest(site)["stored"] == 0
    add(days(15, 16))
    assert ingest(site)["stored"] == len(days(15, 16))
    assert stored(site) == sorted(days(0, 22).rows() + ahead.rows())


def test_a_query_with_a_serial_cursor(site, warehouse):
    url, add = warehouse
    query = (
        "SELECT *, 9000 * row_number() OVER (ORDER BY timestamp) AS n FROM events WHERE activity::text LIKE 'item-%';"
    )
    site.configure(sources={"shop": {"url": url, "query": query, "cursor_column": "n", "ignore_columns": "n"}})
    add(days(0, 20))
    ingest(site)
    add(days(20, 30))
    assert ingest(site)["rows"] <= len(days(20, 30)) + 3
    assert stored(site) == sorted(LOG.rows())


def test_a_broken_connection_loses_nothing_and_the_password_is_told_nowhere(site, warehouse, monkeypatch, caplog):
    url, add = warehouse
    add(LOG)
    noted = database.Pull._noted

    def breaking(self, part, form):
        if len(part):
            with psycopg.connect(url) as other:
                other.execute("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE query LIKE 'FETCH%'")
        return noted(self, part, form)

    with monkeypatch.context() as patch:
        patch.setattr(database, "_BATCH_ROWS", 100)
        patch.setattr(database.Pull, "_noted", breaking)
        said = site.fails("ingest")
    assert ("nothing of it was stored" in said, site.status()["events"]) == (True, 0)
    said += str(site.tasa("run"))
    assert stored(site) == sorted(LOG.rows())
    for wrong in (url + "x", url.replace(PASSWORD, PASSWORD + "!"), url.replace(PASSWORD, f"a@{PASSWORD}")):
        monkeypatch.setenv("SHOP_URL", wrong)
        said += site.fails("ingest")
    Pipeline(site.home).ingest(source="other", url=url, table="events")
    assert (PASSWORD in said + caplog.text, site.files_holding(PASSWORD)) == (False, [])
