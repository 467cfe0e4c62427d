"""`tasa.Embedder`: from a DataFrame of events to user vectors, in memory, by the pipeline's own code."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from datetime import date
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
import pyarrow as pa
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from tasa.config import (
    DEFAULT_SOURCE,
    EventSettings,
    FileFormat,
    ModelSettings,
    Settings,
    Source,
    TrainingSettings,
    VocabularySettings,
    changed,
    validated,
)
from tasa.core import clock
from tasa.core.errors import BadFile, TasaError
from tasa.core.files import read_json, write_json
from tasa.core.progress import log
from tasa.core.schema import CATEGORIES, schema_with
from tasa.core.trails import Array
from tasa.core.wording import counted
from tasa.embedding.fitted import FittedModel
from tasa.embedding.frames import join_vectors
from tasa.embedding.metadata import Recipe, dimensions_frame
from tasa.embedding.vectors import vectors_at
from tasa.ingest.checks import check_deliveries
from tasa.ingest.delivery import Delivery, Stager
from tasa.ingest.frames import Frame, FrameInput, like, to_polars
from tasa.ingest.merge import Merge, new_events
from tasa.ingest.parsing import as_argument
from tasa.ingest.sources import SourceReader
from tasa.ingest.table import plain
from tasa.ingest.times import parse_instant
from tasa.store.db import Database
from tasa.store.events import find_body
from tasa.store.sources import SourceMemory
from tasa.trails.build import UserTrails
from tasa.training.fitting import TrainingData, fit_model, training_data

_PARAMETERS = "embedder.json"
_SOURCE, _MODEL = set(Source.model_fields), set(ModelSettings.model_fields)
_SETTINGS_IN_WORDS = r"`(?:model|vocabulary)\.(\w+)`"


class NotFitted(TasaError, NotFittedError):
    """Raised as scikit-learn's estimators raise it."""


class Embedder(BaseEstimator):
    """Learns one vector per user from a pandas or Polars frame of events. It needs no labels, and writes no file.

    The arguments are the settings of the same names, and None stands for a setting's default. Every column that has no
    other role is an attribute, unless `attributes` names some. Results are frames of the kind that was given.

    >>> import tasa
    >>> model = tasa.Embedder(dimensions=16)
    >>> vectors = model.fit_transform(events)
    >>> vectors.columns, len(vectors)
    (['user_id', 'embedding', 'status'], 120)
    """

    def __init__(
        self,
        model: str | None = None,
        dimensions: int | None = None,
        seed: int | None = None,
        *,
        user_column: str | None = None,
        time_column: str | Sequence[str] | None = None,
        activity_column: str | Sequence[str] | None = None,
        activity_name_column: str | None = None,
        category_column: str | Sequence[str] | None = None,
        value_column: str | None = None,
        event_id_column: str | None = None,
        order_column: str | None = None,
        attributes: str | Sequence[str] | Mapping[str, str] = "all",
        ignore_columns: Sequence[str] | None = None,
        timezone: str | None = None,
        date_order: str | None = None,
        time_format: str | None = None,
        decimal: str | None = None,
        strip_personal_data: bool | None = None,
        min_users: int | None = None,
        vocabulary_size: int | None = None,
        window_days: float | None = None,
        max_events: int | None = None,
        epochs: int | None = None,
        patience: int | None = None,
        max_steps: int | None = None,
        max_minutes: float | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        loss: str | None = None,
        negatives: int | None = None,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def fit(self, events: Frame, y: object = None, *, as_of: str | date | None = None) -> Self:
        """Learn from the events, or with `as_of` from those before it. `y` is ignored.

        >>> tasa.Embedder(dimensions=16).fit(events, as_of="2024-02-01").dimensions
        16
        """
        with self._reading(events, memory := SourceMemory(0)) as (db, _):
            self._fit(db, memory, as_of)
        return self

    def fit_transform(
        self, events: Frame, y: object = None, *, as_of: str | date | None = None, wide: bool = False
    ) -> Frame:
        """`fit` and then `transform`, reading the events once."""
        with self._reading(events, memory := SourceMemory(0)) as (db, users):
            data = self._fit(db, memory, as_of)
            built = None if self.fitted_.metadata.recipe.window_days else data.built
            return like(events, self._vectors(db, users, self.fitted_.metadata.recipe.until, wide, built))

    def transform(self, events: Frame, as_of: str | date | None = None, wide: bool = False) -> Frame:
        """One row for each user, in order of appearance: `user_id` as text, `embedding` and `status`.

        The vectors are as of the end of these events or of the fitted ones, whichever is later, or as of `as_of`.
        With `wide`, each dimension is a column.

        >>> model.transform(events, as_of="2024-02-01", wide=True).shape
        (120, 18)
        """
        with self._reading(events) as (db, users):
            until = self._end_of(db) if as_of is None else self._instant(as_of)
            return like(events, self._vectors(db, users, until, wide))

    def join(self, labels: Frame, events: Frame, wide: bool = False) -> Frame:
        """The rows of `labels`, each with its user's vector from the events before its own time.

        Its user and time columns are called as those of the events are, or `user_id` and `timestamp`.

        >>> model.join(labels, events, wide=True).columns[:4]
        ['user_id', 'timestamp', 'label', 'embedding_0']
        """
        source, present = self._source(), {plain(str(name)) for name in getattr(labels, "columns", ())}
        user, time = (
            usual if plain(own) not in present and plain(usual) in present else own
            for own, usual in ((source.user_column, "user_id"), (source.time_columns[0], "timestamp"))
        )
        form = FileFormat(timezone=source.timezone, date_order=source.date_order, time_format=source.time_format)
        with self._reading(events) as (db, _):
            return join_vectors(labels, user, time, form, lambda users, times: self._vectors(db, users, times, wide))

    def describe(self) -> pl.DataFrame:
        """One row for each dimension: its wide `column`, its `name`, its `part` of the model and leading `terms`.

        >>> model.describe().shape
        (16, 4)
        """
        return dimensions_frame(self._fitted().dimensions())

    def save(self, path: str | Path) -> None:
        """Write the model to a folder, as safetensors, Parquet and JSON.

        >>> model.save(folder)
        >>> tasa.Embedder.load(folder).transform(events).equals(model.transform(events))
        True
        """
        folder, fitted = Path(path), self._fitted()
        if folder.exists() and not (folder / _PARAMETERS).exists() and (folder.is_file() or any(folder.iterdir())):
            raise TasaError(f"{folder} holds something else. Save the model to a folder of its own.")
        write_json(folder / _PARAMETERS, {"parameters": self.get_params(), "memory": asdict(self.memory_)})
        fitted.save(folder)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """A model that `save` wrote."""
        if not (folder := Path(path)).joinpath(_PARAMETERS).is_file():
            raise TasaError(f"{folder} holds no model that `Embedder.save` wrote.")
        fitted, saved = FittedModel.load(folder), read_json(folder / _PARAMETERS, None)
        embedder = cls(**saved["parameters"])
        embedder.fitted_, embedder.memory_ = fitted, SourceMemory(**saved["memory"])
        return embedder

    def _given(self, names: set[str]) -> dict[str, Any]:
        return {name: value for name, value in self.get_params().items() if name in names and value is not None}

    def _source(self) -> Source:
        return validated(Source, self._given(_SOURCE), "Bad argument")

    def _settings(self) -> Settings:
        given = self.get_params()
        return Settings(
            model=validated(ModelSettings, {**self._given(_MODEL), "name": given["model"]}, "Bad argument"),
            vocabulary=changed(VocabularySettings(), size=given["vocabulary_size"], min_users=given["min_users"]),
            training=changed(TrainingSettings(), window_days=given["window_days"]),
        )

    def _instant(self, as_of: str | date) -> int:
        return clock.refuse_future(parse_instant(as_of, "as_of", self._source().timezone))

    def _fitted(self) -> FittedModel:
        if not hasattr(self, "fitted_"):
            raise NotFitted("This Embedder is not fitted yet. Call `fit` or `fit_transform` first.")
        return self.fitted_

    def _fit(self, db: Database, memory: SourceMemory, as_of: str | date | None) -> TrainingData:
        until = _after_body(db) if as_of is None else self._instant(as_of)
        recipe = Recipe.of(self._settings(), {DEFAULT_SOURCE: self._source()}, until)
        try:
            self.fitted_: FittedModel = fit_model(recipe, data := training_data(db, recipe, None))
        except TasaError as error:
            raise TasaError(re.sub(_SETTINGS_IN_WORDS, r"`\1=`", str(error))) from None
        self.memory_: SourceMemory = memory
        return data

    def _end_of(self, db: Database) -> int:
        """Stragglers can be told only in a whole log, which is a frame of about the fitted size."""
        (totals,), fitted = db.table("source_totals").to_pylist(), self.fitted_
        is_a_log = totals["events"] >= fitted.vocabulary.events / 2
        end = _after_body(db) if is_a_log else min(totals["newest"] + 1, clock.now())
        return max(end, fitted.metadata.recipe.until)

    def _vectors(
        self, db: Database, users: pl.Series, times: Array | int, wide: bool, built: list[UserTrails] | None = None
    ) -> pl.DataFrame:
        vectors = vectors_at(db, self.fitted_, users, np.broadcast_to(times, len(users)), built)
        return vectors.frame(users, None, wide=wide).drop("model_version", "last_event_at")

    @contextmanager
    def _reading(self, events: Frame, fresh: SourceMemory | None = None) -> Iterator[tuple[Database, pl.Series]]:
        """A database whose `events` are those that ingest would store, and their users.

        Fitting passes a `fresh` memory, which learns the attributes' kinds and the order of the dates.
        """
        self._settings()  # a bad argument is refused before the long work
        needed = [] if fresh else self._fitted().vocabulary.attributes
        memory = fresh or copy.deepcopy(self.memory_)
        reader = SourceReader(DEFAULT_SOURCE, self._source(), memory, as_argument, [FrameInput(to_polars(events))])
        reader.stage(Stager())
        delivery = _accepted(reader, [] if fresh else self.fitted_.attributes)
        reader.before_commit(0)
        schema = schema_with([*delivery.stored_columns, *needed])
        users = pl.Series(pa.chunked_array([c for part in delivery.staged for c in part["user_id"].chunks]).unique())
        with Database() as db:
            parts = delivery.staged
            if any(part["event_id"].null_count < len(part) for part in parts):
                db.view_parts("events", [], schema)
                Merge(db, reader.read, [], None).run(None, 0)
                parts = [new_events(db, 0).read_all()]
            db.view_parts("events", parts, schema)
            yield db, users


def _accepted(reader: SourceReader, needed: list[str]) -> Delivery:
    """The frame's delivery, if it passes the checks and has the `needed` attributes. What was left out is logged."""
    (delivery,) = reader.read.values()
    check_deliveries([delivery], EventSettings())
    reasons = ", ".join(f"{count:,}: {reason}" for reason, count in delivery.rejected.most_common())
    if delivery.refusal or not delivery.events:
        raise BadFile(delivery.origin, delivery.refusal or f"it holds no events. {reasons}".strip())
    present = set(map(plain, delivery.columns))
    standard = {
        "value": reader.source.value_column or "",
        **dict(zip(CATEGORIES, reader.source.category_column, strict=False)),
    }
    for name in (standard.get(column) or column.partition("__")[2] for column in needed):
        if plain(name) not in present:
            raise BadFile(delivery.origin, f"it lacks the column {name!r}, which the model was fitted on.")
    for what, counts in (("Rows left out", delivery.rejected), ("Values left blank", delivery.findings.blanked)):
        if counts:
            log.warning("%s: %s.", what, ", ".join(f"{name} ({count:,})" for name, count in counts.items()))
    return delivery


def _after_body(db: Database) -> int:
    if (body := find_body(db, clock.now())) is None:
        raise TasaError("Every event is dated in the future. Check `timezone=`.")
    if body.stragglers:
        log.warning("Left out %s dated long after the others. See `as_of=`.", counted(body.stragglers, "event"))
    return body.end + 1
