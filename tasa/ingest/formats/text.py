"""Bytes, gzipped or not, and the text in them."""

from __future__ import annotations

import gzip
import io
from functools import partial
from pathlib import Path
from typing import IO, cast

import chardet

from tasa.core.files import is_remote

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_BLOCK = 1 << 16


def open_bytes(path: Path) -> IO[bytes]:
    with path.open("rb") as file:
        gzipped = file.read(2) == b"\x1f\x8b"
    return cast("IO[bytes]", gzip.open(path.open("rb") if is_remote(path) else path)) if gzipped else path.open("rb")


def encoding_of(path: Path) -> str:
    with open_bytes(path) as file:
        # ASCII reads the same in UTF-8 and Windows-1252, so the sample is the first block that holds anything else.
        blocks = iter(partial(file.read, _BLOCK), b"")
        sample = next((block + file.read(4) for block in blocks if not block.isascii() or b"\0" in block), b"")
    return chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"] or "utf-8"


def open_text(path: Path, encoding: str) -> IO[str]:
    return io.TextIOWrapper(open_bytes(path), encoding, newline="")
