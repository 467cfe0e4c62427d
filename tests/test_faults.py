"""Guarantee 9: any step can be killed, retried or run twice at once, and readers see the old state or the new."""

import json
import shutil
import socket
from itertools import count

import polars as pl
import pytest
from filelock import FileLock

from tasa.store.embeddings import Embeddings
from tasa.store.home import Home
from tasa.training import loop
from tests.faults import Child
from tests.logs import assert_same_vectors, events_of, rich_log, user
from tests.rich_fixtures import *  # noqa: F403

NEWS = rich_log(users=30, days=70, events=4, seed=9)


def state(site):
    return site.export("events"), site.export()


def is_same(left, right):
    return left.sort(pl.all().exclude("embedding")).equals(right.sort(pl.all().exclude("embedding")))


@pytest.mark.parametrize("step", ["ingest", "replace", "embed", "train", "forget"])
def test_killed_at_each_commit_point_and_run_again(running, tmp_path, step):
    news = running.write(NEWS)
    command = {
        "ingest": ["ingest", news],
        "replace": ["ingest", news, "--replace", "default", "--activity-column", "category"],
        "embed": ["embed"],
        "train": ["train"],
        "forget": ["forget", user(3)],
    }[step]
    if step in ("embed", "train"):
        running.tasa("ingest", news)
    old = state(running)
    undisturbed = running.copy_to(tmp_path / "undisturbed")
    undisturbed.tasa(*command)
    new = state(undisturbed)

    for point in count(1):
        site = running.copy_to(tmp_path / str(point))
        if Child(site, *command, kill_after=point).result() is not None:
            break
        for seen, *allowed in zip(state(site), old, new, strict=True):
            assert any(is_same(seen, one) for one in allowed), point
        site.tasa(*command)
        assert all(is_same(seen, wanted) for seen, wanted in zip(state(site), new, strict=True)), point
        versions = site.registry().search_model_versions()
        assert site.alias() == site.status()["champion"]["version"] == len(versions), point
        assert all(version.tags["gate"] == "promoted" for version in versions), point
        assert step != "forget" or site.files_holding(user(3)) == [], point
    assert point > 4


def test_the_first_run_of_all_can_be_killed_too(published, new_site, log):
    for point in (1, 4, 7, 9, 16):
        site = new_site()
        path = site.write(log)
        assert Child(site, "run", path, kill_after=point).result() is None
        site.tasa("run", path)
        assert_same_vectors(site.export(), published.export(), tolerance=0)


def test_interrupted_training_resumes_from_its_checkpoint(site, log, monkeypatch):
    site.configure(model={"name": "tasa", "dimensions": 8, "epochs": 3}).ingest(log)
    epochs, real = [], loop._epoch

    def interrupted_once(model, corpus, epoch, workers):
        epochs.append(epoch)
        if epochs == [0, 1, 2]:
            raise KeyboardInterrupt
        return real(model, corpus, epoch, workers)

    monkeypatch.setattr(loop, "_epoch", interrupted_once)
    assert site.attempt("train").code != 0
    assert site.tasa("train", "--json").json["version"] == 1
    assert epochs == [0, 1, 2, 2]


def test_steps_run_twice_at_once(running, tmp_path):
    news = running.write(NEWS)
    alone = running.copy_to(tmp_path / "alone")
    alone.tasa("ingest", news)
    commands = [["ingest", news], ["ingest", news], ["train"], ["embed"], ["train"], ["forget", user(99)], ["embed"]]
    children = [Child(running, *command) for command in commands]
    while any(child.process.is_alive() for child in children):
        assert running.client.get([user(1), user(2)])["status"].to_list() == ["ok", "ok"]
        children[-1].process.join(0.2)
    results = [child.result() for child in children]
    assert [result.err for result in results if result.code] == []
    assert running.export("events").equals(alone.export("events").filter(pl.col("user_id") != user(99)))
    running.tasa("embed")
    incremental = running.export()
    running.tasa("embed", "--full")
    assert_same_vectors(incremental, running.export())
    assert running.alias() == running.status()["champion"]["version"]


def test_a_daily_run_goes_through_while_training_and_the_new_champion_keeps_its_events(running, monkeypatch):
    real = loop._epoch

    def with_a_daily_run(model, corpus, epoch, workers):
        if epoch == 0:
            with FileLock(running.home / "locks" / "write", timeout=0):
                pass
            assert Child(running, "ingest", running.write(events_of(("new", 70, "item-0-0")))).result().code == 0
            assert Child(running, "embed").result().code == 0
        return real(model, corpus, epoch, workers)

    monkeypatch.setattr(loop, "_epoch", with_a_daily_run)
    running.tasa("train")
    assert running.client.get("new").select("status", "model_version").row(0) == ("ok", 2)


@pytest.mark.parametrize("command", ["ingest", "embed", "train", "export"])
def test_a_full_disk(running, command):
    news, out = running.write(rich_log(users=300, seed=2)), running.write("kept", "out.csv")
    if command != "ingest":
        running.tasa("ingest", news)
    arguments = {"ingest": [news], "export": ["events", out]}.get(command, [])
    old = state(running)
    result = Child(running, command, *arguments, disk_bytes=8_000).result()
    assert result.code == 1
    assert "disk" in result.err
    assert all(is_same(*pair) for pair in zip(state(running), old, strict=True))
    assert out.read_text() == "kept"
    running.tasa(command, *arguments)


def test_with_mlflow_unreachable_training_stops_and_daily_runs_go_on(running, monkeypatch):
    with socket.socket() as closed, monkeypatch.context() as patch:
        closed.bind(("127.0.0.1", 0))
        patch.setenv("TASA_MLFLOW__TRACKING_URI", f"http://127.0.0.1:{closed.getsockname()[1]}")
        patch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        assert "MLflow at 127.0.0.1" in running.fails("train")
        running.ingest(events_of(("new", 70, "item-0-0")))
        assert "not recorded" in running.tasa("embed").err
    assert running.client.get("new")["status"][0] == "ok"


def test_a_damaged_model_is_restored_from_the_registry_or_else_named(site, log):
    site.tasa("run", site.write(log))
    vectors, weights = site.export(), site.home / "models" / "1" / "weights.safetensors"
    damaged = weights.read_bytes()[:-4] + b"\1\2\3\4"
    weights.write_bytes(damaged)
    assert "restored" in site.tasa("embed", "--full").err
    assert_same_vectors(site.export(), vectors)

    weights.write_bytes(damaged)
    shutil.rmtree(site.home / "mlflow" / "artifacts")
    assert "weights.safetensors is damaged" in site.fails("embed", "--full")
    assert_same_vectors(site.export(), vectors)
    site.tasa("train", "--new-space")
    assert Embeddings(Home(site.settings)).published.model_version == 2


def test_a_home_of_a_newer_format_is_refused(running):
    marker = running.home / "format.json"
    assert json.loads(marker.read_text()) == {"format": 2}
    marker.write_text('{"format": 3}')
    for command in (["status"], ["embed"], ["get", "x"], ["ingest", marker]):
        assert "newer tasa" in running.fails(*command)
