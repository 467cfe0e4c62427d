"""The files that a source's paths stand for."""

from __future__ import annotations

import glob
from collections.abc import Iterable
from pathlib import Path

from tasa.progress import log

_DATA = {"", ".csv", ".tsv", ".psv", ".tab", ".txt", ".dat", ".log", ".json", ".jsonl", ".ndjson"}
_DATA |= {".parquet", ".pq", ".xlsx", ".xls", ".gz"}
_NOT_DELIVERED = (".", "_", "~$")  # hidden files, Spark's markers and work in progress, Excel's locks


def find_files(paths: Iterable[str], home: Path, *, patterns_may_be_empty: bool) -> list[Path]:
    """Files, folders (with all below them) and glob patterns. A path that is not there is kept, to be refused."""
    found: set[Path] = set()
    for written in paths:
        path = Path(written).expanduser().absolute()
        if path.exists() or not glob.has_magic(written):
            matches = [path]
        else:
            matches = [Path(match) for match in glob.glob(_pattern(path), recursive=True)]  # noqa: PTH207
            matches = [match for match in matches if not match.name.startswith(_NOT_DELIVERED)]
            matches = matches or ([] if patterns_may_be_empty else [path])
        for match in matches:
            found.update(_files_below(match, home) if match.is_dir() else [match])
    return sorted({path.resolve() for path in found})


def _pattern(path: Path) -> str:
    """A folder that exists is meant as it is spelled, brackets and all."""
    root = next(parent for parent in path.parents if parent.exists())
    return str(Path(glob.escape(str(root)), path.relative_to(root)))


def _files_below(folder: Path, home: Path) -> list[Path]:
    visible = [
        path
        for path in folder.rglob("*")
        if path.is_file()
        and not any(part.startswith(_NOT_DELIVERED) for part in path.relative_to(folder).parts)
        and not any(path.is_relative_to(parent) for parent in [home] if not folder.is_relative_to(parent))
    ]
    if others := [path.name for path in visible if path.suffix.lower() not in _DATA]:
        log.info("In %s, %d files are not read, by their ending (such as %s)", folder, len(others), others[0])
    return [path for path in visible if path.suffix.lower() in _DATA]
