"""The files that a source's paths stand for."""

from __future__ import annotations

import glob
import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable
from pathlib import Path

from tasa.core.files import is_remote, locate
from tasa.core.progress import log

_DATA = {"", ".csv", ".tsv", ".psv", ".tab", ".txt", ".dat", ".log", ".json", ".jsonl", ".ndjson"}
_DATA |= {".parquet", ".pq", ".xlsx", ".xls", ".gz"}
_NOT_DELIVERED = (".", "_", "~$")  # hidden files, Spark's markers and work in progress, Excel's locks
# As Spark, Dask and Redshift number their parts; then Snowflake and DuckDB, Beam, BigQuery, and Hive.
_PART = re.compile(
    r"(?P<stem>(?:.*[\W_])??)(?P<number>(?:\d{4}_)?(?:part|chunk|shard)[-_. ]?(?:[rm]-)?\d{1,5}(?!\d)"
    r"|(?<![^_])data_\d{1,3}(?:_\d+_\d+)?(?=\.)|\d{5}(?=-of-\d{5})|0{6}\d{6}(?!\d)|^0\d{5}_\d)(?P<rest>.*)",
    re.IGNORECASE,
)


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


def exports_of(paths: Iterable[Path]) -> dict[Path, Hashable]:
    """For each file, a key that the parts of one export share: those of one folder that differ in a part number.

    Where a number occurs twice, the folder holds several exports, and the rest of the name tells them apart.
    """
    found = {path: _PART.match(path.name) for path in paths}
    numbers = Counter((path.parent, part["stem"], part["number"]) for path, part in found.items() if part)
    crowded = {(folder, stem) for (folder, stem, _), count in numbers.items() if count > 1}
    return {
        path: (path.parent, part["stem"], part["rest"] * ((path.parent, part["stem"]) in crowded)) if part else path
        for path, part in found.items()
    }


def other_parts(paths: Collection[Path]) -> list[Path]:
    """The files beside these that are parts of the same exports."""
    folders = {path.parent for path in paths if _PART.match(path.name)}
    keys = exports_of({*paths, *(path for folder in folders for path in folder.iterdir() if path.is_file())})
    wanted = {keys[path] for path in paths}
    return sorted((path for path in keys.keys() - set(paths) if keys[path] in wanted), key=str)
