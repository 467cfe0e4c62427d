"""Segments: k-means on the stored blocks, each described by its size, its traits and its typical activities."""

from __future__ import annotations

from dataclasses import dataclass

import faiss
import numpy as np
import polars as pl
import pyarrow as pa

from tasa.core.errors import TasaError
from tasa.core.schema import BUCKETS
from tasa.core.trails import Array
from tasa.embedding.metadata import ModelMetadata
from tasa.serving.neighbours import unit
from tasa.serving.published import PublishedRun
from tasa.store.home import model_folder
from tasa.trails.build import SHARD_EVENTS, Sample, Selection
from tasa.trails.vocabulary import Vocabulary

MAX_SEGMENTS = 1_000
_SAMPLE = 100_000
_ACTIVITIES, _TRAITS = 5, 3


@dataclass(frozen=True)
class Segments:
    summary: pl.DataFrame  # segment, users, share, activities, traits; the largest is segment 0
    members: pl.DataFrame  # user_id, segment
    sample: Array  # the unit vectors that the centres were fitted on
    sample_segments: Array


def find_segments(run: PublishedRun, count: int) -> Segments:
    """The centres and the descriptions come from a sample of at most about 100,000 users; everyone is assigned.

    Where trails are long, the descriptions rest on as many of the sample as one shard holds.
    """
    if not 1 <= count <= MAX_SEGMENTS:
        raise TasaError(f"Ask for between 1 and {MAX_SEGMENTS:,} segments.")
    end_bucket = -(-BUCKETS * _SAMPLE // max(run.table.count(), _SAMPLE))
    sampled = [
        pl.DataFrame({"user_id": part.users, "bucket": part.buckets, "point": unit(part.blocks)}).filter(keep)
        for part in run.scan()
        if (keep := (part.buckets < end_bucket) & ~np.isnan(part.blocks[:, 0])).any()
    ]
    if not sampled:
        raise TasaError("No user has a vector.")
    sample = pl.concat(sampled).sort("user_id")
    points = np.ascontiguousarray(sample["point"].to_numpy())
    kmeans = faiss.Kmeans(
        points.shape[1],
        min(count, len(points)),
        niter=25,
        nredo=3,
        min_points_per_centroid=1,
        max_points_per_centroid=2_000,
    )
    kmeans.train(points)
    members = pl.concat(
        pl.DataFrame({"user_id": part.users, "centre": kmeans.assign(unit(part.blocks))[1]}).filter(
            ~np.isnan(part.blocks[:, 0])
        )
        for part in run.scan()
    )
    sizes = members["centre"].value_counts(name="users").sort("users", "centre", descending=True)
    sizes = sizes.with_row_index("segment").cast({"segment": pl.Int64, "users": pl.Int64})
    members = members.join(sizes, on="centre", maintain_order="left").select("user_id", "segment")
    sample = sample.join(members, on="user_id", maintain_order="left")
    summary = sizes.select("segment", "users", share=pl.col("users") / len(members))
    summary = summary.join(_describe(run, sample, end_bucket), on="segment", how="left", maintain_order="left")
    segments, names = sample["segment"].to_numpy(), run.describe()["name"].to_list()
    traits = pl.Series(
        [_traits(points, segments == segment, names) for segment in summary["segment"]], dtype=pl.List(pl.String)
    )
    return Segments(summary.with_columns(pl.col("activities").fill_null([]), traits=traits), members, points, segments)


def _traits(points: Array, members: Array, names: list[str]) -> list[str]:
    """The dimensions on which the members lie farthest from everyone, in deviations."""
    if members.all() or not members.any():
        return ["typical"]
    distance = (points[members].mean(axis=0) - points.mean(axis=0)) / np.maximum(points.std(axis=0), 1e-6)
    return [f"{'high' if distance[i] > 0 else 'low'} {names[i]}" for i in np.argsort(-np.abs(distance))[:_TRAITS]]


def _describe(run: PublishedRun, sample: pl.DataFrame, end_bucket: int) -> pl.DataFrame:
    """Only activities of the vocabulary, and only above its floor within the segment, so that none is one person's."""
    folder = model_folder(run.home, run.published.model_version)
    with run.events() as db:
        vocabulary = Vocabulary.load(folder)
        db.view("activities", pa.table({"activity": vocabulary.activities[0], "name": vocabulary.activity_names}))
        end_bucket = min(end_bucket, Sample.draw(db, Selection(until=run.published.as_of), SHARD_EVENTS).end_bucket)
        db.view("members", sample.filter(pl.col("bucket") < end_bucket).select("user_id", "segment").to_arrow())
        limits = {"min_users": ModelMetadata.load(folder).recipe.min_users, "size": _ACTIVITIES}
        return pl.DataFrame(db.table("segment_activities", until=run.published.as_of, end_bucket=end_bucket, **limits))
