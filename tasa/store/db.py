"""DuckDB, in memory over Parquet, and the queries in sql/."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import duckdb
import pyarrow as pa

from tasa.core.files import is_remote

if TYPE_CHECKING:
    from upath import UPath

MEMORY_LIMIT = "3GB"


class Database:
    """Queries read views by name, and take every value as a bound parameter. A join's right side is held in memory."""

    def __init__(self, spill: Path | None = None) -> None:
        self._connection = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                # Its guesses at how many events pass a filter are so low that it would hold them all in a hash table.
                "disabled_optimizers": "join_order,build_side_probe_side",
                "memory_limit": MEMORY_LIMIT,
                "preserve_insertion_order": False,
                "temp_directory": str(spill / "spill") if spill else "",
            }
        )
        self._files: dict[str, tuple[Sequence[Path], pa.Schema]] = {}
        self._connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")

    def __enter__(self) -> Database:
        return self

    def __exit__(self, *error: object) -> None:
        self._connection.close()

    def __reduce__(self) -> tuple[Any, ...]:
        """Sent to a worker, it opens there with the same views of files."""
        return Database, (), self._files

    def __setstate__(self, views: dict[str, tuple[Sequence[Path], pa.Schema]]) -> None:
        for name, (paths, schema) in views.items():
            self.view_files(name, paths, schema)

    def view(self, name: str, table: pa.Table) -> None:
        self._connection.register(name, table)

    def view_files(self, name: str, paths: Sequence[Path], schema: pa.Schema) -> None:
        """A column that a file lacks is null. `file_index` and `file_row_number` say where each row is."""
        self._files[name] = paths, schema
        empty = self._connection.from_arrow(schema.empty_table())
        if not paths:
            rows = empty.project("*, 0::UBIGINT AS file_index, 0::BIGINT AS file_row_number")
        else:
            if is_remote(paths[0]) and not self._connection.filesystem_is_registered("s3"):
                self._connection.register_filesystem(cast("UPath", paths[0]).fs)
            # DuckDB reads every path as a pattern.
            literal = ["".join(f"[{c}]" if c in "*?[" else c for c in str(path)) for path in paths]
            rows = self._connection.read_parquet(literal, hive_partitioning=False, union_by_name=True)
            present = set(rows.columns)
            columns = (
                f"{quoted(column) if column in present else 'NULL'}::{kind} AS {quoted(column)}"
                for column, kind in zip(schema.names, empty.types, strict=True)
            )
            rows = rows.project(f"{', '.join(columns)}, file_index, file_row_number")
        self._connection.register(name, rows)

    def view_query(self, query: str, /, **parameters: Any) -> None:
        """Make the query a view of its own name."""
        for name, value in parameters.items():
            self._connection.execute(f"SET VARIABLE {name} = ?", [value])
        text = re.sub(r"\$(\w+)", r"getvariable('\1')", _text(query))  # a view cannot take parameters
        self._connection.execute(f"CREATE OR REPLACE TEMP VIEW {query} AS {text}")

    def keep(self, query: str, /, **parameters: Any) -> None:
        """Store the query's result, which may spill to disk, as a table of the query's name."""
        self._connection.execute(f"CREATE OR REPLACE TEMP TABLE {query} AS {_text(query)}", parameters)

    def table(self, query: str, /, **parameters: Any) -> pa.Table:
        return self._connection.sql(_text(query), params=parameters).to_arrow_table()

    def row(self, query: str, /, **parameters: Any) -> dict[str, Any]:
        return self.table(query, **parameters).to_pylist()[0]

    def stream(self, query: str, /, **parameters: Any) -> pa.RecordBatchReader:
        """The next query on this database ends the stream."""
        return self._connection.sql(_text(query), params=parameters).to_arrow_reader(1 << 17)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@cache
def _text(query: str) -> str:
    return (files("tasa.sql") / f"{query}.sql").read_text("utf-8")
