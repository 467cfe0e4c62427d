"""### Measure the lift

Runs after a promotion, and when a version's first label window has finished. For each task it asks whether the vectors
can replace hand-made features, and whether they add to the team's. The answers and their intervals are in the task's
log, the report and MLflow. A "no" is a result, not a failure.

Switch on **Compare the models** in the trigger form to also fit every embedding model and baseline, as `tasa compare`
does. The tables are in that task's log, and the plots in MLflow. It publishes nothing, and takes as long as several
retrainings.

| Task | Is | Because |
|---|---|---|
| `evaluate` | Skipped | There are no tasks. Set `evaluation` in tasa.yaml, or give a labels file in the trigger form. |
| `compare` | Skipped | It was not switched on. |
| Either | Failed | A task or a model could not be scored, and the log says why. The other results were recorded. |
"""

from __future__ import annotations

from typing import Any

from airflow.sdk import DAG, get_current_context, task
from airflow.sdk.exceptions import AirflowSkipException
from tasa.dags.shared import CHAMPION, DEFAULTS, optional_text, step, switch


@task
def evaluate(params: dict[str, Any]) -> dict[str, float]:
    with step() as pipeline:
        if not (params["labels"] or pipeline.settings.evaluation.has_tasks):
            raise AirflowSkipException("There are no tasks to evaluate.")
        if get_current_context()["dag_run"].run_type == "asset_triggered" and not pipeline.status()["evaluation_due"]:
            raise AirflowSkipException("The champion has been evaluated already.")
        summary = pipeline.evaluate(params["labels"] or None, params["features"] or None)
    return {result["task"]: result["lift"] for result in summary.tasks}


@task
def compare(params: dict[str, Any]) -> dict[str, float]:
    if not params["compare"]:
        raise AirflowSkipException("The comparison was not asked for.")
    with step() as pipeline:
        comparison = pipeline.compare(params["labels"] or None, params["features"] or None)
    return {system: mean.auc for system, mean in comparison.mean_auc.items()}


with DAG(
    "tasa_evaluate",
    description="Score the vectors against hand-made features, and beside them",
    schedule=[CHAMPION],
    doc_md=__doc__,
    params={
        "labels": optional_text("Labels file", "user_id, label, and optionally task and timestamp."),
        "features": optional_text("Features file", "user_id, and the features that the team has."),
        "compare": switch("Compare the models", "Also fit every embedding model and baseline, and tabulate them."),
    },
    **DEFAULTS,
):
    evaluate()
    compare()
