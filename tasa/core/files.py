"""Paths, local or on S3, and writing a file so that a reader sees its old content or its new."""

from __future__ import annotations

import hashlib
import json
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast


def is_remote(location: str | Path) -> bool:
    return str(location).startswith("s3://")


def locate(location: str) -> Path:
    if not is_remote(location):
        return Path(location).expanduser().absolute()
    from upath import UPath

    # A cached listing would hide what other processes have written.
    return cast("Path", UPath(location, use_listings_cache=False))


def flush(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which takes the place of `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        yield draft
        flush(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(content, indent=1), "utf-8")


def read_json(path: Path, default: Any) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else default


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def prefix_digests(path: Path, sizes: Iterable[int]) -> Iterator[tuple[int, str]]:
    """For each size, the SHA-256 of that many of the file's first bytes."""
    so_far = hashlib.sha256()
    with path.open("rb") as file:
        for size in sorted(sizes):
            while block := file.read(min(size - file.tell(), 1 << 20)):
                so_far.update(block)
            yield size, so_far.hexdigest()


def write_private(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.touch(0o600)
        draft.write_text(text, "utf-8")
