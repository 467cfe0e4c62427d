"""Embeddings, events and activities as files."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from tasa.config import FileFormat, Settings
from tasa.db import Database
from tasa.embedding.vectors import Vectors, vector_columns
from tasa.errors import NothingStored
from tasa.loading import user_columns
from tasa.progress import track
from tasa.reading.small import read_users, read_whole
from tasa.reading.table import ROW
from tasa.serving.client import Client
from tasa.serving.edition import Edition
from tasa.serving.output import check_output, write_frames
from tasa.store.events import Events
from tasa.store.home import Home
from tasa.store.retry import outlasting_other_writers
from tasa.trails.build import Selection, read_trails, shards


@outlasting_other_writers
def export_embeddings(
    settings: Settings,
    out: Path,
    *,
    as_of: str | None = None,
    users: Path | None = None,
    wide: bool = False,
    space: str | None = None,
) -> int:
    """Everyone's vector, or one row for each line of `users`. Returns the number of rows."""
    check_output(out)
    client = Client(settings).pinned(space)
    if users is not None:
        ids = read_users(users, FileFormat(), user_columns(settings))
        return write_frames([client.get(ids, as_of, wide=wide)], out)
    edition = client.edition()
    parts = _stored(edition, wide) if as_of is None else _recomputed(edition, edition.past_instant(as_of), wide)
    return write_frames(chain([client.get([], as_of, wide=wide)], parts), out)  # the first gives the columns


def _stored(edition: Edition, wide: bool) -> Iterator[pl.DataFrame]:
    published = edition.published
    for part in edition.table.scan():
        seen = np.ones(len(part.users), bool)
        vectors = Vectors.at(published.as_of, part.blocks.copy(), part.last_event, seen, published.idle)
        yield vectors.frame(pl.Series(part.users), published.model_version, wide=wide)


def _recomputed(edition: Edition, as_of: int, wide: bool) -> Iterator[pl.DataFrame]:
    published, embedder = edition.published, edition.embedder
    with edition.events() as db:
        for part in read_trails(db, embedder.vocabulary, Selection(until=as_of)):
            seen = np.ones(len(part.users), bool)
            vectors = Vectors.at(as_of, embedder.encode(part.trails), part.trails.last_time, seen, published.idle)
            frame = vectors.frame(pl.Series(part.users), published.model_version, wide=wide)
            yield frame.with_columns(trained_later=as_of < published.trained_until)


@outlasting_other_writers
def export_events(settings: Settings, out: Path) -> int:
    """What was understood. The rarer attributes are left out if no event has them."""
    check_output(out)
    events = Events(Home(settings.home))
    if events.version < 0:
        raise NothingStored
    with Database() as db:
        events.attach(db)
        unused = [name for name, used in db.row("used_attributes").items() if not used]
        ranges = shards(db, Selection()) or [range(0)]
        parts = (db.table("export_events", first_bucket=shard.start, end_bucket=shard.stop) for shard in ranges)
        return write_frames((part.drop_columns(unused) for part in track(parts, "Exporting", len(ranges))), out)


def export_activities(settings: Settings, out: Path, *, wide: bool = False) -> int:
    """θ and μ are null for a model that has no temporal score."""
    check_output(out)
    embedder = Client(settings).edition().embedder
    learned, vocabulary = embedder.activity_table(), pl.DataFrame(embedder.vocabulary.activities)
    frame = vocabulary.select(
        "activity",
        *vector_columns(learned.vectors.astype(np.float32), wide=wide),
        **{
            name: pl.lit(None, pl.Float32) if values is None else pl.Series(values, dtype=pl.Float32)
            for name, values in (("theta", learned.theta), ("mu", learned.mu))
        },
        users="users",
    )
    return write_frames([frame], out)


def join_file(settings: Settings, path: Path, out: Path, form: FileFormat, *, wide: bool, space: str | None) -> int:
    check_output(out)
    table, rows = read_whole(path, [form.user_column, form.time_column], form)
    names = table.require(form.user_column, "--user-column"), table.require(form.time_column, "--time-column")
    return write_frames([Client(settings, space=space).join(rows.drop(ROW), *names, wide=wide, form=form)], out)
