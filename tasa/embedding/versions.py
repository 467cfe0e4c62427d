"""Loading a registered model version."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tasa.config import Settings
from tasa.embedding.card import Card
from tasa.errors import DamagedModel, TasaError
from tasa.progress import log
from tasa.store.home import Home
from tasa.store.models import keep_model, model_folder

if TYPE_CHECKING:
    from tasa.embedding.embedder import Embedder


@dataclass
class ModelVersion:
    """Loads the model when it is first needed. Sent to a worker, it loads there, from its safetensors."""

    settings: Settings
    version: int

    @cached_property
    def embedder(self) -> Embedder:
        return load_embedder(self.settings, self.version)

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelVersion, (self.settings, self.version)


def load_embedder(settings: Settings, version: int) -> Embedder:
    """From the home's copy. If that is damaged, it is restored from the registry first."""
    from tasa.embedding.embedder import Embedder

    home = Home(settings.home)
    try:
        return Embedder.load(model_folder(home, version))
    except DamagedModel as damage:
        from tasa.training.tracking import Tracker

        try:
            with home.scratch() as scratch:
                Card.load(copy := Tracker(settings).download(version, scratch))
                keep_model(home, version, copy)
        except TasaError as error:
            raise DamagedModel(
                f"{damage} The registry could not restore it ({error}) "
                "Stored vectors can still be read. Run `tasa rollback`, or `tasa train --new-space`."
            ) from None
        log.warning("%s It was restored from the registry.", damage)
        return Embedder.load(model_folder(home, version))
