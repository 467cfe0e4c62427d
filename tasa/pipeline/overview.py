"""Gathering what the Embeddings page of the Airflow UI shows."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Any

from tasa.config import Settings
from tasa.core.errors import TasaError
from tasa.core.files import read_json
from tasa.pipeline.status import status
from tasa.reporting import charts
from tasa.reporting.pages import render
from tasa.reporting.summaries import gain_of
from tasa.reporting.terminal import needs_attention
from tasa.serving.client import Client
from tasa.store.home import Home

_RUNS = 60
_VERSIONS, _SERVED, _TRAIL = 5, 20, 15
_VECTORS_OF = {"version": "the version", "refit": "a refit", None: "a refit, in an earlier release"}


def overview(home: Home, base: str, user: str = "") -> str:
    """`base` is the address that the page is served under. With `user`, it also shows their trail and lookalikes."""
    settings, state = home.settings, status(home, _RUNS)
    lifts = [
        ([one["model_version"], task["task"], _VECTORS_OF[task.get("scored")]], gain_of(task, "add"))
        for one in _last_evaluations(home)
        for task in one["tasks"]
    ]
    served = [one for one in reversed(read_json(home.served_scores, [])) if "lift" in one][:_SERVED]
    embedded: Counter[str] = Counter()
    for run in reversed(state["drift"]):
        day = run["as_of"][5:10]
        embedded[day] = max(embedded[day], run["users"])  # two runs of one day mostly embed the same users
    return render(
        "overview.html",
        **state,
        base=base,
        attention=needs_attention(state),
        report=state["evaluation"] and Path(state["evaluation"]["report"]).stem,
        has_comparison=(home.reports / "comparison" / "comparison.html").exists(),
        lifts=lifts,
        served=[([one["model_version"], one["task"], one["cutoff"][:10]], gain_of(one, "add")) for one in served],
        has_data_docs=home.data_docs.exists(),
        mlflow=settings.mlflow.versions_url,
        embedded_chart=charts.bars(embedded, "Users embedded") if embedded else None,
        user=user,
        found=_look_up(settings, user) if user and state["champion"] else None,
    )


def _last_evaluations(home: Home) -> list[dict[str, Any]]:
    """The last of each of the newest versions. A file is called after its version, and then its time."""
    by_version = {
        int(path.stem.partition("-")[0]): path
        for path in sorted(home.evaluations.glob("*.json"), key=lambda path: path.stem)
    }
    return [read_json(by_version[version], None) for version in sorted(by_version, reverse=True)[:_VERSIONS]]


def _look_up(settings: Settings, user: str) -> dict[str, Any]:
    client = Client(settings)
    found: dict[str, Any] = {"trail": [], "events": 0, "lookalikes": [], "problem": None}
    try:
        trail = client.trail(user)
        found |= {"trail": trail.head(_TRAIL).to_dicts(), "events": len(trail)}
        found["lookalikes"] = client.similar(user).to_dicts()
    except TasaError as error:
        found["problem"] = str(error) if found["trail"] else "No events are stored for this user."
    return found
