"""The checks that every delivery must pass before it is committed. Great Expectations judges their figures."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tasa.config import EventSettings
from tasa.ingest.delivery import Delivery
from tasa.ingest.drift import MAX_TIMES
from tasa.ingest.mapping import NO_USER

_FEW = 10  # of so few, a share says nothing
_MAX_CONFLICT_SHARE = 0.1
_UNLIKE = {
    "activities": "Known activities",
    "users": "Known users",
    "scale": "The scale of numbers",
    "blanks": "Filled cells",
    "rows": "A table's rows",
}

Judge = Callable[[dict[str, list[float]], dict[str, float]], dict[str, list[int]]]
"""Takes each check's figure for each delivery, and its limit. Gives the deliveries that fail each check."""


@dataclass(frozen=True)
class Check:
    name: str
    limit: float
    spelling: str  # of a figure, for `format`
    measure: Callable[[Delivery], float]
    explain: Callable[[Delivery], str]
    holds_back: bool = False  # a delivery that fails it is sound, and can be accepted


def within_limits(figures: dict[str, list[float]], limits: dict[str, float]) -> dict[str, list[int]]:
    """The judge where Great Expectations is not to be imported."""
    return {name: [row for row, figure in enumerate(figures[name]) if figure > limits[name]] for name in figures}


def check_deliveries(
    deliveries: Sequence[Delivery], settings: EventSettings, judge: Judge = within_limits, *, accept: bool = False
) -> None:
    """Sets `refusal` on each delivery that fails. With `accept`, none is held back."""
    every = checks(settings)
    figures = {check.name: [float(check.measure(delivery)) for delivery in deliveries] for check in every}
    failures = {name: set(rows) for name, rows in judge(figures, {c.name: c.limit for c in every}).items()}
    for row, delivery in enumerate(deliveries):
        failed = [check for check in every if row in failures[check.name]]
        if delivery.refusal or not failed:
            continue
        delivery.is_held_back = failed[0].holds_back
        if not delivery.is_held_back:
            delivery.refusal = failed[0].explain(delivery)
        elif not accept:
            causes = "; ".join(check.explain(delivery) for check in failed)
            delivery.refusal = f"it was held back: {causes}. If that is right, store it with `tasa ingest --accept`."


def checks(settings: EventSettings) -> list[Check]:
    """Those that hold back come last."""
    return [
        Check(
            "Unreadable rows",
            settings.max_unreadable_share,
            "{:.1%}",
            lambda delivery: delivery.unreadable / max(1, delivery.rows - delivery.rejected[NO_USER]),
            _explain_unreadable,
        ),
        Check(
            "Event ids that come again with other times",
            _MAX_CONFLICT_SHARE,
            "{:.1%}",
            lambda delivery: (delivery.id_conflicts > _FEW) * delivery.id_conflicts / max(1, delivery.events),
            lambda delivery: (
                f"{delivery.id_conflicts:,} of its {delivery.events:,} events share their id with an event at another "
                "time. If they are different events, name a column that is unique, or none, with "
                f"{delivery.setting('event_id_column')}. If the times were corrected, reload the source with "
                f"`tasa ingest --replace {delivery.source}`."
            ),
        ),
        Check(
            "Activities merged by stripping",
            0.5,
            "{:.1%}",
            _merged_share,
            lambda delivery: (
                f"stripping personal data ({', '.join(delivery.findings.stripped)}) would merge "
                f"{delivery.findings.shared_activities['written']:,} of its activities into "
                f"{delivery.findings.shared_activities['stripped']:,}. Set {delivery.setting('strip_personal_data')}: "
                "to false if they hold no personal data, or to true to strip them all the same."
            ),
        ),
        *map(_drift_check, _UNLIKE),
        Check(
            "The team's expectations, unmet", 0, "{:.0f}", lambda d: len(d.unmet), lambda d: "; ".join(d.unmet), True
        ),
    ]


def _drift_check(measure: str) -> Check:
    return Check(
        f"{_UNLIKE[measure]}, off from the usual by",
        MAX_TIMES,
        "{:,.1f}×",
        lambda delivery: delivery.differences[measure].times if measure in delivery.differences else 1,
        lambda delivery: delivery.differences[measure].cause,
        holds_back=True,
    )


def _merged_share(delivery: Delivery) -> float:
    written, stripped = (delivery.findings.shared_activities[name] for name in ("written", "stripped"))
    return 1 - stripped / written if written > _FEW else 0


def _explain_unreadable(delivery: Delivery) -> str:
    reason, count = next(item for item in delivery.rejected.most_common() if item[0] != NO_USER)
    advice = f", {delivery.findings.advice[reason]}" if reason in delivery.findings.advice else ""
    return f"{delivery.unreadable:,} of its {delivery.rows:,} rows are unreadable. {count:,}: {reason}{advice}."
