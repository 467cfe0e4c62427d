"""Which of a file's columns play which part, and the events that its rows then mean."""

from __future__ import annotations

import hashlib
from collections import Counter
from dataclasses import dataclass, field

import polars as pl
import pyarrow as pa

from tasa.config import DEFAULT_SOURCE, FileFormat, Source
from tasa.core.schema import CATEGORIES, STAGED, TIME
from tasa.ingest.ids import MAX_ID_LENGTH, as_text, parse_ids
from tasa.ingest.numbers import NumberReader, is_blank
from tasa.ingest.personal_data import strip_column, stripped_kinds
from tasa.ingest.table import ROW, Table, is_index, plain
from tasa.ingest.times import TimeReader
from tasa.store.hashes import buckets_of, content_hashes, hash_texts

MAX_TEXT_LENGTH = 10_000
NO_USER = "no user"
IN_THE_FUTURE = "time is more than a day in the future"
_CAMPAIGN = r"(?i)[?&](?:utm_\w+|\w*clid|mc_\w+|ref|source|campaign)=[^&]*"
_MEANING = {"user_column", "time_column", "activity_column", "category_column", "value_column", "event_id_column"}
_MEANING |= {"order_column", "ignore_columns", "activity_prefix", "timezone", "strip_personal_data", "time_format"}
_FLAGS = {"date_order", "time_format", "decimal", "timezone"}


def setting(source: str, name: str) -> str:
    """How a message tells the user where to set something."""
    if source == DEFAULT_SOURCE and (name in _FLAGS or name.endswith("_column")):
        return f"--{name.replace('_', '-')} (`{name}` in tasa.yaml)"
    return f"`sources.{source}.{name}` in tasa.yaml"


def reading(source: Source) -> str:
    """A hash of the settings that decide which events a readable file means."""
    meaning = source.model_dump(include=_MEANING, exclude_defaults=True)
    spelled = [(key, plain(str(value)) if "column" in key else value) for key, value in sorted(meaning.items())]
    return hashlib.sha256(repr(spelled).encode()).hexdigest()[:16]


def expected_columns(source: Source) -> list[str]:
    return [source.user_column, source.time_column, *source.activity_column]


@dataclass
class Mapping:
    """Reads the batches of one file. `latest` is the last time that is not in the future."""

    table: Table
    name: str
    source: Source
    latest: int
    advice: dict[str, str] = field(default_factory=dict)  # for each reason that a row was rejected for
    stripped: Counter[str] = field(default_factory=Counter)  # values that lost personal data, by its kind
    shared_activities: Counter[str] = field(default_factory=Counter)  # those of several users: `written`, `stripped`

    def __post_init__(self) -> None:
        self.times = TimeReader(self.source)
        self.numbers = NumberReader(self.source.decimal)

    def events(self, batch: pl.DataFrame) -> pl.DataFrame:
        """One row for each row of the batch, with a `reason` on those that are no event."""
        self.table.columns = [name for name in batch.columns if name != ROW]  # JSON Lines may bring new keys
        source = self.source
        (user,), (time,) = self._columns(batch, "user_column"), self._columns(batch, "time_column")
        parts, categories = self._columns(batch, "activity_column"), self._columns(batch, "category_column")
        values, ids, orders = (self._columns(batch, f"{role}_column") for role in ("value", "event_id", "order"))
        mapped = {column.name for column in (user, time, *parts, *categories, *values, *ids)}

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
            timestamp=self.times.parse(time),
            activity=activity,
            **dict(zip(CATEGORIES, slots, strict=False)),
            value=self.numbers.parse(values[0]) + 0.0 if values else pl.lit(None, pl.Float64),
            event_id=event_id,
            position=as_text(orders[0]).cast(pl.Int64, strict=False) if orders else pl.lit(None, pl.Int64),
            extra=_joined([*self._unmapped(batch, mapped), *stripped, nothing], "\x1f"),
        )

        if changes := [(raw, text) for raw, text in zip(fitting, texts, strict=True) if not raw.equals(text)]:
            self.stripped += sum((stripped_kinds(*change) for change in changes), Counter())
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
            (IN_THE_FUTURE, events["timestamp"] > self.latest, time, "time_format"),
            ("no activity", events["activity"].is_null(), None, ""),
            *(("unreadable value", events["value"].is_null() & ~is_blank(c), c, "value_column") for c in values),
            *(("unreadable order", events["position"].is_null() & ~is_blank(c), c, "order_column") for c in orders),
        ]
        return events.with_columns(reason=self._first_fault(faults))

    def _count_merged(self, events: pl.DataFrame, written: pl.Expr) -> None:
        """A token is one user's and a campaign names no item, so taking those away merges nothing of worth."""
        rows = events.select("user_id", "activity", written=written.str.replace_all(_CAMPAIGN, ""))
        shared = rows.filter(pl.col("user_id").n_unique().over("written") > 1).unique("written")
        self.shared_activities.update(written=len(shared), stripped=shared["activity"].n_unique())

    def _columns(self, batch: pl.DataFrame, role: str) -> list[pl.Series]:
        chosen = getattr(self.source, role)
        names = [chosen] if isinstance(chosen, str) else chosen or []
        if role in ("user_column", "time_column", "activity_column") or chosen != Source.model_fields[role].default:
            return [batch[self.table.require(name, setting(self.name, role))] for name in names]
        # A standard name stands for its role only while the column has been given no other.
        taken = {plain(name) for name in (*expected_columns(self.source), *self.source.ignore_columns)}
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
                advice = f"such as {example!r} in the column {column.name!r}; see {setting(self.name, cure)}"
                self.advice.setdefault(reason, advice)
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


def hashed(events: pl.DataFrame, source: str, delivery: int, key: str) -> pa.Table:
    """Parsed events in the table's own columns. `extra` may hold personal data, so only its keyed hash is kept."""
    columns = events.with_columns(
        source=pl.lit(source),
        delivery=delivery,
        row=ROW,
        bucket=buckets_of(events["user_id"]),
        content_hash=content_hashes(events),
        extra_hash=hash_texts(key + events["extra"]) >> 33,
    )
    table = columns.select(STAGED.names).to_arrow()
    return table.set_column(1, "timestamp", table["timestamp"].cast(TIME)).cast(STAGED)
