"""Each of the papers' other models, as `--model NAME`, from the first run to the second champion."""

import polars as pl
import pytest

from tests.logs import assert_same_vectors, day, events_of, matrix


@pytest.mark.parametrize("name", ["ae", "seq2seq", "ta-seq2seq", "isa", "cbow"])
def test_a_model_goes_through_the_whole_pipeline(site, log, name):
    site.tasa("run", site.write(log.filter(pl.col("timestamp") < day(50))), "--model", name)
    assert site.registry().get_model_version_by_alias("tasa", "champion").tags["model"] == name

    newcomers = events_of(("new", 55, "item-0-1"), ("odd", 55, "never seen before"))
    site.ingest(log.filter(pl.col("timestamp") >= day(50)), newcomers)
    site.tasa("embed")
    daily = site.export()
    assert daily.filter(pl.col("status") != "ok")["user_id"].to_list() == ["odd"]
    assert matrix(daily.filter(status="ok")).shape == (log["user_id"].n_unique() + 1, 16)
    site.tasa("embed", "--full")
    assert_same_vectors(site.export(), daily)
    assert matrix(site.export("activities")).shape == (log["activity"].n_unique(), 16)

    space = site.status()["champion"]["space"]
    retrained = site.tasa("train", "--json").json
    assert (retrained["version"], retrained["model"], retrained["space"]) == (2, name, space)
