"""One run of Stage 3: embed everyone, or only the users who changed, and publish the result in one commit."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

from tasa.core import clock
from tasa.core.progress import track
from tasa.pipeline.cluster import open_cluster
from tasa.registry.versions import ModelVersion
from tasa.store.db import Database
from tasa.store.embeddings import Blocks, Embeddings, Publication
from tasa.store.events import Events
from tasa.trails.build import Selection, read_shard, shards

_SHIFT_SAMPLE = 200


def publish_run(
    model: ModelVersion, events: Events, table: Embeddings, draft: Publication, *, full: bool
) -> Publication:
    """`draft` names the model and T. Must be called under the write lock. Returns what was published."""
    last = table.publication
    comparable = last is not None and last.events_rewrites == events.state.rewrites and last.as_of <= draft.as_of
    full = full or not comparable
    seen = (last.events_batch, last.as_of) if last and comparable else (-1, 0)
    statistics: dict[str, Any] = {"full": full, "users": 0, "new_events": 0, "unknown_events": 0, "trending": []}
    run = last.run + 1 if last else 1
    files: list[Path] = []
    with model.home.scratch() as scratch, Database(scratch) as db:
        events.attach(db)
        db.view_query("unseen_events", last_batch=seen[0], last_as_of=seen[1], until=draft.as_of)
        users = None if full else db.table("changed_users")["user_id"].combine_chunks()
        if users is None or len(users):
            model.fitted.vocabulary.attach(db)
            statistics |= db.row("unknown_activities", min_users=model.fitted.metadata.recipe.min_users)
            selection = Selection(until=draft.as_of, users=users)
            ranges = shards(db, selection)
            with open_cluster(model.home.settings, scratch) as cluster:
                results = cluster.map(_embed_shard, db, ranges, model, selection, run)
                for written, count, sample in track(results, "Embedding", len(ranges)):
                    if last and last.space == draft.space and not files:
                        statistics["shift"] = _shift(table, sample)
                    files += written
                    statistics["users"] += count
    statistics["unknown_rate"] = statistics["unknown_events"] / max(1, statistics["new_events"])
    publication = replace(
        draft,
        run=run,
        events_version=events.version,
        events_batch=events.state.batch,
        events_rewrites=events.state.rewrites,
        published_at=clock.now(),
        statistics=statistics,
    )
    table.publish(publication, files, full=full)
    return publication


def _embed_shard(
    db: Database, shard: range, model: ModelVersion, selection: Selection, run: int
) -> tuple[list[Path], int, Blocks]:
    """The files that it wrote, which nobody sees unless they are committed; how many users; and the first few."""
    part = read_shard(db, model.fitted.vocabulary, selection, shard)
    columns = (part.users, part.buckets, model.fitted.encode(part.trails), part.trails.last_time)
    files = Embeddings(model.home).write(Blocks(*columns), run)
    return files, len(part.users), Blocks(*(column[:_SHIFT_SAMPLE] for column in columns))


def _shift(earlier: Embeddings, new: Blocks) -> float | None:
    """The mean cosine distance between the old and the new stored blocks of a sample of the users just embedded."""
    old = earlier.read(new.users)
    after = new.blocks[pc.index_in(old.users, new.users).to_numpy()]
    norms = np.linalg.norm(old.blocks, axis=1) * np.linalg.norm(after, axis=1)
    cosines = (old.blocks * after).sum(axis=1)[norms > 0] / norms[norms > 0]
    return max(0.0, float(1 - cosines.mean())) if len(cosines) else None
