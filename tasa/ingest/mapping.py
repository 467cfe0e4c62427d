"""Which of a file's columns play which part, and the events that its rows then mean."""

from __future__ import annotations

import hashlib
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import polars as pl
import pyarrow as pa

from tasa.config import DEFAULT_SOURCE, FileFormat, Source
from tasa.core import clock
from tasa.core.schema import ACTIVITY_NAME, CATEGORIES, Kind, attribute_column, kind_of, schema_with
from tasa.ingest.attributes import infer_kind
from tasa.ingest.ids import MAX_ID_LENGTH, as_text, parse_ids
from tasa.ingest.numbers import is_blank
from tasa.ingest.parsing import Parser, SettingName
from tasa.ingest.personal_data import strip_column, stripped_kinds
from tasa.ingest.table import ROW, Table, is_index, plain
from tasa.ingest.times import TimeReader, is_time_of_day, joined_times
from tasa.store.delta import conform
from tasa.store.hashes import buckets_of, content_hashes, hash_texts

MAX_TEXT_LENGTH = 10_000
NO_USER = "no user"
IN_THE_FUTURE = "time is more than a day in the future"
_CAMPAIGN = r"(?i)[?&](?:utm_\w+|\w*clid|mc_\w+|ref|source|campaign)=[^&]*"
_MEANING = {"user_column", "time_column", "activity_column", "category_column", "value_column", "event_id_column"}
_MEANING |= {"order_column", "ignore_columns", "activity_prefix", "timezone", "strip_personal_data", "time_format"}
_FLAGS = {"date_order", "time_format", "decimal", "timezone", "attributes"}


def in_settings(source: str) -> SettingName:
    """Names a setting as a flag or a key of tasa.yaml."""

    def named(name: str) -> str:
        if source == DEFAULT_SOURCE and (name in _FLAGS or name.endswith("_column")):
            return f"--{name.replace('_', '-')} (`{name}` in tasa.yaml)"
        return f"`sources.{source}.{name}` in tasa.yaml"

    return named


def reading(source: Source) -> str:
    """A hash of the settings that decide which events a readable file means."""
    meaning = source.model_dump(include=_MEANING, exclude_defaults=True)
    spelled = [(key, plain(str(value)) if "column" in key else value) for key, value in sorted(meaning.items())]
    return hashlib.sha256(repr(spelled).encode()).hexdigest()[:16]


def optional_reading(source: Source) -> str:
    """The settings that only add to an event. When they change, known files are read again to fill it in."""
    return repr((source.attributes, source.activity_name_column))


def expected_columns(source: Source) -> list[str]:
    return [source.user_column, *source.time_columns, *source.activity_column]


@dataclass
class Findings:
    """What reading an input showed, beside its events."""

    advice: dict[str, str] = field(default_factory=dict)  # for each reason that a row was rejected for
    stripped: Counter[str] = field(default_factory=Counter)  # values that lost personal data, by its kind
    blanked: Counter[str] = field(default_factory=Counter)  # attribute values that could not be read, by column
    shared_activities: Counter[str] = field(default_factory=Counter)  # those of several users: `written`, `stripped`
    used: set[str] = field(default_factory=set)  # columns
    retyped: set[str] = field(default_factory=set)  # those of them that release 0.2.0 read differently
    warnings: list[str] = field(default_factory=list)


@dataclass
class Mapping:
    """Turns the batches of one input into events."""

    table: Table
    source: Source
    parser: Parser
    setting: SettingName
    kinds: dict[str, Kind] = field(default_factory=dict)  # of the attributes so far, by plain name; it adds to them
    identifies: bool = True  # whether to spell out `extra`, which only comparing two deliveries needs
    findings: Findings = field(default_factory=Findings)

    def events(self, batch: pl.DataFrame) -> pl.DataFrame:
        """One row for each row of the batch, with a `reason` on those that are no event."""
        self.table.columns = [name for name in batch.columns if name != ROW]  # JSON Lines may bring new keys
        source = self.source
        (user,), times = self._columns(batch, "user_column"), self._columns(batch, "time_column")
        time = times[0] if len(times) == 1 else joined_times(*times)
        parts, categories = self._columns(batch, "activity_column"), self._columns(batch, "category_column")
        values, ids, orders = (self._columns(batch, f"{role}_column") for role in ("value", "event_id", "order"))
        mapped = {column.name for column in (user, *times, *parts, *categories, *values, *ids)}
        self.findings.retyped |= (mapped - {column.name for column in values}).intersection(self.table.retyped)

        written = [as_text(column) for column in (*parts, *categories)]
        fitting = [text.set((text.str.len_chars() > MAX_TEXT_LENGTH).fill_null(False), None) for text in written]
        texts = [strip_column(text) for text in fitting] if source.strip_personal_data else fitting
        nothing = pl.lit(None, pl.String)
        event_id = parse_ids(ids[0], self.table.path).set(is_blank(ids[0]), None) if ids else nothing
        activity = _joined([pl.lit(text) for text in texts[: len(parts)]], ":") if parts else pl.lit("")
        if source.activity_prefix:
            activity = pl.lit(source.activity_prefix + (":" if parts else "")) + activity
        slots = [pl.lit(text) for text in texts[len(parts) :]] + [nothing] * len(CATEGORIES)
        # What stripping removed still tells two events apart, by way of a keyed hash.
        stripped = [pl.when(raw != text).then(raw) for raw, text in zip(written, texts, strict=True)]
        events = batch.select(
            ROW,
            user_id=parse_ids(user, self.table.path),
            timestamp=self.parser.times.parse(time),
            activity=activity,
            **dict(zip(CATEGORIES, slots, strict=False)),
            value=self.parser.numbers.parse(values[0]) + 0.0 if values else pl.lit(None, pl.Float64),
            event_id=event_id,
            position=as_text(orders[0]).cast(pl.Int64, strict=False) if orders else pl.lit(None, pl.Int64),
            extra=_joined([*self._unmapped(batch, mapped), *stripped, nothing], "\x1f") if self.identifies else nothing,
            **self._attributes(batch, mapped | {column.name for column in orders}),
        )

        if changes := [(raw, text) for raw, text in zip(fitting, texts, strict=True) if not raw.equals(text)]:
            self.findings.stripped += sum((stripped_kinds(*change) for change in changes), Counter())
            if parts:
                self._count_merged(events, _joined([pl.lit(text) for text in fitting[: len(parts)]], ":"))

        too_long = (events["user_id"].str.len_chars() > MAX_ID_LENGTH) | (
            events["event_id"].str.len_chars() > MAX_ID_LENGTH
        )
        for raw, text in zip(written, fitting, strict=True):
            too_long |= raw.is_not_null() & text.is_null()
        faults: list[tuple[str, pl.Series, pl.Series | None, str]] = [
            (NO_USER, events["user_id"].is_null(), None, ""),
            ("a field is too long", too_long, None, ""),
            ("no time", time.is_null(), None, ""),
            ("unreadable time", events["timestamp"].is_null(), time, "time_format"),
            (IN_THE_FUTURE, events["timestamp"] > clock.latest_event(), time, "time_format"),
            ("no activity", events["activity"].is_null(), None, ""),
            *(("unreadable value", events["value"].is_null() & ~is_blank(c), c, "value_column") for c in values),
            *(("unreadable order", events["position"].is_null() & ~is_blank(c), c, "order_column") for c in orders),
        ]
        return events.with_columns(reason=self._first_fault(faults))

    def warnings(self, first: pl.DataFrame | None, at_midnight: bool) -> list[str]:
        """Readings that are right by the settings, but may not be what was meant. `first` is the first batch."""
        found = []
        if self.parser.times.has_epochs and self.source.timezone != "UTC":
            found.append(
                "The times are epoch numbers, which are in UTC, so `timezone` had no effect on them. If they are local "
                f"wall-clock times, set {self.setting('time_format')} to local_epoch."
            )
        unused = [] if first is None or not at_midnight else [c for c in first if c.name not in self.findings.used]
        found += [
            f"Every event is at midnight. If {column.name!r} holds its time of day, give both columns in "
            f"{self.setting('time_column')}."
            for column in unused
            if is_time_of_day(column)
        ]
        return found

    def _attributes(self, batch: pl.DataFrame, mapped: set[str]) -> dict[str, pl.Series]:
        """By stored column. A value that cannot be read is counted and left blank, and its event stays."""
        source, columns = self.source, {}
        if source.attributes == "all":
            ignored = {plain(name) for name in source.ignore_columns}
            wanted = dict.fromkeys(n for n in self.table.columns if plain(n) not in ignored and not is_index(n))
        else:
            wanted = {self.table.find(name) or "": kind for name, kind in source.attributes.items()}
        self.findings.used |= mapped
        for name in sorted(wanted.keys() - {""} - (mapped - {n for n, kind in wanted.items() if kind == "text"})):
            kind = wanted[name] or self.kinds.get(plain(name)) or infer_kind(batch[name], batch)
            if kind or (source.attributes != "all" and batch[name].count()):
                self.kinds[plain(name)] = kind = kind or "category"
                columns[attribute_column(name, kind)] = self._attribute(batch[name], kind)
        if source.activity_name_column and (found := self.table.find(source.activity_name_column)):
            self.kinds.setdefault(plain(found), "text")
            columns[ACTIVITY_NAME] = self._attribute(batch[found], "text")
        return columns

    def _attribute(self, column: pl.Series, kind: Kind) -> pl.Series:
        self.findings.used.add(column.name)
        if kind == "number":
            values = self.parser.numbers.parse(column) + 0.0
            lost = values.is_null() & ~is_blank(column)
        else:
            written = as_text(column)
            lost = (written.str.len_bytes() > MAX_TEXT_LENGTH).fill_null(False)
            values = written = written.set(lost, None)
            if self.source.strip_personal_data and not (values := strip_column(written)).equals(written):
                self.findings.stripped += stripped_kinds(written, values)
        self.findings.blanked += Counter({column.name: int(lost.sum())})
        return values

    def _count_merged(self, events: pl.DataFrame, written: pl.Expr) -> None:
        """A token is one user's and a campaign names no item, so taking those away merges nothing of worth."""
        rows = events.select("user_id", "activity", written=written.str.replace_all(_CAMPAIGN, ""))
        shared = rows.filter(pl.col("user_id").n_unique().over("written") > 1).unique("written")
        self.findings.shared_activities.update(written=len(shared), stripped=shared["activity"].n_unique())

    def _columns(self, batch: pl.DataFrame, role: str) -> list[pl.Series]:
        chosen = getattr(self.source, role)
        names = [chosen] if isinstance(chosen, str) else chosen or []
        if role in ("user_column", "time_column", "activity_column") or chosen != Source.model_fields[role].default:
            return [batch[self.table.require(name, self.setting(role))] for name in names]
        # A standard name stands for its role only while the column has been given no other.
        taken = {plain(name) for name in (*expected_columns(self.source), *self.source.ignore_columns)}
        if self.source.attributes != "all":
            taken |= {plain(name) for name, kind in self.source.attributes.items() if kind not in (None, kind_of(name))}
        return [batch[found] for name in names if plain(name) not in taken and (found := self.table.find(name))]

    def _unmapped(self, batch: pl.DataFrame, mapped: set[str]) -> list[pl.Expr]:
        """The other columns, spelled so that saving a file in another format changes none of them."""
        ignored = {plain(name) for name in self.source.ignore_columns}
        names = [name for name in self.table.columns if name not in mapped and not is_index(name)]
        return [
            pl.lit(plain(name) + "=") + pl.lit(_canonical(batch[name]))
            for name in sorted(names, key=plain)
            if plain(name) not in ignored
        ]

    def _first_fault(self, faults: list[tuple[str, pl.Series, pl.Series | None, str]]) -> pl.Series:
        reasons = pl.Series(dtype=pl.String).extend_constant(None, len(faults[0][1]))
        for reason, marked, column, cure in faults:
            if not (rows := marked.fill_null(False) & reasons.is_null()).any():
                continue
            reasons = reasons.set(rows, reason)
            if column is not None:
                example = strip_column(as_text(column.filter(rows).head(1)).str.head(60))[0]
                advice = f"such as {example!r} in the column {column.name!r}; see {self.setting(cure)}"
                self.findings.advice.setdefault(reason, advice)
        return reasons


def _joined(parts: list[pl.Expr], separator: str) -> pl.Expr:
    text = pl.concat_str(parts, separator=separator, ignore_nulls=True)
    return pl.when(text != "").then(text)


def _canonical(column: pl.Series) -> pl.Series:
    text = as_text(column)
    written = text.unique().drop_nulls()
    canonical = (
        written.str.replace(r"^(-?[0-9]+)[.,]0*$", "$1")
        .str.replace(r"^(-?[0-9]+)[.,]([0-9]*[1-9])0*$", "$1.$2")
        .replace({"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"})
        .str.replace_all("\r\n", "\n", literal=True)
    )
    if (dated := written.str.contains(r"^\d{4}-\d\d-\d\d")).any():
        canonical = TimeReader(FileFormat()).parse(written.set(~dated, None)).cast(pl.String).fill_null(canonical)
    return text if canonical.equals(written) else text.replace(written, canonical)


def hashed(events: pl.DataFrame, source: str, key: str) -> pa.Table:
    """Parsed events in the table's own columns. `extra` may hold personal data, so only its keyed hash is kept."""
    schema = schema_with(events.columns)
    rows = conform(events.select(c for c in events if c.name in schema.names and c.count()).to_arrow(), schema)
    extra = hash_texts(key + events["extra"]) if events["extra"].count() else np.zeros(len(rows), np.uint64)
    columns = {
        "source": rows["source"] if "source" in events.columns else pa.repeat(source, len(rows)),
        "bucket": buckets_of(events["user_id"]),
        "content_hash": content_hashes(events),
        "extra_hash": (extra >> 33).astype(np.int32),
    }
    return pa.table({name: columns.get(name, rows[name]) for name in schema.names}, schema)
