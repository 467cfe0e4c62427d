"""### Erase users

Removes the users listed in a file from the events, the embeddings and the tables' history, and turns their events
away from now on. This cannot be undone.

The ids go in a file, so that they stay out of Airflow's database and logs: one id a line, or a `user_id` column.
Keep the file outside the home, and delete it afterwards.

If the run fails, trigger it again: nobody is fully erased until it is green. The trained weights stay until
`tasa_weekly_retrain` promotes a model that was trained from scratch.
"""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, Param, task
from tasa.dags.shared import DEFAULTS, step


@task
def forget(params: dict[str, Any]) -> dict[str, int]:
    from tasa.config import FileFormat
    from tasa.pipeline.upkeep import forget
    from tasa.reading.small import read_users

    with step() as settings:
        return asdict(forget(settings, read_users(Path(params["users_file"]), FileFormat())))


with DAG(
    "tasa_forget",
    description="Erase the users listed in a file",
    schedule=None,
    doc_md=__doc__,
    params={"users_file": Param(type="string", minLength=1, title="File of user ids", description="An absolute path.")},
    **DEFAULTS,
):
    forget()
