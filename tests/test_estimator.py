import doctest
import re
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn

import tasa
from tasa import Embedder, Pipeline, TasaError
from tasa.core.options import MODELS
from tests.logs import QUICK, day, events_of, matrix, rich_log, user

ROOT = Path(__file__).parents[1]
SMALL = QUICK["model"]


@pytest.fixture(scope="module")
def fitted():
    return Embedder(**SMALL).fit(rich_log())


@pytest.mark.parametrize("model", MODELS)
def test_its_vectors_are_those_of_tasa_run(site, model):
    log = rich_log().with_row_index("event_id")
    log = pl.concat(
        [log, log[:5], log[:1].with_columns(event_id=pl.lit(None), timestamp=day(900))], how="vertical_relaxed"
    )
    site.configure(model={**SMALL, "seed": 3})
    site.tasa("run", site.write(log), "--model", model, "--attributes", "all", "--timezone", "Asia/Tokyo")
    embedder = Embedder(model, seed=3, timezone="Asia/Tokyo", **SMALL)
    for vectors in (embedder.fit_transform(log), embedder.transform(log)):
        assert vectors["user_id"].equals(log["user_id"].unique(maintain_order=True))
        np.testing.assert_allclose(matrix(vectors.sort("user_id")), matrix(site.export().sort("user_id")), atol=1e-5)


def test_pandas_goes_in_and_comes_out_unchanged(fitted):
    frame = rich_log().to_pandas().rename(columns={"user_id": "Who"}).set_index(np.arange(len(rich_log()))[::-1])
    before = frame.copy(deep=True)
    embedder = sklearn.clone(fitted).set_params(user_column="Who")
    vectors = embedder.fit_transform(frame)
    pd.testing.assert_frame_equal(frame, before)
    np.testing.assert_allclose(np.stack(vectors["embedding"]), matrix(fitted.transform(rich_log())), atol=1e-5)
    labels = pd.DataFrame({"Who": [user(1), "stranger"], "timestamp": day(30), "label": 1}, index=[7, 7])
    joined = embedder.join(labels, frame, wide=True)
    assert (list(joined.index), list(joined["status"])) == ([7, 7], ["ok", "unknown_user"])


def test_a_join_and_a_read_of_the_past_see_only_earlier_events(fitted):
    log = rich_log()
    earlier = fitted.transform(log.filter(pl.col("timestamp") < day(30)), as_of=day(30))
    joined = fitted.join(earlier.select("user_id", timestamp=day(30)), log)
    past = earlier.select("user_id").join(fitted.transform(log, day(30)), "user_id", maintain_order="left")
    for vectors in (joined, past):
        np.testing.assert_allclose(matrix(vectors), matrix(earlier), atol=1e-5)


def test_a_vector_does_not_depend_on_the_other_users_and_a_late_return_counts(fitted):
    log = rich_log()
    mine = log.filter(user_id=user(3))
    alone = matrix(fitted.transform(mine))
    np.testing.assert_allclose(alone, matrix(fitted.transform(log).filter(user_id=user(3))), atol=1e-5)
    returned = pl.concat([mine, mine[:1].with_columns(timestamp=day(400))])
    assert not np.allclose(matrix(fitted.transform(returned)), alone)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda model, log: Embedder().fit(log.rename({"user_id": "who"})), ["'who'", "`user_column=`"]),
        (lambda model, log: Embedder().fit(log.with_columns(timestamp=pl.lit("soon"))), ["'soon'", "`time_format=`"]),
        (lambda model, log: Embedder().fit(log.with_columns(timestamp=pl.lit("01/02/2024"))), ["`date_order=`"]),
        (lambda model, log: Embedder(attributes=["colour"]).fit(log), ["'colour'", "`attributes=`"]),
        (lambda model, log: Embedder(dimensions=1).fit(log), ["dimensions"]),
        (lambda model, log: Embedder("bert").fit(log), ["'bert'", "tasa-plus"]),
        (lambda model, log: Embedder().fit(events_of(("a", 1, "x"))), ["`min_users=`"]),
        (lambda model, log: Embedder().fit(log[:0]), ["no events"]),
        (lambda model, log: Embedder().fit("events.csv"), ["DataFrame", "str"]),
        (lambda model, log: Embedder().transform(log), ["not fitted"]),
        (lambda model, log: model.transform(log.drop("store")), ["'store'", "fitted on"]),
        (lambda model, log: model.join(log.drop("timestamp"), log), ["'timestamp'", "time_column"]),
    ],
)
def test_a_mistake_is_named_in_pythons_terms(fitted, call, words):
    with pytest.raises(TasaError) as raised:
        call(fitted, rich_log())
    assert [word for word in words if word not in str(raised.value)] == []
    assert not re.search(r"yaml|--\w", str(raised.value))


def test_the_readme_example_runs_with_no_home_no_file_and_no_heavy_import(tmp_path):
    rich_log(users=300).write_csv(tmp_path / "events.csv")
    example = re.search(r"```python\n(.*?tasa\.Embedder.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    check = "import sys; assert not {'mlflow', 'great_expectations'} & set(sys.modules)"
    environment = {"TMPDIR": str(tmp_path), "HOME": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(
        [sys.executable, "-c", example + check], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert 0 < float(done.stdout) <= 1
    assert [path.name for path in tmp_path.iterdir()] == ["events.csv"]


@pytest.mark.parametrize("public", [Embedder, Pipeline, tasa.Client])
def test_the_docstrings_examples(public, fitted, site, published, tmp_path):
    labels = pl.DataFrame({"user_id": [user(1)], "timestamp": [day(30)], "label": [1]})
    home = published.home if public is tasa.Client else site.home
    names = {
        "tasa": tasa,
        "events": rich_log(),
        "labels": labels,
        "model": fitted,
        "home": home,
        "folder": tmp_path / "m",
    }
    runner = doctest.DocTestRunner()
    for example in doctest.DocTestFinder().find(public, globs=names):
        runner.run(example)
    assert (runner.tries > 0, runner.failures) == (True, 0)


def test_the_notebook(tmp_path):
    notebook = nbformat.read(ROOT / "examples" / "churn.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert float(re.search(r"AUC (0\.\d+)", "".join(output.get("text", "") for output in outputs))[1]) > 0.8
