"""DuckDB queries, one to a file."""
