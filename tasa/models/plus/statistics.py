"""Statistics of a trail that hold no activity ids. Each looks back from the trail's newest event, never from now."""

from __future__ import annotations

import numpy as np

from tasa.core.clock import DAY, SECOND
from tasa.core.trails import UNKNOWN, Array, Trails
from tasa.models.plus.tokens import Tokens, bag

_VISIT_GAP = 1800  # seconds of silence that end a visit
_THURSDAY = 3  # the weekday of the epoch, counting from Monday


def statistics(trails: Trails, tokens: Tokens, time_scale: float) -> dict[str, Array]:
    """One value per trail under each name, the most widely useful first. No trail may be empty."""
    first, last, events = trails.offsets[:-1], trails.offsets[1:] - 1, trails.lengths

    def total(values: Array) -> Array:
        return np.add.reduceat(values, first, dtype=np.float64)

    def highest(values: Array) -> Array:
        return np.maximum.reduceat(values, first)

    def deviation(values: Array, count: Array) -> Array:
        return np.sqrt(np.maximum(total(np.square(values, dtype=np.float64)) / count - (total(values) / count) ** 2, 0))

    def newest(marked: Array) -> Array:
        return highest(np.arange(len(marked)) * marked)

    def distinct(ids: Array) -> Array:
        return np.diff(bag(trails, ids, tokens.count).indptr)

    gap = gaps_of(trails)
    log_gap, gaps = np.log1p(gap), np.maximum(total(gap > 0), 1)
    is_first = np.zeros(len(gap), bool)
    is_first[first] = True
    opens_moment, opens_visit = is_first | (gap > 0), is_first | (gap > _VISIT_GAP)
    visits, last_visit = total(opens_visit), newest(opens_visit)

    age = (np.repeat(trails.time[last], events) - trails.time).astype(np.float32)
    duration = age[first] / SECOND
    recent = np.exp(age / np.float32(-time_scale))
    day, hour = trails.time // DAY, phase(trails.time, DAY)
    weekday = phase(trails.time[last], 7 * DAY)

    ids = tokens.of(trails)
    activities, reach = distinct(ids[:, :1]), tokens.log_reach(trails.activity)
    repeats = ~is_first & (trails.activity != UNKNOWN) & (trails.activity == np.roll(trails.activity, 1))

    given = trails.value[:, 0] if trails.value.shape[1] else np.full(len(gap), np.nan, np.float32)
    value = np.nan_to_num(given)
    log_value, values = signed_log(value), np.maximum(total(~np.isnan(given)), 1)

    return {
        "events": np.log(events),
        "duration": np.log1p(duration),
        "visits": np.log(visits),
        "total value": signed_log(total(value)),
        "mean log gap": total(log_gap) / gaps,
        "distinct activities": np.log1p(activities),
        "recent visits": np.log1p(total(recent * opens_visit)),
        "hour, sine": total(np.sin(hour) * opens_visit) / visits,
        "hour, cosine": total(np.cos(hour) * opens_visit) / visits,
        "deviation of log gaps": deviation(log_gap, gaps),
        "mean log value": total(log_value) / values,
        "mean log reach": total(reach) / events,
        "last gap": log_gap[newest(opens_moment)],
        "weekend share": total(opens_visit & ((day + _THURSDAY) % 7 >= 5)) / visits,
        "distinct share": activities / events,
        "recent events": np.log1p(total(recent)),
        "recent value": signed_log(total(value * recent)),
        "longest gap": highest(log_gap),
        "active days": np.log(total(is_first | (day != np.roll(day, 1)))),
        "root of duration": np.sqrt(duration),
        "mean age": total(age) / events / np.maximum(age[first], 1),
        "distinct categories": np.log1p(distinct(ids[:, 1:])),
        "events per visit": np.log(events / visits),
        "value per visit": signed_log(total(value) / visits),
        "very recent visits": np.log1p(total(np.square(np.square(recent)) * opens_visit)),
        "time within visits": np.log1p(total(gap * ~opens_visit)),
        "gap before last visit": log_gap[last_visit],
        "repeat share": total(repeats) / events,
        "share of values up to zero": total(given <= 0) / values,
        "deviation of log values": deviation(log_value, values),
        "highest value": highest(log_value),
        "moments": np.log(total(opens_moment)),
        "time per visit": np.log1p(duration / visits),
        "events in last visit": np.log(last - last_visit + 1),
        "first gap": log_gap[np.minimum(first + 1, last)],
        "last weekday, sine": np.sin(weekday),
        "last weekday, cosine": np.cos(weekday),
        "last hour, sine": np.sin(hour[last]),
        "last hour, cosine": np.cos(hour[last]),
        "last log reach": reach[last],
    }


def gaps_of(trails: Trails) -> Array:
    """Seconds since the event before; 0 at the first event of a trail. No trail may be empty."""
    gaps = np.diff(trails.time, prepend=trails.time[:1])
    gaps[trails.offsets[:-1]] = 0
    return (gaps / SECOND).astype(np.float32)


def phase(times: Array, period: int) -> Array:
    """Where in the period each time falls, in radians."""
    return (times % period).astype(np.float32) * np.float32(2 * np.pi / period)


def signed_log(values: Array) -> Array:
    return np.copysign(np.log1p(np.abs(values)), values)
