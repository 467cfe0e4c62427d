"""### Erase users

Removes the users listed in a file from the events, the embeddings and the tables' history, and turns their events
away from now on. This cannot be undone.

The ids go in a file, so that they stay out of Airflow's database and logs: one id a line, or a column called
`user_id` or as a source calls it. Keep the file outside the home, and delete it afterwards.

Read the log: it says how many users were found and erased, and which lines matched nobody. Such a line does not fail
the run, so check it for a mistyped id. A line that holds several ids does, before anyone is erased.

If the run fails, trigger it again: nobody is fully erased until it is green. The trained weights stay until
`tasa_weekly_retrain` promotes a model that was trained from scratch.
"""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from airflow.sdk import DAG, Param, task
from tasa.dags.shared import DEFAULTS, step


@task
def forget(params: dict[str, Any]) -> dict[str, Any]:
    with step() as pipeline:
        return asdict(pipeline.forget(file=params["users_file"]))


with DAG(
    "tasa_forget",
    description="Erase the users listed in a file",
    schedule=None,
    doc_md=__doc__,
    params={"users_file": Param(type="string", minLength=1, title="File of user ids", description="An absolute path.")},
    **DEFAULTS,
):
    forget()
