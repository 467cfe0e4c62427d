"""Every command, client call and HTTP route, timed on a small and on a large home.

python -m benchmarks.speed.interfaces FOLDER
"""

from __future__ import annotations

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from benchmarks.speed.measure import prepared_home, tasa
from benchmarks.speed.serving import each_timed, serving, some_users
from tasa import Client

SIZES = (2_000, 500_000)
_TRAIL = [{"timestamp": f"2024-02-{day:02}", "activity": f"item-{day}"} for day in range(1, 24)]


def timings(original: Path, users: int, folder: Path) -> Iterator[tuple[str, float]]:
    home = shutil.copytree(original, folder / "home")
    ids = some_users(1_000, users)
    rows = [{"user_id": user, "timestamp": "2024-03-01", "label": index % 2} for index, user in enumerate(ids)]
    pl.DataFrame(rows).write_csv(folder / "rows.csv")
    pl.DataFrame(rows).drop("timestamp").write_csv(folder / "labels.csv")
    pl.DataFrame(_TRAIL).with_columns(user_id=pl.lit("new")).write_csv(folder / "trail.csv")
    yield from _client_calls(home, ids, rows)
    yield from _routes(home, ids, rows)
    commands = [
        "--help",
        "status",
        f"get {ids[0]}",
        f"similar {ids[0]}",
        "similar --activity item-1",
        "segments",
        "join {0}/rows.csv {0}/out.parquet",
        "embed-trail {0}/trail.csv",
        "export embeddings {0}/out.parquet",
        "export events {0}/out.parquet",
        "export activities {0}/out.parquet",
        "init {0}/trail.csv",
        "ingest {0}/trail.csv",
        "embed",
        "evaluate --labels {0}/labels.csv",
        "train",
        "rollback",
        f"forget {ids[0]}",
    ]
    (home / "tasa.yaml").touch()
    for line in commands:
        words = line.format(folder).split()
        name = " ".join(word for word in line.split() if word[0] != "{" and word not in (ids[0], "item-1"))
        yield f"`tasa {name}`", tasa(home, *words, *["--force"] * (words[0] == "init")).seconds


def _client_calls(home: Path, ids: list[str], rows: list[dict[str, Any]]) -> Iterator[tuple[str, float]]:
    client = Client(home)
    calls: dict[str, Any] = {
        "`get`, one user": (client.get, ids[0]),
        "`get`, 1,000 users": (client.get, ids),
        "`join`, 1,000 rows": (client.join, pl.DataFrame(rows)),
        "`embed`": (client.embed, _TRAIL),
        "`similar`": (client.similar, ids[0]),
        "`similar_activities`": (client.similar_activities, "item-1"),
        "`trail`": (client.trail, ids[0]),
        "`segments`": (client.segments, 8),
    }
    for name, (call, argument) in calls.items():
        yield f"Client {name}", each_timed(call, [argument] * 3)[0]


def _routes(home: Path, ids: list[str], rows: list[dict[str, Any]]) -> Iterator[tuple[str, float]]:
    requests = {
        "/v1/embeddings/ID": None,
        "/v1/embeddings": {"users": ids},
        "/v1/join": {"rows": rows},
        "/v1/embed": {"events": _TRAIL},
        "/v1/similar": {"users": ids[:1]},
        "/v1/similar-activities": {"activity": "item-1"},
        **dict.fromkeys(["/v1/segments", "/v1/model", "/health", "/metrics"]),
    }
    with serving(home, "tasa", "serve", "--home", str(home)) as request:
        for path, body in requests.items():
            yield f"HTTP `{path}`", each_timed(lambda pair: request(*pair), [(path.replace("ID", ids[0]), body)] * 3)[0]


if __name__ == "__main__":
    columns = []
    for size in SIZES:
        with TemporaryDirectory() as scratch:
            columns.append(dict(timings(prepared_home(Path(sys.argv[1]), size), size, Path(scratch))))
    print("| Seconds | " + " | ".join(f"{size:,} users" for size in SIZES) + " |\n|---|---|---|")
    for name in columns[0]:
        print(f"| {name} | " + " | ".join(f"{column[name]:.2g}" for column in columns) + " |")
