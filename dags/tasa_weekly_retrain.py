"""### Retrain the model

Stores new deliveries, builds a new vocabulary, and trains a candidate. If it passes the gate, it becomes the champion,
everyone is embedded again, and `tasa_evaluate` follows.

| Task | If it is not green |
|---|---|
| `check_deliveries` | A file was refused, and the log says why. The others went in. |
| `train` | The champion stays as it was. A retry resumes from the last epoch. MLflow must be up. |
| `announce_champion` | Skipped: the gate kept the champion. The reason is in this task's log and in MLflow. |

To undo a promotion, run `tasa rollback`. To try settings safely, switch on **Do not promote**, and later give
the version under **Promote a version**. Another model starts a new space; the old one is served until `tasa retire`.
"""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from airflow.sdk import DAG, Param, task
from airflow.sdk.exceptions import AirflowSkipException
from tasa.dags.shared import CHAMPION, DEFAULTS, accept_param, as_of_param, schedule, stage_one, step, switch

from tasa import Pipeline

_UNCHANGED = "as configured"


@task
def train(params: dict[str, Any]) -> dict[str, Any]:
    model = None if params["model"] == _UNCHANGED else params["model"]
    with step() as pipeline:
        if version := params["promote"]:
            summary = pipeline.promote(version)
            return {"version": version, "promoted": summary.published, "reason": summary.message}
        return asdict(
            pipeline.train(
                params["as_of"] or None,
                model=model,
                fresh=params["fresh"],
                new_space=params["new_space"],
                promote=not params["no_promote"],
            )
        )


@task(outlets=[CHAMPION])
def announce_champion(trained: dict[str, Any]) -> int:
    if not trained["promoted"]:
        raise AirflowSkipException(trained["reason"])
    return trained["version"]


with DAG(
    "tasa_weekly_retrain",
    description="Train a candidate, and publish it if it passes the gate",
    schedule=schedule("weekly"),
    doc_md=__doc__,
    params={
        "model": Param(
            _UNCHANGED,
            type="string",
            enum=[_UNCHANGED, *Pipeline.MODELS],
            title="Model",
            description="Another starts a new space.",
        ),
        "as_of": as_of_param(),
        "fresh": switch("From scratch", "Use no earlier weights."),
        "new_space": switch("New space", "Leave the champion's space, which is served until it is retired."),
        "no_promote": switch("Do not promote", "Only judge and register the model."),
        "promote": Param(
            None,
            type=["null", "integer"],
            title="Promote a version",
            description="Publish this version, and train nothing.",
        ),
        "accept": accept_param(),
    },
    **DEFAULTS,
):
    trained = train()
    stage_one() >> trained
    announce_champion(trained)
