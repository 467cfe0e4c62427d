"""A registered model as MLflow loads it: events in, one row per user out. It needs no home."""

from collections.abc import Callable
from pathlib import Path

from tasa.core.errors import TasaError
from tasa.embedding.fitted import FittedModel
from tasa.embedding.frames import embed_events
from tasa.ingest.frames import Frame, to_polars
from tasa.ingest.times import parse_instant


def load(folder: str) -> Callable[[Frame], Frame]:
    """The one function that a registered model imports. It gives the model's `predict`."""
    fitted = FittedModel.load(Path(folder))

    def predict(frame: Frame) -> Frame:
        """Takes the columns of `tasa export events`, and optionally `as_of`, one time for all."""
        events = to_polars(frame)
        cut = "as_of" in events.columns
        if cut and events["as_of"].n_unique() != 1:
            raise TasaError("`as_of` must hold one time for all events.")
        as_of = parse_instant(events["as_of"][0], "as_of") if cut else fitted.metadata.recipe.until
        users, vectors = embed_events(fitted, events, as_of, cut=cut)
        return vectors.frame(users, None).drop("model_version").to_pandas()

    return predict
