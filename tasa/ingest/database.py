"""A source that is a table or a query in a database: DuckDB's by its own driver, and any other through SQLAlchemy."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import quote

import duckdb
import polars as pl
import pyarrow as pa
import sqlalchemy
from sqlalchemy.exc import ArgumentError, NoSuchModuleError, SQLAlchemyError

from tasa.config import FileFormat, Source
from tasa.core import clock
from tasa.core.clock import SECOND
from tasa.core.errors import BadFile, TasaError
from tasa.core.progress import log
from tasa.ingest.delivery import Delivery, Stager
from tasa.ingest.formats.open import tidied
from tasa.ingest.formats.typed import typed_table
from tasa.ingest.ids import spelled
from tasa.ingest.sources import SourceReader
from tasa.ingest.table import Table
from tasa.ingest.times import TimeReader
from tasa.store.db import quoted
from tasa.store.events import EventsState
from tasa.store.hashes import layout_hash

_BATCH_ROWS = 1 << 17
_HOUR = 3600 * SECOND
_LOOK_BACK_HOURS = {"event time": 48, "other": 2}
_IDS_FOR_AN_HOUR = 5_000  # where the cursor is a serial number, and has no time to look back by
_READERS: dict[str, Any] = {
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "Decimal": Decimal,
    "int": int,
    "float": float,
    "str": str,
}


class Connection:
    """Runs read-only queries. No message that it raises holds the password."""

    def __init__(self, name: str, source: Source) -> None:
        self._setting = f"`sources.{name}.url`"
        try:
            self._url = sqlalchemy.make_url(re.sub(r"^postgres:", "postgresql:", self._expanded(str(source.url))))
        except (ArgumentError, ValueError):
            raise TasaError(f"{self._setting} is not an address such as postgresql://user@host/database.") from None
        self._kind = self._url.get_backend_name()
        self._is_file = self._kind in ("sqlite", "duckdb")
        # An @ that was not escaped leaves the end of the password in the host.
        if "@" in f"{self._url.host}{self._url.database}" and not self._is_file:
            raise TasaError(f"{self._setting} has an @ or a / in its password. Write them as %40 and %2F.")
        place = self._url.database if self._is_file else f"{self._url.host or ''}/{self._url.database or ''}"
        self.name = f"{source.table or 'The query'} in {self._kind} {place}"
        self._query, self._table = (source.query or "").strip().rstrip(";"), source.table or ""

    def _expanded(self, url: str) -> str:
        """`${NAME}` is an environment variable, as the whole address or as a part of it. So is a bare `NAME`."""
        whole = re.fullmatch(r"(?:\$|env:)?\{?([A-Za-z_]\w*)\}?", url)
        try:
            if whole:
                return os.environ[whole[1]]
            return re.sub(
                r"\$\{(\w+)\}", lambda found: quote(os.environ[found[1]], safe="/" if ":///" in url else ""), url
            )
        except KeyError as error:
            raise TasaError(
                f"{self._setting} names the environment variable {error.args[0]}, which is not set."
            ) from None

    def rows(self, columns: str = "*", where: str = "", cursor: str = "", bound: Any = None) -> Iterator[pa.Table]:
        """At least one part. In `where`, {cursor} is that column and {bound} that value."""
        with self._errors():
            if self._is_file and not Path(self._url.database or "").is_file():
                raise BadFile(self.name, "there is no such file.")
            yield from (self._from_duckdb if self._kind == "duckdb" else self._from_others)(
                columns, where, cursor, bound
            )

    def _select(self, columns: str, where: str, query: str, quote_name: Any, cursor: str, mark: str) -> str:
        origin = f"(\n{query}\n) events" if query else ".".join(map(quote_name, self._table.split(".")))
        return f"SELECT {columns} FROM {origin} {where.format(cursor=quote_name(cursor or 'x'), bound=mark)}"

    def _from_duckdb(self, columns: str, where: str, cursor: str, bound: Any) -> Iterator[pa.Table]:
        config: Any = {"autoinstall_known_extensions": False, "TimeZone": "UTC"}
        with duckdb.connect(str(self._url.database), read_only=True, config=config) as connection:
            sql = self._select(columns, where, self._query, quoted, cursor, "?")
            reader = connection.sql(sql, params=[] if bound is None else [bound]).to_arrow_reader(_BATCH_ROWS)
            yield reader.schema.empty_table()
            yield from map(pa.table, reader)

    def _from_others(self, columns: str, where: str, cursor: str, bound: Any) -> Iterator[pa.Table]:
        engine = sqlalchemy.create_engine(self._url, poolclass=sqlalchemy.NullPool, hide_parameters=True)
        quote_name = engine.dialect.identifier_preparer.quote
        sql = self._select(columns, where, self._query.replace(":", r"\:"), quote_name, cursor, ":bound")
        with engine.connect() as connection:
            connection.execution_options(stream_results=True, postgresql_readonly=True)
            result = connection.execute(sqlalchemy.text(sql), {} if bound is None else {"bound": bound})
            names = list(result.keys())
            yield pa.table([pa.nulls(0)] * len(names), names)
            for rows in result.partitions(_BATCH_ROWS):
                yield pa.table([_as_array(values) for values in zip(*rows, strict=True)], names)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (NoSuchModuleError, ImportError) as error:
            missing = getattr(error, "name", None) or f"SQLAlchemy's dialect {self._url.drivername}"
            raise BadFile(self.name, f"its driver is not installed: {missing} is missing.") from None
        except (SQLAlchemyError, duckdb.Error) as error:
            cause = (str(getattr(error, "orig", error)).strip() or "the connection was lost").splitlines()[0]
            for secret in filter(None, [self._url.password, *self._url.query.values()]):
                cause = cause.replace(str(secret), "***")
            raise BadFile(self.name, f"it could not be read, and nothing of it was stored: {cause}") from None


def _as_array(values: Sequence[Any]) -> pa.Array:
    """Plain values keep their type. Decimals, UUIDs, JSON and mixed columns become the text that an export holds."""
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) == 1 and kinds <= {str, int, float, bool, bytes, date, datetime}:
        with suppress(OverflowError):
            return pa.array(values)
    return pa.array([None if value is None else spelled(value) for value in values], pa.string())


@dataclass
class Pull:
    """The rows from `bound` onwards. It notes, for each hour of the cursor, the least value and the number of rows."""

    connection: Connection
    cursor: str
    bound: Any = None
    hours: dict[int, tuple[Any, int]] = field(default_factory=dict)
    is_ordered: bool = True  # whether the database sorts the cursor as time runs

    def open(self, expected: Collection[str], form: FileFormat) -> Table:
        where = "" if self.bound is None else "WHERE {cursor} >= {bound} OR {cursor} IS NULL"
        self.hours = {}
        parts = (self._noted(part, form) for part in self.connection.rows("*", where, self.cursor, self.bound))
        table = typed_table(str(self), parts, expected, form)
        table.batches, table.retyped = tidied(str(self), table.batches, form), {}
        return table

    def _noted(self, part: pa.Table, form: FileFormat) -> pa.Table:
        values = pl.Series("value", part[self.cursor]).drop_nulls()
        if values.is_empty():
            return part
        hour = TimeReader(form).parse(values) // _HOUR
        if values.dtype == pl.String:
            self.is_ordered &= values.str.contains(r"^\d{4}-\d\d-\d\d").all()
        elif values.dtype.is_integer() and hour.has_nulls():
            hour = values // _IDS_FOR_AN_HOUR
        groups = values.to_frame().group_by(hour=hour).agg(pl.col("value").min(), pl.len()).drop_nulls()
        for key, least, count in groups.iter_rows():
            before = self.hours.get(key, (least, 0))
            self.hours[key] = min(least, before[0]), count + before[1]
        return part

    def __str__(self) -> str:
        return self.connection.name


@dataclass
class DatabaseReader(SourceReader):
    """Its cursor is a value of the cursor column some way back from the newest, and the number of rows before it.

    If that number has grown, rows came in later than the look-back allows for, and everything is read again.
    """

    def stage(self, stager: Stager, first_number: int = 0) -> None:
        connection, named = Connection(self.name, self.source), self.source.cursor_column
        self._key = f"database {layout_hash(connection.name, self.source.query, named)}"
        saved, self._rows_before = self.cursor(self._key, stager.earliest), 0
        try:
            (empty, *_) = connection.rows("*", "WHERE 1 = 0")
            columns = Table(connection.name, empty.column_names, iter(()), typed=True)
            cursor = columns.require(
                named or self.source.time_columns[0], self.setting("cursor_column" if named else "time_column")
            )
            self._pull = Pull(connection, cursor)
            if saved.get("bound"):
                bound = _READERS[saved["bound"][0]](saved["bound"][1])
                count = list(connection.rows("count(*)", "WHERE {cursor} < {bound}", cursor, bound))[-1][0][0].as_py()
                if count <= saved["rows_before"]:
                    self._pull.bound, self._rows_before = bound, count
                else:
                    log.info("%s has rows that came later than the look-back, so all of it is read", connection.name)
        except BadFile as error:
            self.read[first_number] = Delivery(self.name, Pull(connection, ""), self.setting, refusal=error.reason)
            return
        self.inputs = [self._pull]
        super().stage(stager, first_number)

    def after_commit(self, state: EventsState) -> None:
        """Neither a row from the future nor a straggler moves the cursor."""
        pull, is_event_time = self._pull, self.source.cursor_column in (None, self.source.time_columns[0])
        limit = (state.body.end if state.body and is_event_time else clock.now()) // _HOUR
        look_back = self.source.look_back_hours
        look_back = _LOOK_BACK_HOURS["event time" if is_event_time else "other"] if look_back is None else look_back
        newest = max((hour for hour in pull.hours if hour <= limit), default=0)
        earlier = sorted(hour for hour in pull.hours if hour <= newest - look_back)
        bound, rows_before = pull.bound, self._rows_before
        if earlier and pull.is_ordered:
            bound, rows_before = pull.hours[earlier[-1]][0], rows_before + sum(pull.hours[h][1] for h in earlier[:-1])
        spelled_bound = None if bound is None else [type(bound).__name__, str(bound)]
        self.save_cursor(self._key, bound=spelled_bound, rows_before=rows_before)
