"""The cut-off and retention follow the body of the log."""

from datetime import UTC, datetime, timedelta

import polars as pl

from tests.logs import assert_same_vectors, day, events_of, user


def usual_events(log, users, on):
    return log.sample(len(users), seed=0).with_columns(user_id=pl.Series(users), timestamp=day(on))


def as_of(site):
    return datetime.fromisoformat(site.status()["embeddings"]["as_of"])


def test_a_straggler_is_kept_and_reported_and_counts_once_the_log_gets_there(running, log):
    vectors = running.export()
    assert running.ingest(events_of(*(("odd", 400 + n / 9, "item-0-0") for n in range(20))))["stragglers"] == 20
    running.configure(events={"retention_days": 100}).tasa("embed")
    assert_same_vectors(running.export(), vectors, tolerance=0)
    running.tasa("train")
    status = running.status()
    assert (status["events"], status["stragglers"], status["embeddings"]["up_to_date"]) == (len(log) + 20, 20, True)
    assert "20 events dated after the rest" in running.tasa("status").out

    running.ingest(usual_events(log, [user(n) for n in range(15)], 403))
    running.tasa("embed")
    assert as_of(running) == day(403) + timedelta(microseconds=1)
    assert running.client.get("odd")["status"][0] == "ok"


def test_a_row_ahead_of_the_clock_does_not_move_the_cut_off(site, log):
    now = datetime.now(UTC)
    live = log.with_columns(pl.col("timestamp") + (now - timedelta(hours=4) - log["timestamp"].max()))
    site.tasa("run", site.write(live), site.write(live[:5].with_columns(timestamp=now + timedelta(hours=23))))
    assert as_of(site) == live["timestamp"].max() + timedelta(microseconds=1)
    assert site.status()["stragglers"] == 5


def test_the_cut_off_stays_when_the_newest_user_is_erased_and_goes_back_when_a_far_jump_is(running, log):
    before, vectors = as_of(running), running.export()
    late = [f"late-{n}" for n in range(15)]
    running.tasa("ingest", "--accept", running.write(usual_events(log, late, 900)))
    running.tasa("embed")
    running.tasa("forget", *late[1:])
    running.tasa("embed")
    assert_same_vectors(running.export(), vectors)
    running.tasa("forget", *log.filter(timestamp=log["timestamp"].max())["user_id"])
    assert running.tasa("embed", "--json").json["statistics"]["users"] == 0
    assert as_of(running) == before


def test_a_cut_off_that_was_asked_for_stays(running):
    running.tasa("embed", "--as-of", day(300))
    running.tasa("embed")
    assert as_of(running) == day(300)


def test_expiring_most_of_the_store_asks_first_and_expired_events_can_be_loaded_again(running, log):
    running.configure(events={"retention_days": 10})
    assert "tasa expire" in running.fails("train")
    assert running.status()["events"] == len(log)
    dropped = running.tasa("expire", "--json").json["events"]
    summary = running.tasa("ingest", running.folder / "in", "--json").json
    assert (summary["stored"], summary["expired"], summary["already_held"]) == (0, dropped, len(log) - dropped)
    running.configure()
    assert running.tasa("ingest", running.folder / "in", "--json").json["stored"] == dropped
    assert running.tasa("ingest", running.folder / "in", "--replace", "default", "--json").json["stored"] == len(log)
