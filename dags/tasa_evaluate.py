"""### Measure the lift

Runs when a champion is promoted. For each task, fits XGBoost without and with the embeddings on the same split.
The AUCs, the lift and its interval are in the task's log and in MLflow. A zero or negative lift is a result, not a failure.

| `evaluate` is | Because |
|---|---|
| Skipped | There are no tasks. Set `evaluation` in tasa.yaml, or give a labels file in the trigger form. |
| Failed | A task could not be scored, and the log says why. The other tasks' results were recorded. |
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from airflow.sdk import DAG, task
from airflow.sdk.exceptions import AirflowSkipException
from tasa.dags.shared import CHAMPION, DEFAULTS, optional_text, step

if TYPE_CHECKING:
    from tasa.config import Settings


def _with_files(settings: Settings, params: dict[str, Any]) -> Settings:
    from tasa.config import changed

    return changed(settings, evaluation={name: params[name] for name in ("labels", "features") if params[name]})


@task
def evaluate(params: dict[str, Any]) -> dict[str, float]:
    from dataclasses import asdict

    from tasa.cli import show
    from tasa.pipeline.evaluate import evaluate

    with step() as settings:
        settings = _with_files(settings, params)
        if not settings.evaluation.has_tasks:
            raise AirflowSkipException("There are no tasks to evaluate.")
        summary = evaluate(settings)
        show.evaluated(asdict(summary))
        summary.raise_if_refused()
    return {result["task"]: result["lift"] for result in summary.tasks}


with DAG(
    "tasa_evaluate",
    description="XGBoost without and with the champion's embeddings",
    schedule=[CHAMPION],
    doc_md=__doc__,
    params={
        "labels": optional_text("Labels file", "user_id, label, and optionally task and timestamp."),
        "features": optional_text("Features file", "user_id, and the features that the team has."),
    },
    **DEFAULTS,
):
    evaluate()  # type: ignore[call-arg]
