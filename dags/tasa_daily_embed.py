"""### Keep the vectors fresh

Stores the day's deliveries, and embeds the users who are new or changed with the champion.

| Task | If it is not green |
|---|---|
| `check_deliveries` | A file was refused; the others went in. The log says why. Fix it, or run with **Accept**. |
| `check_sources_alive` | A source has brought nothing new for longer than its `max_silence_hours`. Look upstream. |
| `embed` | Skipped: no model yet, so trigger `tasa_weekly_retrain`. Failed: the last vectors are still served. |
| `request_evaluation` | Skipped: no evaluation is due, as on most days. |

Missed days need no backfill: one run takes in all that is waiting.
"""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from airflow.sdk import DAG, task
from airflow.sdk.exceptions import AirflowSkipException
from tasa.dags.shared import CHAMPION, DEFAULTS, accept_param, as_of_param, schedule, stage_one, step, switch

from tasa import NothingPublished


@task
def embed(params: dict[str, Any]) -> dict[str, Any]:
    with step() as pipeline:
        try:
            return asdict(pipeline.embed(params["as_of"] or None, full=params["full"], check=False))
        except NothingPublished as error:
            raise AirflowSkipException(str(error)) from None


@task(outlets=[CHAMPION])
def request_evaluation() -> None:
    """For a promotion that was made outside Airflow, and for label windows that have just finished."""
    with step() as pipeline:
        if not pipeline.status()["evaluation_due"]:
            raise AirflowSkipException("No evaluation is due.")


@task
def check_sources_alive() -> None:
    with step() as pipeline:
        pipeline.check_sources()


with DAG(
    "tasa_daily_embed",
    description="Ingest new events, and embed the users that they changed",
    schedule=schedule("daily"),
    doc_md=__doc__,
    params={
        "as_of": as_of_param(),
        "accept": accept_param(),
        "full": switch("Everyone", "Embed all users, not only those who changed."),
    },
    **DEFAULTS,
):
    ingested = stage_one()
    ingested >> check_sources_alive()
    ingested >> embed() >> request_evaluation()
