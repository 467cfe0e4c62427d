"""The files that a source's paths stand for."""

from __future__ import annotations

import glob
import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from itertools import takewhile
from pathlib import Path, PurePath
from urllib.parse import unquote

from tasa.core.errors import TasaError
from tasa.core.files import is_remote, locate
from tasa.core.progress import log
from tasa.core.wording import listed

# Notes, code, pictures, checksums and copies in progress. Any other file is data, and must be readable.
_NOT_DATA = re.compile(
    r"(?:readme|licen[cs]e|notice|changelog|manifest)(?:\..*)?|thumbs\.db|desktop\.ini|.*[._-]manifest(?:\.json)?|.*\.(?:md|rst"
    r"|pdf|docx?|pptx?|html?|ya?ml|toml|ini|py|r|sh|sql|ipynb|png|jpe?g|gif|svg|crc|md5|sha\d*|lock|bak|te?mp|part|partial"
    r"|filepart|crdownload|inprogress|_copying_|done|ok)",
    re.IGNORECASE,
)
_NOT_DELIVERED = (".", "_", "~$")  # hidden files, Spark's markers and work in progress, Excel's locks
# As Spark, Dask and Redshift number their parts; then Snowflake and DuckDB, Beam, BigQuery, and Hive.
_PART = re.compile(
    r"(?P<stem>(?:.*[\W_])??)(?P<number>(?:\d{4}_)?(?:part|chunk|shard)[-_. ]?(?:[rm]-)?\d{1,5}(?!\d)"
    r"|(?<![^_])data_\d{1,3}(?:_\d+_\d+)?(?=\.)|\d{5}(?=-of-\d{5})|0{6}\d{6}(?!\d)|^0\d{5}_\d)(?P<rest>.*)",
    re.IGNORECASE,
)


def is_data(path: PurePath) -> bool:
    """`path` is relative to the folder or the archive that was given."""
    return not (_is_hidden(path) or _NOT_DATA.fullmatch(path.name))


def _is_hidden(path: PurePath) -> bool:
    return any(part.startswith(_NOT_DELIVERED) and "=" not in part for part in path.parts)


def partition_of(path: PurePath) -> dict[str, str | None]:
    """Of the `key=value` folders that lead straight to the file."""
    pairs = [
        part.split("=") for part in takewhile(lambda part: re.fullmatch(r"\w[\w%.-]*=[^=]*", part), path.parts[-2::-1])
    ]
    return {unquote(k): None if v in ("", "__HIVE_DEFAULT_PARTITION__") else unquote(v) for k, v in reversed(pairs)}


def find_table(paths: Sequence[str], files: Sequence[Path]) -> Path | None:
    """The Delta table that the paths stand for, if they do. Its folder also holds files that have left it."""
    named = {locate(written).resolve() for written in paths}
    top = min((len(path.parts) - sum(map(glob.has_magic, path.parts)) for path in named), default=0) - 1
    loose = [file for file in files if file not in named]
    folders = {folder for file in loose for folder in file.parents if len(folder.parts) >= top} | named - set(files)
    for folder in sorted(folders, key=str):
        kind = "Hudi" * (folder / ".hoodie").exists() or "Iceberg" * any(folder.glob("metadata/*.metadata.json*"))
        if kind:
            raise TasaError(
                f"{folder} is an Apache {kind} table, which tasa does not read. Its loose files include deleted rows. "
                "Export its current rows as Parquet, or query it through a database `url`."
            )
    tables = [folder for folder in folders if (folder / "_delta_log").exists()]
    if tables and (len(tables) > 1 or not all(file.is_relative_to(tables[0]) for file in files)):
        raise TasaError(f"{tables[0]} is a Delta table. Give it a source of its own, with no other files or tables.")
    return tables[0] if tables else None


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
        and not _is_hidden(PurePath(*path.parts[len(folder.parts) :]))
        and not (holds_the_home and path.is_relative_to(home))
    ]
    if others := [path.name for path in visible if _NOT_DATA.fullmatch(path.name)]:
        log.info("In %s, these are taken for no data, and not read: %s", folder, listed(others, 5))
    return [path for path in visible if not _NOT_DATA.fullmatch(path.name)]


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
