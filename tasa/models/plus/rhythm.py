"""Rhythm: how much, how often, when and for what amounts a user acts, and how long they have been idle."""

from __future__ import annotations

import numpy as np

from tasa.core.clock import DAY, SECOND
from tasa.core.idle import IdleCurves
from tasa.core.options import Dimension, Names
from tasa.core.trails import UNKNOWN, Array, Trails
from tasa.core.wording import in_words
from tasa.models.plus.fitted import Fitted, log1p, signed_log
from tasa.models.plus.tokens import VISIT_GAP, Events

_CONSTANT = 1e-3  # the deviation below which a statistic is the same for everyone
_ALIKE, _SAME = 0.97, 0.999  # the correlations above which it adds little to another, and nothing
_STEADY_SHARE = 0.75
_THURSDAY = 3  # the weekday of the epoch, counting from Monday
_IDLE_KNOTS = np.linspace(0, 22, 89)  # log(1 + seconds), up to a century
_IDLE_NAMES = ("idle time", "idle time, long absences", "idle time, short absences")


class Rhythm(Fitted):
    """The first few `statistics` that tell this log's users apart, and the log's scales of time."""

    def __init__(self) -> None:
        super().__init__()
        self.chosen: Array = np.zeros(0, np.int64)
        self.time_scale: Array = np.array(float(SECOND))  # microseconds
        self.typical_idle: Array = np.array(1.0)  # seconds

    def fit_scales(self, trails: Trails, end: int) -> None:
        """An event stops being recent at a third of the duration of a longish trail."""
        durations = trails.last_time - trails.time[trails.offsets[:-1]]
        if durations.any():
            self.time_scale = np.array(np.quantile(durations[durations > 0], 0.75) / 3)
        self.typical_idle = np.array(max(1.0, np.median(end - trails.last_time) / SECOND))

    def choose(self, table: Array, width: int, earlier: Array | None = None) -> None:
        """Choose at most `width` columns of a `statistics_table`. The `earlier` choice stays if it is much the same."""
        deviation = table.std(axis=0, dtype=np.float64)
        standard = (table - table.mean(axis=0, dtype=np.float64)) / np.maximum(deviation, _CONSTANT)
        correlation = np.abs(standard.T @ standard) / len(table)
        chosen: list[int] = []
        for limit in (_ALIKE, _SAME):
            for index in np.flatnonzero(deviation > _CONSTANT):
                if len(chosen) < width and not (correlation[index, chosen] > limit).any():
                    chosen.append(int(index))
        if earlier is not None and np.isin(chosen, earlier).sum() >= _STEADY_SHARE * len(chosen):
            chosen = list(dict.fromkeys([*earlier.tolist(), *chosen]))[: max(len(chosen), min(width, len(earlier)))]
        self.chosen = np.array(chosen, np.int64)

    def idle_curves(self, width: int) -> IdleCurves:
        """Idle time as a logarithm, and as two curves that level off late and early. All are 0 for a typical user."""
        idle = np.expm1(_IDLE_KNOTS) / float(self.typical_idle)
        columns = [np.log((1 + 30 * idle) / 31) / 2, 4 * (idle / (idle + 8) - 1 / 9), 2 * (idle / (idle + 1) - 1 / 2)]
        return IdleCurves(_IDLE_KNOTS.tolist(), [column.tolist() for column in columns[:width]])

    def describe(self, events: Events, names: Names) -> list[Dimension]:
        """`events` may be any: only the names of its statistics are read."""
        number = names.number_columns[0] if names.number_columns else "value"
        scale = float(self.time_scale)
        wording = {"value": number, "recent": f"last {in_words(scale)}", "latest": f"last {in_words(scale / 4)}"}
        known = [name.format(**wording) for name in statistics(events)]
        return [Dimension(known[index], "rhythm", [known[index]]) for index in self.chosen]

    def describe_idle(self, width: int) -> list[Dimension]:
        return [Dimension(name, "idle", ["time since the last event"]) for name in _IDLE_NAMES[:width]]


def statistics_table(events: Events) -> Array:
    """Trails × statistics."""
    return np.array(list(statistics(events).values()), np.float32).T


def statistics(events: Events) -> dict[str, Array]:
    """One value per trail under each name, the most widely useful first. Counts, times and amounts are logarithms.

    Each looks back from the trail's newest event, never from now. Models store positions in this list, so a new
    statistic goes at its end.
    """
    trails, gap, age, recent = events.trails, events.gap, events.age, events.recency
    first, last, count = trails.offsets[:-1], trails.offsets[1:] - 1, trails.lengths

    def total(values: Array) -> Array:
        return np.add.reduceat(values, first, dtype=np.float64)

    def highest(values: Array) -> Array:
        return np.maximum.reduceat(values, first)

    def deviation(values: Array, count: Array) -> Array:
        return np.sqrt(np.maximum(total(np.square(values, dtype=np.float64)) / count - (total(values) / count) ** 2, 0))

    def distinct(ids: Array) -> Array:
        """Of the known ids. Sorted, each trail's keys stay in its own rows, and the unknown comes first."""
        owner = events.owner[:, None] * events.tokens.count
        keys = np.sort(owner + ids, axis=None)
        is_new = (np.diff(keys, prepend=-1) != 0).reshape(ids.shape) & (keys.reshape(ids.shape) != owner + UNKNOWN)
        return np.add.reduceat(is_new.ravel(), first * ids.shape[1]) if ids.size else np.zeros(len(first))

    def runs(marked: Array) -> tuple[Array, Array, Array]:
        """The marked rows, which include each trail's first; where each trail's begin among them; their number."""
        rows = np.flatnonzero(marked | is_first)
        starts = np.searchsorted(rows, first)
        return rows, starts, np.diff(starts, append=len(rows))

    is_first = np.zeros(len(gap), bool)
    is_first[first] = True
    moment, first_moment, moments = runs(gap > 0)
    visit, first_visit, visits = runs(gap > VISIT_GAP)
    last_visit, gaps = visit[first_visit + visits - 1], np.maximum(moments - 1, 1)

    def over_visits(values: Array) -> Array:
        return np.add.reduceat(values, first_visit, dtype=np.float64)

    log_gap, duration = log1p(gap), age[first] / SECOND
    change = np.abs(np.diff(log_gap[moment], prepend=0)) * (gap[moment] > 0) * (np.roll(gap[moment], 1) > 0)
    local = trails.local_time
    day, hour, last_hour = local // DAY, phase(local[visit], DAY), phase(local[last], DAY)
    weekday = phase(local[last], 7 * DAY)

    activities, reach = distinct(events.ids[:, :1]), np.log(events.tokens.reach.take(trails.activity))
    repeats = ~is_first & (trails.activity != UNKNOWN) & (trails.activity == np.roll(trails.activity, 1))

    given = trails.value[:, 0] if trails.value.shape[1] else np.full(len(gap), np.nan, np.float32)
    value = np.where(np.isnan(given), np.float32(0), given)
    log_value, values, spent = signed_log(value), np.maximum(total(~np.isnan(given)), 1), total(value)

    return {
        "events": np.log(count),
        "duration": log1p(duration),
        "visits": np.log(visits),
        "total {value}": signed_log(spent),
        "typical gap": total(log_gap) / gaps,
        "distinct activities": log1p(activities),
        "visits, {recent}": log1p(over_visits(recent[visit])),
        "morning rather than evening": over_visits(np.sin(hour)) / visits,
        "night rather than day": over_visits(np.cos(hour)) / visits,
        "spread of gaps": deviation(log_gap, gaps),
        "typical {value}": total(log_value) / values,
        "popularity of activities": total(reach) / count,
        "last gap": log_gap[moment[first_moment + moments - 1]],
        "weekend share": over_visits((day[visit] + _THURSDAY) % 7 >= 5) / visits,
        "change from gap to gap": np.add.reduceat(change, first_moment, dtype=np.float64) / np.maximum(moments - 2, 1),
        "variety of activities": activities / count,
        "events, {recent}": log1p(total(recent)),
        "total {value}, {recent}": signed_log(total(value * recent)),
        "longest gap": highest(log_gap),
        "days active": np.log(total(is_first | (day != np.roll(day, 1)))),
        "duration, square root": np.sqrt(duration),
        "early rather than late events": total(age) / count / np.maximum(age[first], 1),
        "distinct categories": log1p(distinct(events.ids[:, 1:])),
        "events per visit": np.log(count / visits),
        "{value} per visit": signed_log(spent / visits),
        "visits, {latest}": log1p(over_visits(np.square(np.square(recent[visit])))),
        "time within visits": log1p(total(gap * (gap <= VISIT_GAP))),
        "gap before last visit": log_gap[last_visit],
        "repeat share": total(repeats) / count,
        "share with {value} up to zero": total(given <= 0) / values,
        "spread of {value}": deviation(log_value, values),
        "peak {value}": highest(log_value),
        "distinct times": np.log(moments),
        "duration per visit": log1p(duration / visits),
        "events in last visit": np.log(last - last_visit + 1),
        "first gap": log_gap[np.minimum(first + 1, last)],
        "last seen Friday rather than Monday": np.sin(weekday),
        "last seen midweek rather than weekend": np.cos(weekday),
        "last seen morning rather than evening": np.sin(last_hour),
        "last seen night rather than day": np.cos(last_hour),
        "popularity of last activity": reach[last],
    }


def phase(times: Array, period: int) -> Array:
    """Where in the period each time falls, in radians."""
    return (times % period).astype(np.float32) * np.float32(2 * np.pi / period)
