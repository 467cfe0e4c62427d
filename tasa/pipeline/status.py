"""The state of a home, and whether its sources are still alive."""

from __future__ import annotations

from typing import Any

from tasa.config import Task
from tasa.core import clock
from tasa.core.clock import DAY, SECOND
from tasa.core.errors import TasaError
from tasa.core.files import read_json
from tasa.pipeline.cut_off import cut_off
from tasa.store.delta import retry_on_conflict
from tasa.store.embeddings import Embeddings
from tasa.store.events import Events
from tasa.store.home import Home

_HOUR = 3600 * SECOND


@retry_on_conflict
def status(home: Home, runs: int = 7) -> dict[str, Any]:
    events, table = Events(home), Embeddings(home)
    report: dict[str, Any] = {
        "home": str(home.root),
        "events": events.rows,
        "events_version": events.version if events.rows else None,
        "stragglers": events.state.body.stragglers if events.state.body else events.rows,
        "sources": _sources(home, events),
        "champion": None,
        "spaces": [],
        "embeddings": None,
        "training": read_json(home.last_training, None),
        "new_space_gain": None,
        **read_json(home.last_ingest, {"refused": [], "warnings": []}),
        "drift": [],
        "evaluation": read_json(home.last_evaluation, None),
        "evaluation_due": False,
        "evaluation_failure": read_json(home.evaluation_failure, None),
    }
    if published := table.publication:
        report["champion"] = {
            "version": published.model_version,
            "model": published.model_name,
            "dimensions": published.dimensions,
            "space": published.space,
            "trained_until": clock.iso(published.trained_until),
            "reason": published.reason,
        }
        is_evaluated = (report["evaluation"] or {}).get("model_version") == published.model_version
        report["evaluation_due"] = home.settings.evaluation.has_tasks and (
            not is_evaluated or bool(unscored_windows(home))
        )
        served = {published.space: published.model_version, **published.earlier_spaces}
        report["spaces"] = [{"space": s, "version": v, "current": s == published.space} for s, v in served.items()]
        if report["training"] and report["training"]["space"] == published.space:
            report["new_space_gain"] = report["training"]["new_space_gain"]
        report["embeddings"] = {
            "users": table.count(),
            "as_of": clock.iso(published.as_of),
            "published_at": clock.iso(published.published_at),
            "events_version": published.events_version,
            "up_to_date": published.events_batch == events.state.batch
            and published.events_rewrites == events.state.rewrites
            and (not events.state.body or published.as_of == cut_off(None, events, published)),
        }
        report["drift"] = [
            {"as_of": clock.iso(run.as_of), "model_version": run.model_version, "shift": None, **run.statistics}
            for run in table.recent_runs(runs)
        ]
    return report


def unscored_windows(home: Home) -> list[tuple[int, int, str, Task]]:
    """The version, the end of its training, and the task, for each finished window that no evaluation has scored."""
    published, end = Embeddings(home).published, Events(home).end + 1
    scored = [(one["model_version"], one["task"], one["definition"]) for one in read_json(home.served_scores, [])]
    return [
        (int(version), cutoff, name, task)
        for version, cutoff in {
            **published.training_ends,
            str(published.model_version): published.trained_until,
        }.items()
        for name, task in home.settings.evaluation.tasks.items()
        if cutoff + task.days * DAY <= end and (int(version), name, task.model_dump()) not in scored
    ]


def check_sources_alive(home: Home) -> None:
    """Fail if a source has brought nothing new for longer than its `max_silence_hours`."""
    silent = [
        f"The source {source['name']} has "
        + (
            "never delivered an event."
            if source["hours_since_delivery"] is None
            else f"brought nothing new for {source['hours_since_delivery']:.1f} hours; its limit is "
            f"{home.settings.sources[source['name']].max_silence_hours:g}."
        )
        for source in _sources(home, Events(home))
        if source["silent"]
    ]
    if silent:
        raise TasaError("\n".join(silent))


def _sources(home: Home, events: Events) -> list[dict[str, Any]]:
    now, sources = clock.now(), []
    for name in sorted({*home.settings.sources, *events.state.sources}):
        totals = events.state.sources.get(name)
        limit = home.settings.sources[name].max_silence_hours if name in home.settings.sources else None
        silence = (now - totals.received_at) / _HOUR if totals else None
        sources.append(
            {
                "name": name,
                "events": totals.events if totals else 0,
                "newest_event": clock.iso(totals.newest) if totals else None,
                "age_hours": (now - totals.newest) / _HOUR if totals else None,
                "hours_since_delivery": silence,
                "silent": limit is not None and (silence is None or silence > limit),
            }
        )
    return sources
