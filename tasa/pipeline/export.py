"""Embeddings, events and activities as files."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from tasa.config import FileFormat
from tasa.core.errors import NothingStored
from tasa.core.progress import track
from tasa.core.schema import public_names
from tasa.embedding.vectors import Vectors, vector_columns
from tasa.ingest.lists import read_users, read_whole
from tasa.ingest.table import ROW
from tasa.serving.client import Client
from tasa.serving.output import check_output, write_frames
from tasa.serving.published import PublishedRun
from tasa.store.db import Database
from tasa.store.delta import retry_on_conflict
from tasa.store.events import Events, as_exported, filled_columns
from tasa.store.home import Home
from tasa.store.sources import user_columns
from tasa.trails.build import Selection, read_trails, shards


@retry_on_conflict
def export_embeddings(
    home: Home,
    out: Path,
    *,
    as_of: str | None = None,
    users: str | Path | None = None,
    wide: bool = False,
    space: str | None = None,
) -> int:
    """Everyone's vector, or one row for each line of `users`. Returns the number of rows."""
    check_output(out)
    client = Client(home.settings).pinned(space)
    if users is not None:
        ids = read_users(Path(users), FileFormat(), user_columns(home))
        return write_frames([client.get(ids, as_of, wide=wide)], out)
    run = client.published_run()
    parts = _stored(run, wide) if as_of is None else _recomputed(run, run.past_instant(as_of), wide)
    return write_frames(chain([client.get([], as_of, wide=wide)], parts), out)  # the first gives the columns


def _stored(run: PublishedRun, wide: bool) -> Iterator[pl.DataFrame]:
    published = run.published
    for part in run.scan():
        seen = np.ones(len(part.users), bool)
        vectors = Vectors.at(published.as_of, part.blocks.copy(), part.last_event, seen, published.idle)
        yield vectors.frame(pl.Series(part.users), published.model_version, wide=wide)


def _recomputed(run: PublishedRun, as_of: int, wide: bool) -> Iterator[pl.DataFrame]:
    published, fitted = run.published, run.fitted
    with run.events() as db:
        for part in read_trails(db, fitted.vocabulary, Selection(until=as_of)):
            seen = np.ones(len(part.users), bool)
            vectors = Vectors.at(as_of, fitted.encode(part.trails), part.trails.last_time, seen, published.idle)
            frame = vectors.frame(pl.Series(part.users), published.model_version, wide=wide)
            yield frame.with_columns(trained_later=as_of < published.trained_until)


@retry_on_conflict
def export_events(home: Home, out: Path) -> int:
    """What was understood. The rarer attributes are left out if no event has them."""
    check_output(out)
    events = Events(home)
    if events.version < 0:
        raise NothingStored
    with Database() as db:
        events.attach(db)
        filled = {"user_id", "timestamp", "activity", "source", "category", "value", *filled_columns(db)}
        ranges = shards(db, Selection()) or [range(0)]
        parts = (db.table("export_events", first_bucket=shard.start, end_bucket=shard.stop) for shard in ranges)
        names = public_names(db.columns("events"))
        parts = (as_exported(part).select([names[c] for c in names if c in filled]) for part in parts)
        return write_frames(track(parts, "Exporting", len(ranges)), out)


def export_dimensions(home: Home, out: Path) -> int:
    return write_frames([PublishedRun(home).describe()], out)


def export_activities(home: Home, out: Path, *, wide: bool = False) -> int:
    """θ and μ are null for a model that has no temporal score."""
    check_output(out)
    fitted = Client(home.settings).published_run().fitted
    learned, vocabulary = fitted.activity_table(), pl.DataFrame(fitted.vocabulary.activities)
    frame = vocabulary.select(
        "activity",
        *{"name"}.intersection(vocabulary.columns),
        *vector_columns(learned.vectors.astype(np.float32), wide=wide),
        **{
            name: pl.lit(None, pl.Float32) if values is None else pl.Series(values, dtype=pl.Float32)
            for name, values in (("theta", learned.theta), ("mu", learned.mu))
        },
        users="users",
    )
    return write_frames([frame], out)


def join_file(home: Home, path: Path, out: Path, form: FileFormat, *, wide: bool, space: str | None) -> int:
    check_output(out)
    table, rows = read_whole(path, [form.user_column, form.time_column], form)
    names = table.require(form.user_column, "--user-column"), table.require(form.time_column, "--time-column")
    return write_frames([Client(home.settings, space=space).join(rows.drop(ROW), *names, wide=wide, form=form)], out)


EXPORTS: dict[str, Callable[..., int]] = {
    "embeddings": export_embeddings,
    "events": export_events,
    "activities": export_activities,
    "dimensions": export_dimensions,
}
