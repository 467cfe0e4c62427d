"""A home that a released version wrote opens whole. These fixtures are never rewritten; a new format adds one.

format-1.tar.gz holds `events.csv`, a home (less its MLflow files) with one version of each model, `tasa-plus` last,
and the vectors that each version gave those events.
"""

import tarfile
from pathlib import Path

import polars as pl
import pytest

from tasa.embedding.frames import embed_events
from tasa.registry.versions import load_model
from tasa.store.home import Home
from tests.logs import Site, assert_same_vectors, user


@pytest.fixture
def old(tmp_path):
    with tarfile.open(Path(__file__).with_name("format-1.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return Site(tmp_path)


def test_its_vectors_are_read_and_computed_again(old):
    expected = pl.read_parquet(old.folder / "7.parquet")
    assert_same_vectors(old.export(), expected, tolerance=1e-6)
    old.tasa("embed", "--full")
    assert_same_vectors(old.export(), expected)


def test_its_events_and_erased_users_are_recognised(old):
    summary = old.ingest(pl.read_csv(old.folder / "events.csv").reverse())
    assert (summary["stored"], summary["forgotten"] > 0) == (0, True)
    assert user(0) not in old.export("events")["user_id"]


def test_its_events_are_recognised_under_other_columns(old):
    log = pl.read_csv(old.folder / "events.csv").select("user_id", "timestamp", "activity", "category", "value")
    events = old.export("events").select(log.columns)
    for changed in (log.with_columns(channel=1), log.with_row_index("event_id")):
        assert old.ingest(changed)["stored"] == 0
    assert old.export("events").select(log.columns).equals(events)


@pytest.mark.parametrize("version", range(1, 7))
def test_each_of_its_models_gives_the_vectors_that_it_gave(old, version):
    fitted = load_model(Home(old.settings), version)
    users, vectors = embed_events(
        fitted, pl.read_csv(old.folder / "events.csv"), fitted.metadata.recipe.until, cut=True
    )
    assert_same_vectors(vectors.frame(users, version), pl.read_parquet(old.folder / f"{version}.parquet"))
