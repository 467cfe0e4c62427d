"""Bytes, compressed or not, and the text in them."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import chardet
import pyarrow as pa

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_BLOCK = 1 << 16
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\x28\xb5\x2f\xfd": lambda file: io.BufferedReader(pa.input_stream(file, "zstd")),
    b"\x04\x22\x4d\x18": lambda file: io.BufferedReader(pa.input_stream(file, "lz4")),
    b"\xfd7zXZ\0": lzma.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
}


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    with path.open("rb") as file:
        start = file.read(8)
        file.seek(0)
        yield next((read(file) for magic, read in _DECOMPRESSORS.items() if start.startswith(magic)), file)


@contextmanager
def open_seekable(path: Path) -> Iterator[IO[bytes]]:
    """A compressed file, or one in an archive, is read into memory."""
    with path.open("rb") as file:
        is_direct = not file.read(8).startswith(tuple(_DECOMPRESSORS)) and not isinstance(path, zipfile.Path)
    with open_bytes(path) as file:
        yield file if is_direct else io.BytesIO(file.read())


def encoding_of(path: Path) -> str:
    with open_bytes(path) as file:
        # ASCII reads the same in UTF-8 and Windows-1252, so the sample is the first block that holds anything else.
        blocks = iter(partial(file.read, _BLOCK), b"")
        sample = next((block + file.read(4) for block in blocks if not block.isascii() or b"\0" in block), b"")
    return chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"] or "utf-8"


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    with open_bytes(path) as file:
        yield io.TextIOWrapper(file, encoding, newline="")
