"""A registered model as MLflow loads it: events in, one row per user out. It needs no home."""

from pathlib import Path
from typing import Any

import polars as pl
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext

from tasa.core.errors import TasaError
from tasa.embedding.fitted import FittedModel
from tasa.embedding.frames import embed_events
from tasa.ingest.times import parse_instant


class EmbedEvents(PythonModel):
    _skip_type_hint_validation = True  # ingest's own reader judges the input

    def load_context(self, context: PythonModelContext) -> None:
        self.fitted = FittedModel.load(Path(context.artifacts["model"]))

    def predict(self, context: Any, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        """Takes a pandas frame with the columns of `tasa export events`, and optionally `as_of`, one time for all."""
        events = pl.DataFrame(model_input)
        cut = "as_of" in events.columns
        if cut and events["as_of"].n_unique() != 1:
            raise TasaError("`as_of` must hold one time for all events.")
        as_of = parse_instant(events["as_of"][0], "as_of") if cut else self.fitted.metadata.recipe.until
        users, vectors = embed_events(self.fitted, events, as_of, cut=cut)
        return vectors.frame(users, None).drop("model_version").to_pandas()


set_model(EmbedEvents())
