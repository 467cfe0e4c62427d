"""Gathering what the Embeddings page of the Airflow UI shows."""

from __future__ import annotations

from collections import Counter
from typing import Any

from tasa.config import Settings
from tasa.core.errors import TasaError
from tasa.core.files import read_json
from tasa.pipeline.status import status
from tasa.reporting import charts
from tasa.reporting.pages import render
from tasa.serving.client import Client
from tasa.store.home import Home

_RUNS = 60
_VERSIONS = 20


def overview(home: Home, base: str, user: str = "") -> str:
    """`base` is the address that the page is served under. With `user`, it also shows their trail and lookalikes."""
    settings, state = home.settings, status(home, _RUNS)
    files = sorted(home.evaluations.glob("*.json"), key=lambda path: int(path.stem))[-_VERSIONS:]
    evaluations = [read_json(path, None) for path in files]
    lifts: dict[str, dict[int, float | None]] = {}
    for evaluation in evaluations:
        for task in evaluation["tasks"]:
            lifts.setdefault(task["task"], {})[evaluation["model_version"]] = task["lift"]
    embedded: Counter[str] = Counter()
    for run in reversed(state["drift"]):
        day = run["as_of"][5:10]
        embedded[day] = max(embedded[day], run["users"])  # two runs of one day mostly embed the same users
    tracking = settings.mlflow.tracking_uri or ""
    return render(
        "overview.html",
        **state,
        base=base,
        registered_model=settings.mlflow.name,
        has_data_docs=home.data_docs.exists(),
        mlflow=settings.mlflow.ui_url or (tracking if tracking.startswith("http") and "@" not in tracking else None),
        embedded_chart=charts.bars(embedded, "Users embedded") if embedded else None,
        lift_chart=charts.lines(lifts, "Model version", "AUC lift") if lifts else None,
        user=user,
        found=_look_up(settings, user) if user and state["champion"] else None,
    )


def _look_up(settings: Settings, user: str) -> dict[str, Any]:
    client = Client(settings)
    found: dict[str, Any] = {"trail": [], "lookalikes": [], "problem": None}
    try:
        found["trail"] = client.trail(user, 15).to_dicts()
        found["lookalikes"] = client.similar(user).to_dicts()
    except TasaError as error:
        found["problem"] = str(error) if found["trail"] else "No events are stored for this user."
    return found
