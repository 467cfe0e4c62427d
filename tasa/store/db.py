"""DuckDB, in memory over Parquet, and the queries in sql/."""

from __future__ import annotations

import os
import re
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from tasa.core.errors import Conflict
from tasa.core.files import is_remote
from tasa.core.resources import Resources, resources
from tasa.store.delta import conform

if TYPE_CHECKING:
    from upath import UPath

_MEMORY_SHARE = 1 / 8  # the rest is for trails, models and other runs
_LEAST_MEMORY, _MEMORY_PER_THREAD = 1536 << 20, 256 << 20

Part = Any  # of a view: the path of a Parquet file, or an Arrow table


def _connect(limits: Resources, spill: Path | None) -> duckdb.DuckDBPyConnection:
    memory = max(int(limits.memory * _MEMORY_SHARE), min(_LEAST_MEMORY, limits.memory // 2))
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            # Its guesses at how many events pass a filter are so low that it would hold them all in a hash table.
            "disabled_optimizers": "join_order,build_side_probe_side",
            "memory_limit": f"{memory if spill else max(memory, limits.memory // 2)}B",
            "threads": max(1, min(limits.threads, memory // _MEMORY_PER_THREAD)),
            "preserve_insertion_order": False,
            "temp_directory": str(spill / "spill") if spill else "",
        }
    )
    connection.execute("SET GLOBAL TimeZone = 'UTC'")
    return connection


@lru_cache(maxsize=1)
def _shared(limits: Resources, process: int) -> duckdb.DuckDBPyConnection:
    return _connect(limits, None)


class Database:
    """Queries read views by name, and take every value as a bound parameter. A join's right side is held in memory.

    One that may spill is a DuckDB of its own. The others, such as a service's requests, share one, with its limits.
    """

    def __init__(self, spill: Path | None = None) -> None:
        self._connection = _connect(resources(), spill) if spill else _shared(resources(), os.getpid()).cursor()
        self._files: dict[str, tuple[Sequence[Path], pa.Schema]] = {}
        self._connection.execute("SET enable_progress_bar = false")

    def __enter__(self) -> Database:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._connection.close()
        files = (path for paths, _ in self._files.values() for path in paths)
        if isinstance(error, duckdb.Error | OSError) and not all(path.exists() for path in files):
            raise Conflict from error

    def __reduce__(self) -> tuple[Any, ...]:
        """Sent to a worker, it opens there with the same views of files."""
        return Database, (), self._files

    def __setstate__(self, views: dict[str, tuple[Sequence[Path], pa.Schema]]) -> None:
        for name, (paths, schema) in views.items():
            self.view_parts(name, paths, schema)

    def view(self, name: str, table: pa.Table) -> None:
        self._connection.register(name, table)

    def view_parts(self, name: str, parts: Sequence[Part], schema: pa.Schema) -> None:
        """A column that a part lacks is null. In files, `file_index` and `file_row_number` say where each row is."""
        if not parts or isinstance(parts[0], pa.Table):
            filled = (
                pa.schema(
                    f for f in schema if any(f.name in p.column_names and p[f.name].null_count < len(p) for p in parts)
                )
                or schema
            )
            table = pa.concat_tables([filled.empty_table(), *(conform(part, filled) for part in parts)])
            self._files[name] = [], schema
            # DuckDB gives each batch to one thread.
            rows = self._connection.from_arrow(pa.Table.from_batches(table.to_batches(1 << 17), filled))
            places = "0::UBIGINT AS file_index, 0::BIGINT AS file_row_number"
        else:
            self._files[name] = parts, schema
            if is_remote(parts[0]) and not self._connection.filesystem_is_registered("s3"):
                self._connection.register_filesystem(cast("UPath", parts[0]).fs)
            # DuckDB reads every path as a pattern.
            literal = ["".join(f"[{c}]" if c in "*?[" else c for c in str(path)) for path in parts]
            rows = self._connection.read_parquet(literal, hive_partitioning=False, union_by_name=True)
            places = "file_index, file_row_number"
        present, types = set(rows.columns), self._connection.from_arrow(schema.empty_table()).types
        columns = (
            f"{quoted(column) if column in present else 'NULL'}::{kind} AS {quoted(column)}"
            for column, kind in zip(schema.names, types, strict=True)
        )
        rows = rows.project(f"{', '.join(columns)}, {places}")
        self._connection.register(name, rows)

    def columns(self, view: str) -> list[str]:
        return self._connection.table(view).columns

    def count(self, view: str) -> int:
        return len(self._connection.table(view))

    def view_query(self, query: str, /, **parameters: Any) -> None:
        """Make the query a view of its own name."""
        for name, value in parameters.items():
            self._connection.execute(f"SET VARIABLE {query}_{name} = ?", [value])
        text = re.sub(r"\$(\w+)", rf"getvariable('{query}_\1')", _text(query))  # a view cannot take parameters
        self._connection.execute(f"CREATE OR REPLACE TEMP VIEW {query} AS {text}")

    def keep(self, query: str, /, **parameters: Any) -> None:
        """Store the query's result, which may spill to disk, as a table of the query's name."""
        self._connection.execute(f"CREATE OR REPLACE TEMP TABLE {query} AS {_text(query)}", parameters)

    def table(self, query: str, fragments: Mapping[str, str] | None = None, /, **parameters: Any) -> pa.Table:
        """`fragments` are SQL for the query's `{blanks}`, where its columns vary. They never hold a value."""
        text = _text(query).format_map(fragments) if fragments else _text(query)
        return self._connection.sql(text, params=parameters).to_arrow_table()

    def row(self, query: str, /, **parameters: Any) -> dict[str, Any]:
        return self.table(query, **parameters).to_pylist()[0]

    def move_to_file(self, name: str, folder: Path) -> None:
        """Only views of files go along when the database is sent to a worker."""
        rows = self._connection.table(name).to_arrow_table()
        self._files[name] = [spooled(rows, folder)], rows.schema

    def stream(self, query: str, /, **parameters: Any) -> pa.RecordBatchReader:
        """The next query on this database ends the stream."""
        return self._connection.sql(_text(query), params=parameters).to_arrow_reader(1 << 17)


ShardMap = Callable[..., Iterator[Any]]
"""Takes `work, db, shards, *arguments`, and gives `work(db, shard, *arguments)` for each shard, in order.

`work` must be idempotent: Ray retries it.
"""


def map_here(work: Callable[..., Any], db: Database | None, shards: Sequence[Any], *arguments: Any) -> Iterator[Any]:
    return (work(db, shard, *arguments) for shard in shards)


def spooled(rows: pa.Table, folder: Path | None) -> Part:
    """The rows as a file in `folder`, or with none, as they are."""
    if folder is None:
        return rows
    filled = (
        rows.select([name for name in rows.column_names if rows[name].null_count < len(rows)]) if len(rows) else rows
    )
    path = folder / f"{uuid.uuid4().hex}.parquet"
    pq.write_table(
        filled, path, 1 << 17, compression="lz4", use_dictionary=False, write_statistics=["bucket", "timestamp"]
    )
    return path


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@cache
def _text(query: str) -> str:
    return (files(f"{__name__.partition('.')[0]}.sql") / f"{query}.sql").read_text("utf-8")
