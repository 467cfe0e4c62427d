"""Loading a registered model version."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tasa.core.errors import DamagedModel, TasaError
from tasa.core.progress import log
from tasa.embedding.metadata import ModelMetadata
from tasa.store.home import Home, keep_model, model_folder

if TYPE_CHECKING:
    from tasa.embedding.fitted import FittedModel


@dataclass
class ModelVersion:
    """Loads the model when it is first needed. Sent to a worker, it loads there, from its safetensors."""

    home: Home
    version: int

    @cached_property
    def fitted(self) -> FittedModel:
        return load_model(self.home, self.version)

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelVersion, (self.home, self.version)


def load_model(home: Home, version: int) -> FittedModel:
    """From the home's copy. If that is damaged, it is restored from the registry first."""
    from tasa.embedding.fitted import FittedModel

    try:
        return FittedModel.load(model_folder(home, version))
    except DamagedModel as damage:
        from tasa.registry.tracking import Tracker

        was_dropped = not model_folder(home, version).exists()
        try:
            with home.scratch() as scratch:
                ModelMetadata.load(copy := Tracker(home).download(version, scratch))
                keep_model(home, version, copy)
        except TasaError as error:
            raise DamagedModel(
                f"{damage} The registry could not restore it ({error}) "
                "Stored vectors can still be read. Run `tasa rollback`, or `tasa train --new-space`."
            ) from None
        if not was_dropped:
            log.warning("%s It was restored from the registry.", damage)
        return FittedModel.load(model_folder(home, version))
