"""Other tools compact, delete from and clean up the Delta tables."""

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from tests.logs import assert_same_vectors, events_of, user

TABLES = ("events", "embeddings")


@pytest.fixture
def site(running):
    """With several files in each table."""
    running.ingest(events_of((user(0), 59, "item-0-0")))
    running.tasa("embed")
    return running


def clean_up_the_log(path):
    DeltaTable(path).alter.set_table_properties({"delta.logRetentionDuration": "interval 0 seconds"})
    DeltaTable(path).create_checkpoint()
    DeltaTable(path).cleanup_metadata()
    assert not any('"tasa"' in commit.read_text() for commit in path.glob("_delta_log/*.json"))


def test_after_a_compaction_all_is_read_and_a_user_is_erased_from_its_statistics_too(site):
    vectors, events = site.export(), site.export("events")
    for name in TABLES:
        assert DeltaTable(site.home / name).optimize.compact()["numFilesAdded"] == 1
    assert_same_vectors(site.export(), vectors, tolerance=0)
    assert site.status()["embeddings"]["up_to_date"]
    assert (
        site.ingest(events.select("user_id", "timestamp", "activity", "category", "value").drop_nulls())["stored"] == 0
    )
    site.tasa("forget", user(0))
    assert site.files_holding(user(0)) == []
    assert len(site.export()) == 119
    assert site.tasa("embed", "--json").json["statistics"]["users"] == 0


@pytest.mark.parametrize("name", TABLES)
def test_a_delete_is_noticed_and_the_next_run_follows_the_events(site, name):
    DeltaTable(site.home / name).delete(f"user_id = '{user(3)}'")
    status = site.status()
    assert not status["embeddings"]["up_to_date"]
    assert status["sources"][0]["events"] == status["events"]
    site.tasa("embed")
    assert site.client.get(user(3))["status"][0] == {"events": "unknown_user", "embeddings": "ok"}[name]
    assert site.status()["embeddings"]["up_to_date"]
    assert site.tasa("embed", "--json").json["statistics"]["users"] == 0
    site.tasa("forget", user(3))
    assert site.files_holding(user(3)) == []


@pytest.mark.parametrize("copy_is_kept", [True, False])
def test_a_clean_up_of_the_log_loses_nothing(site, log, copy_is_kept):
    vectors, space = site.export(), site.client.space
    for name in TABLES:
        clean_up_the_log(site.home / name)
        if not copy_is_kept:  # as in format 1
            (site.home / name / "_tasa_note.json").unlink()
    if copy_is_kept:
        assert_same_vectors(site.export(), vectors, tolerance=0)
    assert site.ingest(log.reverse())["stored"] == 0
    site.tasa("embed")
    assert_same_vectors(site.export(), vectors)
    assert site.client.space == space


def test_what_tasa_cannot_read_is_refused_by_name(site):
    write_deltalake(site.home / "events", pa.table({"user_id": ["x"]}), mode="append", schema_mode="merge")
    assert "`tasa ingest`" in site.fails("embed")
    DeltaTable(site.home / "embeddings").alter.set_table_properties({"delta.enableDeletionVectors": "true"})
    assert "deletionVectors" in site.fails("get", user(0))
