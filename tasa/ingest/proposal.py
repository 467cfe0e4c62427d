"""Proposing a column mapping for `tasa init`, from the columns' names and from how full, varied and fine they are."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from tasa.config import FileFormat, Source, changed
from tasa.core.clock import DAY, SECOND
from tasa.core.errors import BadFile
from tasa.ingest.attributes import infer_kind, is_worth_proposing
from tasa.ingest.delivery import Input
from tasa.ingest.ids import as_text
from tasa.ingest.numbers import NumberReader
from tasa.ingest.table import ROW, is_index, plain
from tasa.ingest.times import TimeReader, is_time_of_day

_ROWS = 20_000
_CLOSE = 0.6  # a lower score makes a choice unsure
_TIE = 0.85  # and so does a runner-up with this share of its score
_WHO = "user|customer|client|member|account|visitor|household|player|patient|person|shopper|subscriber|buyer"
_WHAT = "item|product|sku|stock|article|movie|track|content|page|url|path|query"
# For each role, patterns of plain names and how much they suggest it. The first that matches counts. They include the
# columns of GA4, Segment, Snowplow, Amplitude, Mixpanel, Shopify, Stripe and XES logs.
_HINTS = {
    "user": {
        "userid": 1.0,
        rf"(?:{_WHO})(?:id|no|number|key|uuid|uid|code)?|uid|login|distinctid|caseconceptname|caseid": 0.95,
        "userpseudoid|domainuserid|anonymousid|amplitudeid|(?:customer)?email|fullvisitorid": 0.8,
        "(?:device|case|cookie|card)(?:id)?|networkuserid": 0.6,
        "(?:session|visit)(?:id)?": 0.45,
        rf".*(?:{_WHO}).*(?:id|key|hash|ref)": 0.7,
        rf".*(?:{_WHO}).*": 0.3,
    },
    "time": {
        r".*(?:load|ingest|insert|etl|process|upload|receiv|sync|export|updat|modif|sent|extract|batch).*": 0.3,
        r".*(?:first|last|previous|end(?!ar)|birth|signup|regist|expir|cancel|fulfil|ship|paid|refund|due).*": 0.25,
        "timestamp|eventtime(?:stamp)?|derivedtstamp|timetimestamp|occurredat|eventts": 1.0,
        "datetime|time|ts|created(?:at|date)?(?:utc)?|collectortstamp|date": 0.9,
        r".*(?:time|date|tstamp|day).*|.*(?:at|ts)": 0.75,
        ".*": 0.35,
    },
    "kind": {
        "activity|conceptname": 1.0,
        "eventname": 0.95,
        "event|eventtype|action|activity(?:type|name)|behaviou?r(?:type)?": 0.9,
        "type": 0.6,
    },
    "item": {
        rf"(?:line)?(?:{_WHAT})(?:id|code|sku)|aid": 1.0,
        rf"(?:{_WHAT})": 0.9,
        rf"(?:line)?(?:{_WHAT})name": 0.8,
    },
    "activity_name_column": {"(?:line)?(?:item|product|activity)(?:name|title)": 1.0},
    "category_column": {"(?:product|item)?category(?:id|code)?": 1.0, "department|genre|brand": 0.8},
    "value_column": {
        "lineitemprice": 1.1,
        "value|amount|(?:purchase)?revenue|salesvalue|netsales|eventvalueinusd": 1.0,
        "total|price|unitprice|amount(?!refund)[a-z]{3}": 0.8,
    },
    "event_id_column": {"eventid": 1.0, "uuid|messageid|insertid": 0.9},
}
# Snowplow's enriched events have no header. Only these places matter.
_SNOWPLOW = {1: "platform", 3: "collector_tstamp", 5: "event", 6: "event_id", 12: "user_id", 15: "domain_userid"}
_SNOWPLOW |= {124: "derived_tstamp", 126: "event_name"}
_SNOWPLOW_WIDTH = 131
_HEADER_NAMES = ["user_id", "customer_id", "timestamp", "time", "date", "activity", "event", "item", "amount"]


@dataclass
class Proposed:
    mapping: dict[str, Any]
    doubts: list[str] = field(default_factory=list)
    runners_up: dict[str, list[str]] = field(default_factory=dict)  # by setting
    needs_names: bool = False  # the file has no header, and the user must name its columns


def propose_mapping(inputs: Sequence[Input], given: Source) -> Proposed:
    """Whatever `given` already sets is kept."""
    proposed, rows = Proposed(given.model_dump(exclude_unset=True)), _sample(inputs, _HEADER_NAMES, given)
    if not given.columns and TimeReader(given).parse(pl.Series([name.rstrip("_") for name in rows.columns])).count():
        if len(rows.columns) != _SNOWPLOW_WIDTH:
            return _unnamed(rows, given, proposed)
        names = [_SNOWPLOW.get(place, f"Unnamed: {place}") for place in range(_SNOWPLOW_WIDTH)]
        proposed.mapping |= {"columns": names, "quoted": False}
        rows = _sample(inputs, [], changed(given, **proposed.mapping))
    if max(_time_scores(rows, given).values(), default=0) < _CLOSE:
        for name in [column.name for column in rows if _holds_records(column)]:
            inner = _sample(inputs, [f"{name}.time"], given)
            if any(column.startswith(f"{name}.") for column in _time_scores(inner, given)):
                rows = inner
                break
    _Chooser(rows, given, proposed).choose()
    for role in ("user_column", "time_column", "activity_column"):
        if not proposed.mapping.get(role):
            inputs[0].open(_HEADER_NAMES, given).require(role.removesuffix("_column"), f"--{role.replace('_', '-')}")
    return proposed


def _sample(inputs: Sequence[Input], expected: list[str], form: FileFormat) -> pl.DataFrame:
    """Rows from all over the start of each input that can be read."""
    parts, errors = [], []
    for one in inputs:
        try:
            batch = next(one.open(expected, form).batches, pl.DataFrame({ROW: []})).drop(ROW)
            parts.append(batch.gather_every(1 + len(batch) * len(inputs) // _ROWS))
        except BadFile as error:
            errors.append(error)
    if not (parts := [part for part in parts if len(part)]):
        raise errors[0] if errors else BadFile(inputs[0], "it holds no rows to propose a mapping from.")
    with suppress(pl.exceptions.PolarsError):
        return pl.concat([part for part in parts if set(part.columns) & set(parts[0].columns)], how="diagonal_relaxed")
    return parts[0]


def _unnamed(rows: pl.DataFrame, given: Source, proposed: Proposed) -> Proposed:
    numbered = rows.rename({name: f"column_{place}" for place, name in enumerate(rows.columns, 1)})
    times = _time_scores(numbered, given)
    time = max(times, key=times.__getitem__, default=None)
    proposed.mapping["columns"] = ["timestamp" if name == time else name for name in numbered.columns]
    counts = ", ".join(f"{column.name} has {column.n_unique():,}" for column in numbered if column.name != time)
    proposed.doubts.append(
        "The file has no header. In `columns`, call one column user_id and one activity, and name the others as you "
        f"like. Of distinct values in {len(rows):,} rows, {counts}."
    )
    proposed.needs_names = True
    return proposed


def _holds_records(column: pl.Series) -> bool:
    if column.dtype == pl.String:
        return column.str.starts_with("[{").any()
    return isinstance(column.dtype, pl.List) and column.dtype.inner == pl.Struct


def _hint(role: str, name: str) -> float:
    """A nested name counts by its last part too, but for less. `device.category` is no category of the event."""
    parent, _, leaf = name.rpartition(".")
    is_wrapper = re.search(r"(?i)properties|events?|data|payload|items|ecommerce|hits", parent) is not None
    whole, inner = (
        next((weight for pattern, weight in _HINTS[role].items() if re.fullmatch(pattern, plain(spelling))), 0)
        for spelling in (name, leaf)
    )
    return 0.95 * inner if is_wrapper and (role != "user" or inner > whole) else whole


def _fill(column: pl.Series) -> float:
    return column.count() / len(column)


def _time_scores(rows: pl.DataFrame, form: FileFormat) -> dict[str, float]:
    columns = [column for column in rows if not column.dtype.is_nested()]
    times = {c.name: t for c in columns if (t := TimeReader(form).parse(c)).count() > 0.5 * c.count()}
    most = max((column.n_unique() for column in times.values()), default=1)
    return {
        name: _hint("time", name)
        * _fill(column)
        * (1 if (column % DAY).n_unique() > 2 or len(times) == 1 else 0.55)
        * (math.log(1 + column.n_unique()) / math.log(1 + most)) ** 0.5
        for name, column in times.items()
    }


class _Chooser:
    """Gives each role the best of the columns that are still free."""

    def __init__(self, rows: pl.DataFrame, given: Source, proposed: Proposed) -> None:
        self._rows, self._given, self._proposed, self._mapping = rows, given, proposed, proposed.mapping
        named = [value for role, value in self._mapping.items() if role.endswith("_column") and value]
        taken = {plain(name) for value in named for name in ([value] if isinstance(value, str) else value)}
        self._free = {
            column.name: column
            for column in rows
            if column.count()
            and not (is_index(column.name) or plain(column.name) in taken or _holds_records(column))
            and not column.dtype.is_nested()
        }

    def choose(self) -> None:
        self._choose_time()
        self._choose_user()
        for role in ("category_column", "value_column"):
            scores = self._scores(role)
            numeric = {
                name
                for name in scores
                if NumberReader().parse(self._free[name]).count() > 0.9 * self._free[name].count()
            }
            self._pick(
                role, {name: score for name, score in scores.items() if role != "value_column" or name in numeric}
            )
        self._choose_event_id()
        if "activity_column" not in self._mapping:
            self._choose_activity()
        self._pick("activity_name_column", self._scores("activity_name_column"))
        worthy = [column for column in self._free.values() if is_worth_proposing(column)]
        if "attributes" not in self._mapping and worthy:
            self._mapping["attributes"] = {column.name: infer_kind(column, self._rows) for column in worthy}

    def _scores(self, role: str) -> dict[str, float]:
        return {name: score for name, column in self._free.items() if (score := _hint(role, name) * _fill(column))}

    def _pick(self, role: str, scores: dict[str, float], *, is_vital: bool = False) -> str | None:
        if role in self._mapping or not scores:
            return None
        best, *others = sorted(scores, key=lambda name: -scores[name])
        self._mapping[role], self._proposed.runners_up[role] = best, others[:3]
        column = self._free.pop(best)
        if is_vital and (scores[best] < _CLOSE or (others and scores[others[0]] > _TIE * scores[best])):
            rivals = "".join(f" {self._described(self._rows[name])} is another." for name in others[:2])
            self._proposed.doubts.append(f"{self._described(column)} is a guess for `{role}`.{rivals}")
        return best

    def _described(self, column: pl.Series) -> str:
        return f"{column.name!r} ({_fill(column):.0%} filled, {column.drop_nulls().n_unique():,} distinct)"

    def _choose_time(self) -> None:
        free = self._rows.select(self._free.values())
        if day := self._pick("time_column", _time_scores(free, self._given), is_vital=True):
            is_date = (TimeReader(self._given).parse(free[day]) % (3600 * SECOND)).n_unique() == 1
            clocks = [name for name, column in self._free.items() if is_date and is_time_of_day(column)]
            if clocks:
                self._mapping["time_column"] = [
                    day,
                    self._free.pop(max(clocks, key=lambda name: _hint("time", name))).name,
                ]
            return
        counting = changed(self._given, time_format="day_numbers")
        scores = {name: score for name, score in _time_scores(free, counting).items() if _hint("time", name) > _CLOSE}
        if "time_format" not in self._mapping and (day := self._pick("time_column", scores)):
            self._mapping["time_format"] = "day_numbers"
            self._proposed.doubts.append(
                f"{day!r} has no calendar: it seems to count days from an unnamed start. With `time_format: "
                "day_numbers`, day 0 is 1 January 1970. Gaps are right, but dates and weekdays are not."
            )
        self._pick("time_column", {name: s for name, s in self._scores("time").items() if s > _CLOSE})

    def _choose_user(self) -> None:
        """Users are many, and most of them come more than once."""
        scores, rows = {}, len(self._rows)
        hinted = [column for name, column in self._free.items() if _hint("user", name)]
        unnamed = [
            c for c in self._free.values() if not (_hint("kind", c.name) or _hint("item", c.name) or c.dtype.is_float())
        ]
        for column in hinted + [c for c in unnamed if not _hint("user", c.name)]:
            distinct = column.drop_nulls().n_unique()
            variety = min(1, math.log(1 + distinct) / math.log(2 + min(rows / 6, 100))) ** 2
            repeats = 0.6 if distinct == rows > 50 else 1
            scores[column.name] = (_hint("user", column.name) or 0.15) * _fill(column) * variety * repeats
        self._pick("user_column", scores, is_vital=True)

    def _choose_event_id(self) -> None:
        """Amplitude's `event_id` only counts within a device. Stripe calls its ids `id`."""
        scores = self._scores("event_id_column") | {"id": 0.5} if self._is_stripe else self._scores("event_id_column")
        is_counter = {name: as_text(self._free[name]).str.contains(r"^\d+$").all() for name in scores}
        unique = {
            name: score * (0.5 if is_counter[name] else 1)
            for name, score in scores.items()
            if self._free[name].n_unique() >= 0.95 * self._free[name].count()
        }
        if not self._pick("event_id_column", unique) and any(plain(name) == "eventid" for name in scores):
            self._mapping.setdefault("event_id_column", None)

    @property
    def _is_stripe(self) -> bool:
        return "id" in self._rows.columns and {"amountrefunded", "status"} <= set(map(plain, self._rows.columns))

    def _choose_activity(self) -> None:
        """What was done, and to what, where the file has both. A column that is mostly empty gives way."""
        kinds, items = (
            {name: score for name, score in self._scores(role).items() if score > 0.2} for role in ("kind", "item")
        )
        parts = [max(scores, key=scores.__getitem__) for scores in (kinds, items) if scores]
        if kinds and (_hint("kind", parts[0]) == 1 or (len(parts) > 1 and _is_vendors(self._rows))):
            parts = parts[:1]
        if kinds and "type" in kinds and "event" in self._free and _fill(self._free["event"]) < 1:
            parts = ["type", "event"]  # Segment's pages and screens have no event
        if self._is_stripe:
            parts = [name for name in self._free if plain(name) == "status"]
        if parts:
            self._mapping["activity_column"] = [self._free.pop(name).name for name in parts]
            self._proposed.runners_up["activity_column"] = [name for name in (*kinds, *items) if name not in parts][:3]
            return
        scores = {
            name: 0.5 * _fill(column) * (1 < column.n_unique() <= max(2, len(column) / 2))
            + 0.01 * (plain(name) == "name")
            for name, column in self._free.items()
        }
        if name := self._pick("activity_column", scores, is_vital=True):
            self._mapping["activity_column"] = [name]


def _is_vendors(rows: pl.DataFrame) -> bool:
    """An analytics export names its events itself. Its other columns describe only some of them."""
    marks = {"userpseudoid", "anonymousid", "domainuserid", "amplitudeid", "propertiesdistinctid"}
    return not marks.isdisjoint(map(plain, rows.columns))
