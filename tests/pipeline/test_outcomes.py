"""A command that succeeds has done its job, and says what it did."""

import pytest

from tests.logs import events_of, user


def test_forget_says_who_was_found_by_line_and_never_by_id(running, log):
    listed = running.write(f"{user(1)}\n\npersn-00002\n{user(3)}\n{user(1)}\n", "ids.txt")
    summary = running.tasa("forget", "stranger", "--users", listed, "--json").json
    events = len(log.filter(user_id=user(1))) + len(log.filter(user_id=user(3)))
    unmatched = ["argument 1", "line 3"]
    assert summary == {"listed": 4, "users": 2, "events": events, "unmatched": unmatched, "listed_before": 0}
    again = running.tasa("forget", "--users", listed).out
    assert "erased 0 of 3 listed users" in again
    assert "Matched nobody: line 1, line 3, line 4, line 5. An earlier run was given 3" in again
    assert "pers" not in again


@pytest.mark.parametrize(
    "content",
    ["{0}\n{1},{2}\n", "{0} {1}\n", "user_id\n{0}\n{1};x\n", "{0},{1}\n{2},x\n", "ann,bob\ncy,di\n", "{0}\nx\ty\n"],
)
def test_forget_refuses_a_line_of_several_ids(running, log, content):
    error = running.fails("forget", "--users", running.write(content.format(user(0), user(1), user(2)), "ids.txt"))
    assert "several" in error
    assert not any(name in error for name in ("person-", "ann", "bob"))
    assert running.status()["events"] == len(log)
    assert not (running.home / "forgotten.json").exists()


def test_an_id_may_hold_a_separator(site):
    site.ingest(events_of(("auth0|1", 1, "x"), ("Smith, Jo", 1, "x")))
    listed = site.write("auth0|1\nSmith, Jo\nauth0|2\n", "ids.txt")
    assert site.tasa("forget", "--users", listed, "--json").json["unmatched"] == ["line 3"]
    site.tasa("forget", "--users", listed)


@pytest.mark.parametrize("content", ["Customer\na\nb\n", "asked,customer\nMay,a\nJune,b\n", "a\nuser_id\nb\n"])
def test_a_list_may_be_headed_by_the_sources_user_column(site, content):
    rows = events_of(("a", 1, "x"), ("b", 1, "x"), ("c", 1, "x")).rename({"user_id": "customer"})
    site.tasa("ingest", site.write(rows), "--user-column", "customer")
    summary = site.tasa("forget", "--users", site.write(content, "ids.txt"), "--json").json
    assert (summary["users"], summary["unmatched"]) == (2, [])
    assert site.export("events")["user_id"].to_list() == ["c"]


@pytest.mark.parametrize("command", ["embed", "run"])
def test_a_silent_source_fails_the_command_after_it_has_embedded(running, command):
    running.ingest(events_of(("new", 59, "item-0-0")))
    running.configure(sources={"default": {"paths": "../in", "max_silence_hours": 1e-9}})
    assert "default has brought nothing new" in running.fails(command)
    assert running.client.get("new")["status"][0] == "ok"


def test_rollback_passes_over_a_version_that_was_deleted_in_mlflow(running):
    running.tasa("train")
    running.tasa("train")
    running.registry().delete_model_version("tasa", "2")
    assert "Version 2 was deleted" in running.tasa("rollback").out
    assert running.alias() == running.status()["champion"]["version"] == 1
    running.tasa("train")
    running.registry().delete_model_version("tasa", "1")
    assert "Version 1 was deleted" in running.fails("rollback")
    assert running.alias() == running.status()["champion"]["version"] == 4


def test_the_alias_is_removed_if_the_published_version_was_deleted(running):
    running.tasa("train")
    (registry := running.registry()).delete_model_version("tasa", "2")
    registry.set_registered_model_alias("tasa", "champion", "1")
    assert "deleted in MLflow" in running.tasa("embed").err
    assert registry.get_registered_model("tasa").aliases == {}
