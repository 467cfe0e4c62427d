"""What the DAGs share: their defaults, the way a step is run, and Stage 1."""

from __future__ import annotations

import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict
from datetime import timedelta
from typing import Any

from airflow.sdk import Asset, CronTriggerTimetable, Param, get_current_context, task
from airflow.sdk.exceptions import AirflowFailException

from tasa import Pipeline, TasaError, TransientError

CHAMPION = Asset("tasa_champion")

DEFAULTS: dict[str, Any] = {
    "catchup": False,
    "max_active_runs": 1,
    "tags": ["tasa"],
    "default_args": {"owner": "tasa", "retries": 2, "retry_delay": timedelta(minutes=2)},
}


def schedule(name: str) -> CronTriggerTimetable | None:
    """From the setting `schedules`, in UTC. A new DAG waits for its next time, and does not make up the last one."""
    try:
        schedules = Pipeline().settings.schedules
    except TasaError:  # the DAG must not vanish over a mistake in the settings: its tasks will fail, and name it
        schedules = Pipeline.DEFAULTS.schedules
    cron = getattr(schedules, name)
    return cron and CronTriggerTimetable(cron, timezone="UTC", run_immediately=timedelta(minutes=1))


def optional_text(title: str, description: str, **schema: Any) -> Param:
    return Param(None, type=["null", "string"], title=title, description=description, **schema)


def switch(title: str, description: str) -> Param:
    return Param(False, type="boolean", title=title, description=description)


def accept_param() -> Param:
    return switch("Accept", "Also store the deliveries that were held back as unlike their source.")


def as_of_param() -> Param:
    return optional_text(
        "As of", "See only the events before this time. By default, all that are stored.", format="date-time"
    )


@contextmanager
def step() -> Iterator[Pipeline]:
    """Yields the pipeline. A mistake in the input fails the task at once, since a retry would only repeat it."""
    context = get_current_context()
    if unknown := sorted(set(context["dag_run"].conf or {}) - set(context["dag"].params)):
        raise AirflowFailException(f"Unknown parameters: {', '.join(unknown)}")  # Airflow would ignore them
    # What a task prints reaches its log late, and the UI may fold it away. So it is logged instead.
    printed, failure = io.StringIO(), ""
    try:
        with redirect_stdout(printed):
            yield Pipeline(verbose=True)
    except TransientError:
        raise
    except TasaError as error:
        failure = str(error)
    finally:
        if printed.getvalue():
            logging.getLogger("tasa").info("\n%s", printed.getvalue())
    if failure:
        raise AirflowFailException(failure)


@task
def ingest(params: dict[str, Any]) -> dict[str, Any]:
    """Check each new file of each source with Great Expectations, and store the good ones."""
    with step() as pipeline:
        if not pipeline.settings.sources:
            print("tasa.yaml lists no sources, so the run works on the events that are already stored.")
            return {"problems": []}
        summary = pipeline.ingest(accept=params["accept"], check=False)
    return {**asdict(summary), "problems": summary.problems}


@task(retries=0)
def check_deliveries(ingested: dict[str, Any], params: dict[str, Any]) -> None:
    """Fail the run if a file was refused, naming it and the cause. When it is cleared, it ingests again."""
    problems = ingested["problems"]
    if problems and get_current_context()["ti"].try_number > 1:
        with step() as pipeline:
            problems = pipeline.ingest(accept=params["accept"], check=False).problems
            print("What was stored now is embedded by the next run.")
    for problem in problems:
        logging.getLogger("tasa").error("%s", problem)
    if problems:
        sys.exit(1)  # an exception would bury the names under a traceback


def stage_one() -> Any:
    """A refused file fails the run, but does not hold up the work on the files that went in."""
    ingested = ingest()
    check_deliveries(ingested)
    return ingested
