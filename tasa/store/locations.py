"""Paths that may be local or on S3. Credentials, region and endpoint come from the usual AWS variables."""

from __future__ import annotations

from pathlib import Path
from typing import cast


def is_remote(location: str | Path) -> bool:
    return str(location).startswith("s3://")


def locate(location: str) -> Path:
    if not is_remote(location):
        return Path(location).expanduser().absolute()
    from upath import UPath

    # A cached listing would hide what other processes have written.
    return cast("Path", UPath(location, use_listings_cache=False))
