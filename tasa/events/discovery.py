"""The files that a source's paths stand for."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterable
from pathlib import Path

from tasa.progress import log
from tasa.store.locations import is_remote, locate

_DATA = {"", ".csv", ".tsv", ".psv", ".tab", ".txt", ".dat", ".log", ".json", ".jsonl", ".ndjson"}
_DATA |= {".parquet", ".pq", ".xlsx", ".xls", ".gz"}
_NOT_DELIVERED = (".", "_", "~$")  # hidden files, Spark's markers and work in progress, Excel's locks


def find_files(paths: Iterable[str], home: Path, *, patterns_may_be_empty: bool) -> list[Path]:
    """Files, folders (with all below them) and glob patterns. A path that is not there is kept, to be refused."""
    found: set[Path] = set()
    for written in paths:
        path = locate(written)
        if path.exists() or not glob.has_magic(written):
            matches = [path]
        else:
            matches = [match for match in _matches(path) if not match.name.startswith(_NOT_DELIVERED)]
            matches = matches or ([] if patterns_may_be_empty else [path])
        for match in matches:
            found.update(_files_below(match, home) if match.is_dir() else [match])
    return sorted({path.resolve() for path in found}, key=str)


def _matches(pattern: Path) -> Iterable[Path]:
    """A folder that exists is meant as it is spelled, brackets and all."""
    root = next((parent for parent in pattern.parents if parent.is_dir()), pattern.parent)
    rest = "/".join(pattern.parts[len(root.parts) :])
    return root.glob(re.sub(r"\*\*(?=[^/])", "**/*", rest))


def _files_below(folder: Path, home: Path) -> list[Path]:
    holds_the_home = not is_remote(folder) and home.is_relative_to(folder)
    visible = [
        path
        for path in folder.rglob("*")
        if path.is_file()
        and not any(part.startswith(_NOT_DELIVERED) for part in path.parts[len(folder.parts) :])
        and not (holds_the_home and path.is_relative_to(home))
    ]
    if others := [path.name for path in visible if path.suffix.lower() not in _DATA]:
        log.info("In %s, %d files are not read, by their ending (such as %s)", folder, len(others), others[0])
    return [path for path in visible if path.suffix.lower() in _DATA]
