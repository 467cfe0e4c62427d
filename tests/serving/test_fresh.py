"""Vectors that know the newest events: passed in beside a user's history, or published to a running service."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tasa import Client, TasaError
from tasa.embedding import frames
from tests.logs import assert_same_vectors, day, matrix, rich_log, user

LOG = rich_log()
NEW = LOG.filter(pl.col("user_id").is_in([user(1), user(2)]))[::5].with_columns(timestamp=day(61))


@pytest.fixture(scope="module")
def rich(new_site):
    site = new_site(model={"dimensions": 48})
    site.tasa("run", site.write(LOG.with_row_index("event_id")), "--attributes", "all", "--timezone", "Asia/Tokyo")
    return site


def test_history_gives_what_the_next_run_gives_counts_nothing_twice_and_stores_nothing(rich, tmp_path):
    site = rich.copy_to(tmp_path / "site")
    stored = LOG.with_row_index("event_id").filter(user_id=user(1))
    corrected, stranger = stored[:1].with_columns(quantity=9), NEW[:1].with_columns(user_id=pl.lit("new"))
    passed = pl.concat([NEW, NEW[:1], stored[1:4], corrected, stranger], how="diagonal_relaxed")
    fresh = site.client.embed(passed, history=True)
    assert site.status()["events"] == len(LOG)
    assert_same_vectors(site.client.embed(passed.to_pandas(), history=True).pipe(pl.DataFrame), fresh, tolerance=1e-6)
    site.ingest(passed)
    assert_same_vectors(site.client.embed(passed, history=True), fresh, tolerance=1e-6)
    site.tasa("embed")
    assert_same_vectors(site.client.get(fresh["user_id"]), fresh, tolerance=1e-5)
    with pytest.raises(TasaError, match="needs the column `user_id`"):
        site.client.embed(NEW.drop("user_id"), history=True)


TEXTS = ["item-0-0", "shelf-1", "north", "Fresh item", "7.0", " item-0-0", "", "\\N", "a@example.org", "né", 7, None]
EVENTS = st.fixed_dictionaries(
    {
        "user_id": st.sampled_from(["a", "a", "b", "7.0", 7, "1.2E+11"]),
        "timestamp": st.sampled_from([day(3), day(4).isoformat(), "2024-01-05T09:00:00+09:00", "2024-01-05 09:00:00"]),
        **{name: st.sampled_from([*TEXTS[:4] * 9, *TEXTS]) for name in ("activity", "category", "store", "title")},
        **{name: st.sampled_from([1, 2.5, -0.0, None, 1, 2.5, 3, "3", float("nan")]) for name in ("value", "quantity")},
    }
)


@settings(max_examples=120)
@given(st.lists(EVENTS, min_size=1, max_size=3))
def test_the_short_cut_for_few_events_changes_no_answer(rich, events):
    def answer():
        try:
            return rich.client.embed(events)
        except TasaError as error:
            return str(error)

    quick = answer()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(frames, "FEW", 0)
        patch.setattr(frames, "as_trails", lambda *_: None)
        general = answer()
    if isinstance(general, str):
        assert quick == general
    else:
        assert_same_vectors(quick, general, tolerance=1e-6)


def test_plain_events_take_the_short_cut(rich, monkeypatch):
    monkeypatch.setattr(frames, "_parse", None)
    monkeypatch.setattr(frames, "vectors_at", None)
    trail = rich.client.trail(user(3))
    assert_same_vectors(rich.client.embed(trail), rich.client.get(user(3)), tolerance=1e-5)


def test_a_daily_run_updates_what_is_in_memory_and_an_erasure_replaces_it(rich, tmp_path):
    site = rich.copy_to(tmp_path / "site")
    (client := Client(site.home, preload=True)).wait_until_loaded()
    (base,) = client.published_run().in_memory.layers
    site.ingest(LOG.filter(user_id=user(2)).with_columns(user_id=pl.lit(user(1))))
    site.tasa("embed")
    client.wait_until_loaded()
    added, kept = client.published_run().in_memory.layers
    assert (list(added.rows), kept) == ([user(1)], base)
    assert_same_vectors(client.get([user(1), user(2)]), site.client.get([user(1), user(2)]), tolerance=0)
    assert client.similar(user(5), 200)["user_id"].equals(site.client.similar(user(5), 200)["user_id"])
    site.tasa("forget", user(2))
    client.wait_until_loaded()
    assert [user(2) in layer.rows for layer in client.published_run().in_memory.layers] == [False]


def test_a_very_long_trail_is_read_only_as_far_back_as_its_limit(running):
    bot = pl.select(user_id=pl.lit("bot"), timestamp=1_704_067_200 + pl.int_range(60_000), activity=pl.lit("item-0-0"))
    bot = bot.with_columns(category=pl.lit("shelf-0"), value=1.0)
    running.ingest(bot)
    running.tasa("embed")
    rows = pl.DataFrame({"user_id": "bot", "timestamp": [day(30)]})
    assert_same_vectors(running.client.join(rows), running.client.embed(bot[-50_000:], as_of=day(30)))
    np.testing.assert_allclose(
        matrix(running.client.get("bot")), matrix(running.client.embed(bot[-50_000:])), atol=1e-5
    )
