"""### Keep the vectors fresh

Stores the day's deliveries, and embeds the users who are new or changed with the champion.

| Task | If it is not green |
|---|---|
| `check_deliveries` | A file was refused; the others went in. The log says why. Fix or remove it. |
| `check_sources_alive` | A source has brought nothing new for longer than its `max_silence_hours`. Look upstream. |
| `embed` | Skipped: no model yet, so trigger `tasa_weekly_retrain`. Failed: the last vectors are still served. |

Missed days need no backfill: one run takes in all that is waiting.
"""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from airflow.sdk import DAG, task
from airflow.sdk.exceptions import AirflowSkipException
from tasa.dags.shared import DEFAULTS, as_of, as_of_param, cron, stage_one, step, switch, tidy

from tasa.core.errors import NothingPublished


@task
def embed(params: dict[str, Any]) -> dict[str, Any]:
    from tasa.pipeline.embed import embed
    from tasa.reporting import terminal

    with step() as settings:
        try:
            terminal.embedded(summary := embed(settings, as_of(params), full=params["full"]))
        except NothingPublished as error:
            raise AirflowSkipException(str(error)) from None
    return asdict(summary)


@task
def check_sources_alive() -> None:
    from tasa.pipeline.status import check_sources_alive

    with step() as settings:
        check_sources_alive(settings)


with DAG(
    "tasa_daily_embed",
    description="Ingest new events, and embed the users that they changed",
    schedule=cron("0 4 * * *"),
    doc_md=__doc__,
    params={"as_of": as_of_param(), "full": switch("Everyone", "Embed all users, not only those who changed.")},
    **DEFAULTS,
):
    ingested = stage_one()
    ingested >> check_sources_alive()
    ingested >> embed() >> tidy()
