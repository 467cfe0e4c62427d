"""DuckDB, in memory over Parquet, and the queries in sql/."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

MEMORY_LIMIT = "3GB"


class Database:
    """Queries read views by name, and take every value as a bound parameter."""

    def __init__(self, spill: Path | None = None) -> None:
        self._connection = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "memory_limit": MEMORY_LIMIT,
                "preserve_insertion_order": False,
                "temp_directory": str(spill / "spill") if spill else "",
            }
        )
        self._connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")

    def __enter__(self) -> Database:
        return self

    def __exit__(self, *error: object) -> None:
        self._connection.close()

    def view(self, name: str, table: pa.Table) -> None:
        self._connection.register(name, table)

    def view_files(self, name: str, paths: Sequence[Path], schema: pa.Schema) -> None:
        if not paths:
            return self.view(name, schema.empty_table())
        # DuckDB reads every path as a pattern.
        literal = ["".join(f"[{c}]" if c in "*?[" else c for c in str(path)) for path in paths]
        self._connection.register(name, self._connection.read_parquet(literal, hive_partitioning=False))

    def table(self, query: str, /, **parameters: Any) -> pa.Table:
        return self._connection.sql(_text(query), params=parameters).to_arrow_table()

    def row(self, query: str, /, **parameters: Any) -> dict[str, Any]:
        return self.table(query, **parameters).to_pylist()[0]

    def stream(self, query: str, /, **parameters: Any) -> pa.RecordBatchReader:
        """The next query on this database ends the stream."""
        return self._connection.sql(_text(query), params=parameters).to_arrow_reader(1 << 17)


@cache
def _text(query: str) -> str:
    return (files("tasa.sql") / f"{query}.sql").read_text("utf-8")
