import subprocess
import sys
from importlib import metadata

import polars as pl
import pytest

from tasa.config import load_settings
from tests.logs import Site, user


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("modle: tasa", "modle: unknown setting"),
        ("model: tassa", "choose from"),
        ("model: {epochs: many}", "model.epochs"),
        ("sources: {a: {timezone: Mars}}", "sources.a.timezone: 'Mars' is not a time zone"),
        ("sources: {../a: {}}", "sources"),
        ("sources:\n  a: {}\n  a: {}", "a is given twice"),
        ("sources: [", "line 1"),
        ("- a list", "must hold settings"),
    ],
)
def test_a_mistake_in_the_settings_is_one_message(site, written, words):
    message = site.fails("status", "--config", site.write(written, "bad.yaml"))
    assert words in message
    assert "bad.yaml" in message
    assert len(message.splitlines()) == 1


def test_the_environment_overrides_the_file_and_values_stay_as_typed(site, monkeypatch):
    config = site.write(
        "model: tasa\nevaluation:\n  labels: l.csv\n  tasks: {no: {activity: [007, on], days: 1}}", "c.yaml"
    )
    monkeypatch.setenv("TASA_MODEL__SEED", "3")
    monkeypatch.setenv("TASA_HOME", str(site.folder / "elsewhere"))
    settings = load_settings(config)
    assert (settings.model.name, settings.model.seed, settings.home) == ("tasa", 3, str(site.folder / "elsewhere"))
    assert settings.evaluation.tasks["no"].activity == ["007", "on"]
    assert settings.evaluation.labels == str(site.folder / "l.csv")
    assert load_settings(config, site.home).home == str(site.home)


def test_commands_before_there_is_anything(site):
    assert "Nothing is stored" in site.tasa("status").out
    for command in (["embed"], ["evaluate"], ["get", "a"], ["export", "embeddings", "x.csv"], ["rollback"]):
        assert "no embeddings yet" in site.fails(*command)
    assert "nothing to ingest" in site.fails("ingest")
    assert ".parquet or .csv" in site.fails("export", "events", "x.xlsx")
    assert "2024-03-13" in site.fails("train", "--as-of", "01/02/2024")


def test_init_proposes_a_mapping_that_ingest_then_uses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    site = Site(tmp_path)
    site.write(
        "Shop export\nOrder;Customer No;Order Date;Event Type;SKU;Amount\n1;007;13.03.2024 10:00;buy;A:1;2,5\n",
        "shop: a.csv",
    )
    shown = site.tasa("init", "shop: a.csv").out
    assert all(words in shown for words in ("007", "2024-03-13 10:00:00", "buy:A:1", "2.5"))
    assert not site.home.exists()
    assert "--force" in site.fails("init", "shop: a.csv")
    site.tasa("ingest")
    assert site.export("events").select("user_id", "activity", "value").row(0) == ("007", "buy:A:1", 2.5)


@pytest.mark.parametrize("command", [["--help"], ["status"], ["get", user(1)], ["similar", user(1)]])
def test_quick_commands_import_nothing_slow(published, command):
    arguments = [sys.executable, "-X", "importtime", "-m", "tasa", "--home", published.home, *command]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "mlflow", "great_expectations", "airflow", "ray"}


def test_init_reads_only_as_far_as_it_takes_to_settle_the_dates(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tasa.ingest.formats.typed.BATCH_ROWS", 2)
    site, dates = Site(tmp_path), ["01/02/2024"] * 2 + ["01/13/2024", "never"] + ["never"] * 20
    site.write(pl.DataFrame({"user_id": "u", "timestamp": dates, "activity": "a"}), "log.parquet")
    shown = site.tasa("init", "log.parquet", "--time-column", "timestamp").out
    assert "2024-01-02" in shown
    assert "may be day first" not in shown
    assert "of the first 24 rows" not in shown


def test_it_tells_its_version(site):
    assert site.tasa("--version").out == f"tasa {metadata.version('tasa')}\n"
