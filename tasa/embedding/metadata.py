"""What is known about a trained model without loading its weights."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import TypeAdapter, ValidationError

from tasa.config import Settings, Source
from tasa.core.clock import DAY, EARLIEST
from tasa.core.errors import DamagedModel
from tasa.core.files import read_json, sha256_of, write_json
from tasa.core.idle import IdleCurves
from tasa.core.options import DEFAULT_MODEL, Dimension, Options
from tasa.models import model_class

_METADATA, _CHECKSUMS = "model.json", "checksums.json"


@dataclass(frozen=True)
class Recipe:
    """All the settings that decide what is learned from the events before `until`."""

    name: str
    options: Options
    vocabulary_size: int
    min_users: int
    window_days: float | None
    until: int
    min_events: int = 1
    stripped: dict[str, bool] = field(default_factory=dict)  # by source; empty in the models of 0.2.0 and before
    timezones: dict[str, str] = field(default_factory=dict)  # by source
    rereadings: int = 0  # how often a source had been reloaded under other settings

    @staticmethod
    def of(
        settings: Settings, sources: Mapping[str, Source], until: int, champion: tuple[str, int] | None = None
    ) -> Recipe:
        """Unless the settings say otherwise, the model and its size stay those of the `champion`."""
        name = settings.model.name or (champion[0] if champion else DEFAULT_MODEL)
        size = {"dimensions": champion[1]} if champion and champion[0] == name else {}
        return Recipe(
            name=name,
            options=settings.model.options({**model_class(name).defaults, **size}),
            vocabulary_size=settings.vocabulary.size,
            min_users=settings.vocabulary.min_users,
            window_days=settings.training.window_days,
            until=until,
            min_events=settings.vocabulary.min_events,
            stripped={name: source.strip_personal_data for name, source in sources.items()},
            timezones={name: source.timezone for name, source in sources.items()},
        )

    @property
    def since(self) -> int:
        return self.until - int(self.window_days * DAY) if self.window_days else EARLIEST


@dataclass(frozen=True)
class ModelMetadata:
    recipe: Recipe
    idle: IdleCurves
    space: str  # vectors of two models can stand in for each other if this is the same
    history: dict[str, Any] = field(default_factory=dict)  # the losses of each epoch
    run_id: str = ""  # in MLflow
    tie_breakers: list[str] = field(default_factory=list)  # the attributes that its events had: they order ties in time
    dimensions: list[Dimension] = field(default_factory=list)

    def save(self, folder: Path) -> None:
        """The metadata is written last, with checksums of all that lies beside it."""
        write_json(folder / _METADATA, asdict(self))
        write_json(folder / _CHECKSUMS, _checksums(folder))

    @staticmethod
    def load(folder: Path) -> ModelMetadata:
        try:
            expected, found = read_json(folder / _CHECKSUMS, {_CHECKSUMS: "missing"}), _checksums(folder)
            damaged = [name for name in expected if found.get(name) != expected[name]]
            if not damaged:
                return TypeAdapter(ModelMetadata).validate_python(read_json(folder / _METADATA, None))
        except (ValueError, ValidationError):
            damaged = [_CHECKSUMS]
        raise DamagedModel(f"The model file {folder / damaged[0]} is damaged or missing.")


def _checksums(folder: Path) -> dict[str, str]:
    files = (path for path in folder.glob("[!.]*") if path.name != _CHECKSUMS)
    return {path.name: sha256_of(path) for path in files}


def dimensions_frame(dimensions: Sequence[Dimension]) -> pl.DataFrame:
    rows = [(f"embedding_{place}", one.name, one.part, one.terms) for place, one in enumerate(dimensions)]
    schema: Any = {"column": pl.String, "name": pl.String, "part": pl.String, "terms": pl.List(pl.String)}
    return pl.DataFrame(rows, schema, orient="row")
