"""Generated event logs with a known structure, and a home to run the product in."""

import io
import json
import shutil
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
import yaml

from tasa import Client
from tasa.cli.main import main
from tasa.config import load_settings
from tasa.core.files import write_json
from tasa.store.home import Home

START = datetime(2024, 1, 1, tzinfo=UTC)
TASTES = 4
QUICK = {"model": {"dimensions": 16, "epochs": 2, "max_steps": 30}}


def day(number):
    return START + timedelta(days=number)


def user(number):
    return f"person-{number:05}"


def shop_log(users=120, days=60, events=20, seed=0):
    """User n mostly picks from shelf n % TASTES. Times are whole hours, so some tie."""
    rng = np.random.default_rng(seed)
    who = np.repeat(np.arange(users), rng.integers(events // 2, events * 3 // 2 + 1, users))
    shelf = np.where(rng.random(len(who)) < 0.8, who % TASTES, rng.integers(TASTES, size=len(who)))
    return pl.DataFrame(
        {
            "user_id": [user(number) for number in who],
            "timestamp": [START + timedelta(hours=int(hour)) for hour in rng.integers(days * 24, size=len(who))],
            "activity": [f"item-{s}-{item}" for s, item in zip(shelf, rng.integers(8, size=len(who)), strict=True)],
            "category": [f"shelf-{s}" for s in shelf],
            "value": rng.integers(1, 2000, len(who)) / 100,
        }
    )


def rich_log(**size):
    """With an attribute of each kind beside the standard ones."""
    log = shop_log(**size)
    rng = np.random.default_rng(1)
    return log.with_columns(
        store=pl.Series(rng.choice(["north", "south", "web"], len(log))),
        quantity=pl.Series(rng.integers(1, 5, len(log))),
        title="Fresh " + pl.col("activity").str.replace_all("-", " kind"),
    )


def events_of(*rows):
    """From (user, day, activity)."""
    return pl.DataFrame([(u, day(d), a) for u, d, a in rows], ["user_id", "timestamp", "activity"], orient="row")


def matrix(frame):
    return np.array(frame["embedding"].to_list(), dtype=np.float32)


def assert_same_vectors(left, right, tolerance=1e-4):
    left, right = left.sort("user_id"), right.sort("user_id")
    columns = ["user_id", "status", "last_event_at"]
    assert left.select(columns).equals(right.select(columns))
    np.testing.assert_allclose(
        matrix(left.drop_nulls("embedding")), matrix(right.drop_nulls("embedding")), atol=tolerance
    )


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Site:
    """A folder of input files beside a home, driven through the command line."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.home = self.folder / "home"
        self._files = 0

    def configure(self, **sections):
        self.home.mkdir(parents=True, exist_ok=True)
        (self.home / "tasa.yaml").write_text(yaml.safe_dump({**QUICK, **sections}))
        return self

    def copy_to(self, folder):
        shutil.copytree(self.folder, folder, dirs_exist_ok=True)
        return Site(folder)

    @property
    def settings(self):
        return load_settings(home=self.home)

    @property
    def client(self):
        return Client(self.home)

    def write(self, content, name=None):
        self._files += 1
        path = self.folder / (name or f"in/{self._files}-{len(list(self.folder.glob('in/*')))}.csv")
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pl.DataFrame):
            path.write_bytes(b"")
            with path.open("wb") as file:
                (content.write_parquet if path.suffix == ".parquet" else content.write_csv)(file)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def attempt(self, *arguments):
        out, err = io.StringIO(), io.StringIO()
        argv = ["tasa", "--home", str(self.home), *map(str, arguments)]
        with redirect_stdout(out), redirect_stderr(err), patch.object(sys, "argv", argv):
            try:
                main()
            except SystemExit as stop:
                return Result(stop.code or 0, out.getvalue(), err.getvalue())
        raise AssertionError("the command did not exit")

    def tasa(self, *arguments):
        result = self.attempt(*arguments)
        assert result.code == 0, result.err
        return result

    def fails(self, *arguments):
        result = self.attempt(*arguments)
        assert result.code != 0, result.out
        return result.err

    def ingest(self, *contents):
        return self.tasa("ingest", *map(self.write, contents), "--json").json

    def export(self, what="embeddings", *options):
        self.tasa("export", what, out := self.folder / "out.parquet", *options)
        return pl.read_parquet(out.read_bytes())

    def status(self):
        return self.tasa("status", "--json").json

    def registry(self):
        from mlflow import MlflowClient

        from tasa.registry.database import tracking_uri

        return MlflowClient(uri := tracking_uri(Home(self.settings)), uri)

    def runs(self, step):
        registry = self.registry()
        return registry.search_runs([registry.get_experiment_by_name("tasa").experiment_id], f"tags.step = '{step}'")

    def alias(self):
        return int(self.registry().get_model_version_by_alias("tasa", "champion").version)

    def files_holding(self, text):
        """Parquet files are searched once decompressed, too."""

        def holds(path):
            data = path.read_bytes()
            if data[:4] == b"PAR1":
                data += repr(pl.read_parquet(data).to_dicts()).encode()
            return text.encode() in data or text in path.name

        return [path for path in self.home.rglob("*") if path.is_file() and holds(path)]


def with_attributes(site):
    """Files on the command line are read with all their columns, through the remembered flags of their source."""
    path = site.home / "sources" / "default" / "0.json"
    write_json(path, {"first_batch": 0, "settings": {"attributes": "all"}})
    return site
