"""What is known about a trained model without loading its weights."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from tasa.core.clock import DAY, EARLIEST
from tasa.core.errors import DamagedModel
from tasa.core.files import read_json, sha256_of, write_json
from tasa.core.idle import IdleCurves
from tasa.core.options import Options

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
