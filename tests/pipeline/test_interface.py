import pytest

from tasa import Pipeline, TasaError
from tasa.core.errors import Conflict
from tasa.training import loop
from tests.logs import assert_same_vectors, events_of, user


def test_a_frame_goes_through_every_step_as_a_file_does(site, published, log):
    pipeline = Pipeline(site.home)
    frame = log.rename({"user_id": "who"}).to_pandas()
    assert pipeline.ingest(frame, source="orders", user_column="who").stored == len(log)
    assert pipeline.ingest(frame[::-1], source="orders").already_held == len(log)
    assert pipeline.train().promoted
    assert pipeline.embed().statistics["users"] == 0
    assert_same_vectors(site.export(), published.export(), tolerance=0)
    assert pipeline.evaluate(tasks={"shelf": {"category": "shelf-0", "days": 10}}).tasks[0]["task"] == "shelf"
    assert pipeline.forget(user(1)).users == 1
    assert pipeline.ingest(frame[:30], source="orders", replace=True).events < 31


def test_what_was_refused_is_raised_after_the_rest_is_stored(site):
    pipeline, files = Pipeline(site.home), [site.write(events_of(("a", 1, "x"))), site.write("oops\n1\n")]
    with pytest.raises(TasaError, match="1 file was refused"):
        pipeline.ingest(files)
    assert pipeline.status()["events"] == 1
    assert len(pipeline.ingest(files, check=False).refused) == 1
    with pytest.raises(TasaError, match="`time_column=`"):
        pipeline.ingest(events_of(("a", 1, "x")).drop("timestamp"))
    with pytest.raises(TasaError, match="source name"):
        pipeline.ingest(files, source="../elsewhere")


def test_an_erasure_during_training_does_not_repeat_the_training(running, monkeypatch):
    real, epochs = loop._epoch, []

    def with_an_erasure(model, corpus, epoch, workers):
        if not epochs:
            Pipeline(running.home).forget(user(1))
        epochs.append(epoch)
        return real(model, corpus, epoch, workers)

    monkeypatch.setattr(loop, "_epoch", with_an_erasure)
    assert Pipeline(running.home).train(model="tasa").promoted
    assert epochs == [0, 1]
    assert running.files_holding(user(1)) == []


def test_only_a_vanished_file_is_a_conflict(running):
    with pytest.raises(Conflict), running.client.published_run().events() as db:
        Pipeline(running.home).forget(user(1))
        db.row("count_users")
    next((running.home / "events").glob("*.parquet")).write_bytes(b"damaged")
    with pytest.raises(Exception, match="parquet") as raised:
        running.client.trail(user(2))
    assert not isinstance(raised.value, Conflict)
