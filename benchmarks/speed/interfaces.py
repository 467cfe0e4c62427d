"""Every command, client call and HTTP route, timed on real logs, as they are and copied to a larger size.

python -m benchmarks.speed.interfaces EVENTS.parquet:COPIES...
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from benchmarks.speed.measure import stopwatch, tasa
from benchmarks.speed.serving import each_timed, free_port, serving
from tasa import Client
from tasa.cli.launch.processes import Processes

Timings = Iterator[tuple[str, float]]
_HOME = Path("home")


@dataclass(frozen=True)
class Requests:
    ids: list[str]
    rows: list[dict[str, Any]]
    trail: list[dict[str, Any]]
    activity: str


def write_inputs(log: pl.DataFrame, copies: int) -> tuple[str, Requests]:
    """CSV files in the current folder. Each copy has new users, later times, and a different tenth left out."""
    events = pl.concat(
        log.sample(fraction=0.9 if copy else 1, seed=copy).with_columns(
            pl.format(f"{copy}-{{}}", "user_id").alias("user_id"), pl.col("timestamp") + pl.duration(minutes=copy)
        )
        for copy in range(copies)
    ).sort("timestamp")
    events.head(-len(events) // 100).write_csv("history.csv")
    events.tail(len(events) // 100).write_csv("day.csv")

    as_text = events.head(len(events) // 2).with_columns(pl.col("timestamp").dt.to_string("iso:strict"))
    rows = as_text.unique("user_id", keep="last").sort("user_id").sample(1_000, seed=0).select("user_id", "timestamp")
    rows.write_csv("rows.csv")
    rows.select("user_id", label=pl.int_range(pl.len()) % 2).write_csv("labels.csv")
    (trail := as_text.head(23).drop("user_id")).write_csv("trail.csv")
    size = f"{len(events):,} events, {events['user_id'].n_unique():,} users"
    return size, Requests(rows["user_id"].to_list(), rows.to_dicts(), trail.to_dicts(), as_text["activity"].mode()[0])


def timings(asked: Requests) -> Timings:
    user = asked.ids[0]
    yield from _commands(asked, "init history.csv", "run history.csv", "ingest day.csv", "embed", "embed --full")
    yield from _client_calls(asked)
    yield from _routes(asked)
    yield "`tasa up`, until all three answer", _stack_start()
    yield from _commands(
        asked,
        "--help",
        "status",
        f"get {user}",
        f"similar {user}",
        f"similar --activity {asked.activity}",
        "segments",
        "join rows.csv out.parquet",
        "embed-trail trail.csv",
        "export embeddings out.parquet",
        "export events out.parquet",
        "export activities out.parquet",
        "evaluate --labels labels.csv",
        "compare --model tasa-plus --labels labels.csv",
        "predict task out.parquet",
        "export dimensions out.parquet",
        "train --new-space --no-promote",
        "promote 2",
        "rollback",
        f"forget {user}",
    )


def _commands(asked: Requests, *lines: str) -> Timings:
    for words in map(str.split, lines):
        name = " ".join(word for word in words if "." not in word and word not in (asked.ids[0], asked.activity))
        yield (
            f"`tasa {name}`",
            tasa(_HOME, *words, TASA_EVALUATION__TASKS__TASK__DAYS="1" * (words[0] == "predict")).seconds,
        )
        Path("tasa.yaml").unlink(missing_ok=True)


def _client_calls(asked: Requests) -> Timings:
    client = Client(_HOME)
    calls: dict[str, Any] = {
        "`get`, one user": (client.get, asked.ids[0]),
        "`get`": (client.get, asked.ids),
        "`join`": (client.join, pl.DataFrame(asked.rows)),
        "`embed`": (client.embed, asked.trail),
        "`embed`, with history": (partial(client.embed, history=True), [{**asked.trail[0], "user_id": asked.ids[0]}]),
        "`describe`": (lambda _: client.describe(), None),
        "`similar`": (client.similar, asked.ids[0]),
        "`similar_activities`": (client.similar_activities, asked.activity),
        "`trail`": (client.trail, asked.ids[0]),
    }
    for name, (call, argument) in calls.items():
        yield f"Client {name}", each_timed(call, [argument] * 3)[0]
    yield "Client `segments`", each_timed(client.segments, [7, 8, 9])[0]  # the last answer is kept


def _routes(asked: Requests) -> Timings:
    bodies = {
        "/v1/embeddings/ID": None,
        "/v1/embeddings": {"users": asked.ids},
        "/v1/join": {"rows": asked.rows},
        "/v1/embed": {"events": asked.trail},
        "/v1/similar": {"users": asked.ids[:1]},
        "/v1/similar-activities": {"activity": asked.activity},
        **dict.fromkeys(["/v1/dimensions", "/v1/model", "/health", "/metrics"]),
    }
    with stopwatch() as elapsed, serving(_HOME, "tasa", "serve", "--home", str(_HOME)) as request:
        yield "`tasa serve`, until loaded and indexed", elapsed()
        for path, body in bodies.items():
            yield (
                f"HTTP `{path}`",
                each_timed(lambda pair: request(*pair), [(path.replace("ID", asked.ids[0]), body)] * 3)[0],
            )
        yield "HTTP `/v1/segments`", each_timed(request, [f"/v1/segments?k={k}" for k in (7, 8, 9)])[0]


def _stack_start() -> float:
    ports = [f"{option}={free_port()}" for option in ("--airflow-port", "--mlflow-port", "--port")]
    with stopwatch() as elapsed, Processes(Path("logs"), os.environ) as processes:
        processes.start("up", [sys.executable, "-m", "tasa", "up", "--home", str(_HOME), *ports])
        processes.wait_until("tasa up", lambda: "Ctrl-C" in processes.log("up").read_text())
        return elapsed()


if __name__ == "__main__":
    columns = {}
    for path, _, copies in (argument.rpartition(":") for argument in sys.argv[1:]):
        log = pl.read_parquet(path)
        with TemporaryDirectory() as scratch, chdir(scratch):
            size, asked = write_inputs(log, int(copies))
            columns[f"{Path(path).parent.name} × {copies}: {size}"] = dict(timings(asked))
    print(f"| Seconds | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name in next(iter(columns.values())):
        print(f"| {name} | " + " | ".join(f"{float(f'{column[name]:.2g}'):g}" for column in columns.values()) + " |")
