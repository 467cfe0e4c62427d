"""How unlike its source's recent history each delivery is. The parts of one export are measured together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any

from tasa.config import Source
from tasa.core.schema import BUCKETS, CATEGORIES, attribute_column, attributes_in, kind_of, public_names
from tasa.core.wording import counted
from tasa.ingest.delivery import Delivery, Difference
from tasa.ingest.mapping import NO_USER
from tasa.ingest.sources import SourceReader
from tasa.store.db import Database, quoted
from tasa.store.events import EventsState

MAX_TIMES = 8
"""A delivery is held back if a measure is more than this many times what is usual, or as many times less."""

_DAYS = 14
_MIN_USERS = 10  # fewer can differ from the rest by being who they are
_MIN_EXPECTED = 15
_MIN_ROWS = 100
_SAMPLED_STORED, _SAMPLED_NEW = 1_000_000, 10_000
_VOLUME_TIMES = 5


def measure_drift(db: Database, reader: SourceReader, state: EventsState) -> list[str]:
    """Sets `differences` on the reader's deliveries, which must be staged in `db`. Returns warnings about volume."""
    deliveries = [delivery for delivery in reader.accepted if delivery.rows and not delivery.is_repeat]
    totals = state.sources.get(reader.name)
    if not (deliveries and totals and totals.events and state.body):
        return []
    offered = sum(delivery.events for delivery in deliveries)
    share = min(1, max(_SAMPLED_STORED / (totals.events + offered), _SAMPLED_NEW / max(1, offered)))
    sample = {"source": reader.name, "newest": min(totals.newest, state.body.end), "end_bucket": int(share * BUCKETS)}
    db.view_query("history", **sample)
    db.keep("judged", **sample, min_users=_MIN_USERS)
    if not (days := db.table("recent_days", days=_DAYS).to_pydict())["day"]:
        return []

    found = _unknown(db, min(days["day"]))
    for column in _columns(db, reader.source):
        for export, measure, difference in _changes(db, column, min(days["day"]), reader.memory.history_from, found):
            found[export][measure] = max(difference, found[export].get(measure, difference))
    for delivery in deliveries:
        delivery.differences |= found.get(delivery.export, {})
        if (anonymous := _anonymous(delivery, reader.memory.recent)) is not None:
            delivery.differences["blanks"] = max(anonymous, delivery.differences.get("blanks", anonymous))
    busiest = db.row("busiest_day")["events"] / share
    return _volume(reader, offered, busiest, median(days["events"]) / share)


def _unknown(db: Database, first_day: int) -> dict[int, dict[str, Difference]]:
    """For each export with enough users. After an outage, each file may lean on those before it that pass."""
    passed = [-1]
    while True:
        users, activities = (
            {
                row["export"]: row
                for row in db.table("known_keys", {"key": key}, first_day=first_day, passed=passed).to_pylist()
            }
            for key in ("user_id", "activity")
        )
        judged = [export for export, row in users.items() if row["keys"] >= _MIN_USERS]
        found = {
            export: {
                "users": _shortfall(users[export], "users", _MIN_EXPECTED),
                "activities": _shortfall(
                    activities[export], "activities", min(_MIN_EXPECTED, max(2, activities[export]["usual_known"] / 2))
                ),
            }
            for export in judged
        }
        passing = [-1, *(export for export in judged if max(found[export].values()).times <= MAX_TIMES)]
        if len(passing) in (len(passed), len(judged) + 1):
            return found
        passed = passing


def _shortfall(row: dict[str, Any], what: str, least: float) -> Difference:
    """A delivery of any length should hold as many known ones as a usual day, or as usual for its size."""
    expected = min(row["usual_known"], row["usual_share"] * row["keys"])
    cause = (
        f"{1 - row['known'] / row['keys']:.0%} of its {row['keys']:,} {what} are unknown, "
        f"against {1 - row['usual_share']:.0%} on a usual day"
    )
    return Difference(max(1, expected / max(row["known"], 0.1)) if expected >= least else 1, cause)


def _columns(db: Database, source: Source) -> list[str]:
    """The stored attributes that the source is still set to read."""
    stored = attributes_in(db.columns("events"))
    standard = [*CATEGORIES[: len(source.category_column)], *["value"] * bool(source.value_column)]
    if source.attributes == "all":
        return [*standard, *(column for column in stored if "__" in column)]
    named = {attribute_column(name, kind) for name in source.attributes for kind in ("category", "number", "text")}
    return [column for column in stored if column in {*standard, *named}]


def _changes(
    db: Database, column: str, first_day: int, first_batch: int, found: dict[int, dict[str, Difference]]
) -> Iterator[tuple[int, str, Difference]]:
    """A number that is zero counts as blank, since it has no scale."""
    name, is_number = public_names([column])[column], kind_of(column) == "number"
    value = f"nullif({quoted(column)}, 0)" if is_number else quoted(column)
    sql = {"filled": f"({value} IS NOT NULL)::INTEGER", "size": f"ln(abs({value}))" if is_number else "NULL::DOUBLE"}
    rows = db.table("column_drift", sql, first_day=first_day, first_batch=first_batch, min_users=_MIN_USERS)
    for row in (row for row in rows.to_pylist() if row["export"] in found):
        if (usual := row["usually_filled"]) >= 0.5:
            blank = "blank or zero" if is_number else "blank"
            cause = f"{name!r} is {blank} in {1 - row['filled']:.0%} of its events, against {1 - usual:.0%} usually"
            yield row["export"], "blanks", Difference(max(1, usual / max(row["filled"], 1e-3)), cause)
        # New activities have scales of their own. Theirs is named only beside another cause.
        is_held = found[row["export"]]["activities"].times > MAX_TIMES
        if scale := row["scale"] or (is_held and row["overall_scale"]):
            cause = f"{name!r} is {max(scale, 1 / scale):,.1f} times as {'large' if scale > 1 else 'small'} as usual"
            yield row["export"], "scale", Difference(max(scale, 1 / scale), cause)


def _anonymous(delivery: Delivery, recent: Sequence[Sequence[int]]) -> Difference | None:
    if delivery.rows < _MIN_ROWS or not recent or not delivery.events:
        return None
    usual, share = median(named / rows for rows, named in recent), 1 - delivery.rejected[NO_USER] / delivery.rows
    cause = f"{1 - share:.0%} of its rows have no user, against {1 - usual:.0%} usually"
    # A flood of anonymous rows beside the usual number of others takes nothing from the vectors.
    fewer = median(named for _, named in recent) / (share * delivery.rows)
    return Difference(max(1, min(usual / share, fewer)), cause)


def _volume(reader: SourceReader, events: int, busiest_day: float, usual_day: float) -> list[str]:
    if busiest_day > _VOLUME_TIMES * max(usual_day, _MIN_ROWS):
        return [
            f"The source {reader.name} brought {busiest_day:,.0f} events for one day, against {usual_day:,.0f} usually."
        ]
    usual = min(usual_day, median([named for _, named in reader.memory.recent] or [usual_day]))
    if events * _VOLUME_TIMES < usual >= _MIN_ROWS:
        return [f"The source {reader.name} brought only {counted(events, 'event')}, against {usual:,.0f} usually."]
    return []
