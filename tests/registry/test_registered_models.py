"""registry-0.2.0.tar.xz holds a home that release 0.2.0 wrote, with MLflow's files, its events and its vectors."""

import shutil
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

from tests.logs import Site, assert_same_vectors, matrix

LOAD = """
import sys, mlflow, pandas
mlflow.set_tracking_uri(sys.argv[1])
first = mlflow.pyfunc.load_model("models:/tasa/1")
import tasa
second = mlflow.pyfunc.load_model("models:/tasa/2")
assert tasa.__file__ == sys.argv[2] and tasa.Embedder
for name, model in (("first", first), ("second", second), ("again", mlflow.pyfunc.load_model("models:/tasa/1"))):
    model.predict(pandas.read_parquet("events.parquet")).to_parquet(f"{name}.parquet")
"""


def test_a_home_of_0_2_0_keeps_its_vectors_its_space_and_its_registered_version(tmp_path):
    import tasa

    with tarfile.open(Path(__file__).with_name("registry-0.2.0.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    site, expected = Site(tmp_path), pl.read_parquet(tmp_path / "vectors.parquet")
    space = site.client.space
    assert site.tasa("ingest", "--json").json["stored"] == 0
    site.tasa("embed", "--full")
    assert_same_vectors(site.export(), expected)
    assert len(site.client.describe()) == len(expected["embedding"][0])

    assert site.tasa("train", "--json").json["promoted"]
    assert site.client.space == space
    old, new = (matrix(vectors.sort("user_id")) for vectors in (expected, site.export()))
    assert np.square(new - old).sum() < 0.3 * np.square(old - old.mean(axis=0)).sum()

    site.export("events").write_parquet(tmp_path / "events.parquet")
    command = [sys.executable, "-c", LOAD, site.registry().tracking_uri, tasa.__file__]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for name, vectors in (("first", expected), ("again", expected), ("second", site.export())):
        assert_same_vectors(pl.read_parquet(tmp_path / f"{name}.parquet").cast({"user_id": pl.String}), vectors)


def test_a_moved_home_keeps_its_runs_version_numbers_and_files(running, tmp_path):
    for _ in range(2):
        running.tasa("train")
    running.registry().delete_model_version("tasa", "2")
    moved = Site(shutil.move(running.folder, tmp_path / "elsewhere"))
    registry = moved.registry()
    versions = sorted(registry.search_model_versions(), key=lambda version: version.version)
    assert ([int(version.version) for version in versions], moved.alias()) == ([1, 3], 3)
    for version in versions:
        assert (version.tags["gate"], registry.get_run(version.run_id).data.params["model"]) == (
            "promoted",
            "tasa-plus",
        )
        assert Path(version.source.removeprefix("file://"), "MLmodel").is_file()
    assert moved.tasa("train", "--json").json["version"] == 4


def test_the_database_of_an_older_mlflow_is_migrated(site, log):
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config

    database = site.home / "mlflow" / "mlflow.db"
    command.downgrade(_get_alembic_config(f"sqlite:///{database}"), "-1")
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("PRAGMA user_version = 0")
    site.tasa("run", site.write(log))
    assert (site.alias(), database.with_suffix(".backup.db").exists()) == (1, True)
