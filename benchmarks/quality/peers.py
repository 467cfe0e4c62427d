"""The peers that need no neural network library. Each takes events and a seed, and gives `user_id` and `embedding`."""

from __future__ import annotations

from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer

from tasa import Pipeline
from tasa.core.clock import EARLIEST
from tasa.core.trails import Array
from tasa.evaluation.automatic import AutomaticFeatures
from tasa.store.events import querying_events
from tasa.store.home import Home
from tasa.trails.vocabulary import Vocabulary

DIMENSIONS = 100
_MIN_USERS = 3


def aggregates(events: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Twelve measures of recency and frequency, and two of spend where events have a value."""
    time = pl.col("timestamp")
    age = (pl.lit(events["timestamp"].max()) - time).dt.total_seconds()
    gap = time.diff().dt.total_seconds()
    measures = [
        pl.len(),
        pl.col("activity").n_unique(),
        time.n_unique(),
        time.dt.date().n_unique(),
        age.min(),
        age.max() - age.min(),
        (age < 7 * 86_400).sum(),
        (age < 30 * 86_400).sum(),
        gap.filter(gap > 0).mean(),
        gap.max(),
        gap.filter(gap > 0).last(),
        time.dt.hour().mean(),
    ]
    if "value" in events.columns:
        measures += [pl.col("value").sum(), pl.col("value").mean()]
    table = _by_user(events, [measure.cast(pl.Float64).alias(str(n)) for n, measure in enumerate(measures)])
    values = table.drop("user_id").fill_null(0).to_numpy()
    return _embeddings(table, np.sign(values) * np.log1p(np.abs(values)))


def tfidf_svd(events: pl.DataFrame, seed: int) -> pl.DataFrame:
    """The aggregates, and in the other columns the SVD of sublinear TF-IDF over activities and categories."""
    columns = [name for name in ("activity", "category") if name in events.columns]
    table = _by_user(events, [pl.col(name).drop_nulls() for name in columns])
    vectoriser = TfidfVectorizer(analyzer=list, min_df=_MIN_USERS, sublinear_tf=True)
    weights = sparse.hstack([vectoriser.fit_transform(table[name].to_list()) for name in columns])
    beside = aggregates(events, seed)["embedding"].to_numpy()
    components = min(DIMENSIONS - beside.shape[1], weights.shape[1] - 1)
    return _embeddings(table, np.hstack([beside, TruncatedSVD(components, random_state=seed).fit_transform(weights)]))


def automatic(events: pl.DataFrame, seed: int) -> pl.DataFrame:
    """The baseline of `tasa evaluate`, as logarithms and with medians in its gaps, for a linear model."""
    with TemporaryDirectory() as home:
        (pipeline := Pipeline(home)).ingest(events, attributes="all")
        users, until = events["user_id"].unique(), int(events["timestamp"].dt.epoch("us").to_numpy().max()) + 1
        with querying_events(Home(pipeline.settings)) as (db, _):
            vocabulary = Vocabulary.build(db, since=EARLIEST, until=until, size=200_000, min_users=_MIN_USERS)
            table = AutomaticFeatures.fit(db, vocabulary, until).of(db, users, np.full(len(users), until))[1]
    filled = SimpleImputer(strategy="median").fit_transform(np.sign(table) * np.log1p(np.abs(table)))
    return _embeddings(users.to_frame(), filled[:, np.ptp(filled, axis=0) > 0])


def _by_user(events: pl.DataFrame, columns: list[pl.Expr]) -> pl.DataFrame:
    return (
        events.sort("user_id", "timestamp", maintain_order=True).group_by("user_id", maintain_order=True).agg(columns)
    )


def _embeddings(table: pl.DataFrame, vectors: Array) -> pl.DataFrame:
    return pl.DataFrame({"user_id": table["user_id"], "embedding": vectors.astype(np.float32)})
