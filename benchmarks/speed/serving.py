"""Lookalikes, fresh vectors, HTTP lookups and point-in-time joins at a million users.

python -m benchmarks.speed.serving FOLDER
"""

from __future__ import annotations

import json
import os
import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import polars as pl
from fastapi import FastAPI

from benchmarks import synthetic
from benchmarks.speed.measure import apart, prepared_home, stopwatch
from tasa import Client
from tasa.cli.launch.processes import LOOPBACK, Processes, fetch
from tasa.config import load_settings
from tasa.core.clock import DAY
from tasa.serving.neighbours import Neighbours
from tasa.store.home import Home
from tasa.trails.build import Selection, read_trails

USERS = 1_000_000
empty_app = FastAPI()


@empty_app.get("/health")
async def _nothing() -> dict[str, str]:
    return {}


def some_users(count: int, among: int = USERS) -> list[str]:
    return [f"u{number:09}" for number in np.random.default_rng(1).choice(among, count, replace=False)]


def each_timed(call: Callable[[Any], Any], inputs: Sequence[Any]) -> tuple[float, list[Any]]:
    """The median seconds of a call, and the results."""
    seconds, results = [], []
    for one in inputs:
        with stopwatch() as elapsed:
            results.append(call(one))
            seconds.append(elapsed())
    return median(seconds), results


def lookalikes(home: Path) -> tuple[float, str]:
    """`Client.similar`, whole, against faiss's exact search of vectors that are already in memory."""
    with stopwatch() as elapsed:
        (client := Client(home, preload=True)).wait_until_loaded()
        loading = elapsed()
    stored = client.published_run().table.read()
    index, rows = Neighbours(stored.blocks), np.random.default_rng(1).integers(USERS, size=300).tolist()
    slow, exact = each_timed(lambda row: index.search(stored.blocks[row], 11)[0], rows)
    fast, found = each_timed(client.similar, stored.users.take(rows).to_pylist())
    truths = (stored.users.take(near[near != row][:10]).to_pylist() for row, near in zip(rows, exact, strict=True))
    recall = np.mean([answer["user_id"].is_in(truth).mean() for answer, truth in zip(found, truths, strict=True)])
    return loading, f"recall@10 {recall:.3f}; {fast * 1e3:.2f} ms against {slow * 1e3:.1f} ms exact: {slow / fast:.0f}×"


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(home: Path, *words: str, python: str = sys.executable) -> Iterator[Callable[..., Any]]:
    """Starts `python -m WORDS`, and yields a function that sends a request over one kept connection."""
    port = free_port()
    with Processes(home / "logs", os.environ) as processes:
        processes.start("benchmark", [python, "-m", *words, "--port", str(port)])
        processes.wait_until(
            "The server", lambda: b'"in_memory":false' not in (fetch(port, "/health") or b'"in_memory":false')
        )
        connection = HTTPConnection(LOOPBACK, port)
        headers = {"X-API-Key": Home(load_settings(home=home)).secret("api-key"), "Content-Type": "application/json"}

        def request(path: str, body: Any = None) -> bytes:
            connection.request("GET" if body is None else "POST", path, body and json.dumps(body).encode(), headers)
            response = connection.getresponse()
            answer = response.read()
            assert response.status == 200, answer
            return answer

        yield request


def lookups(home: Path) -> str:
    users = some_users(5_000)
    with serving(home, "tasa", "serve", "--home", str(home)) as request:
        ours, _ = each_timed(request, [f"/v1/embeddings/{user}" for user in users])
    with serving(home, "uvicorn", f"{__spec__.name}:empty_app", "--no-access-log") as request:
        empty, _ = each_timed(request, ["/health"] * len(users))
    return f"{ours * 1e6:.0f} µs against {empty * 1e6:.0f} µs for an empty route: {ours / empty:.2f}×"


def joins(home: Path) -> tuple[float, str]:
    """Against building and encoding the same users' trails, which is an embedding run less its writing."""
    client, users = Client(home), pl.Series("user_id", some_users(100_000))
    times = synthetic.START + np.random.default_rng(2).integers(synthetic.DAYS * DAY, size=len(users))
    frame = pl.DataFrame([users, pl.Series("timestamp", times).cast(pl.Datetime("us", "UTC"))])
    fitted = client.published_run().fitted

    def embed(selection: Selection) -> None:
        with client.published_run().events() as db:
            for part in read_trails(db, fitted.vocabulary, selection):
                fitted.encode(part.trails)

    embedding, _ = each_timed(embed, [Selection(users=users.to_arrow())] * 3)
    joining, _ = each_timed(client.join, [frame] * 3)
    return joining, f"against {embedding:.2f} s to embed 100,000 users: {joining / embedding:.2f}×"


def fresh_vectors(home: Path) -> tuple[float, str]:
    """One new event beside a user's history, against a trail of 23 alone; and eight callers against one."""
    client, users = Client(home), some_users(400)
    trail = synthetic.frame(synthetic.trails(9)).head(23).drop("user_id").to_dicts()
    requests = [[{**trail[-1], "user_id": user}] for user in users]
    alone, _ = each_timed(client.embed, [trail] * len(users))
    with_history, _ = each_timed(partial(client.embed, history=True), requests)
    rates = []
    for callers in (1, 8):
        with ThreadPoolExecutor(callers) as pool, stopwatch() as elapsed:
            rates.append(len(list(pool.map(partial(client.embed, history=True), requests))) / elapsed())
    return with_history, (
        f"{with_history * 1e3:.1f} ms against {alone * 1e3:.1f} ms alone: {with_history / alone:.1f}× the time; "
        f"{rates[0]:.0f} a second for one caller, {rates[1]:.0f} for eight"
    )


if __name__ == "__main__":
    home = prepared_home(Path(sys.argv[1]), USERS)
    print("lookalikes:", (run := apart(lookalikes, home)).result, f"(loading and indexing: {run})")
    print("with history:", apart(fresh_vectors, home).result)
    print("HTTP lookup:", lookups(home))
    print("join of 100,000 rows:", run := apart(joins, home), run.result)
