"""Errors that are addressed to the user."""


class TasaError(Exception):
    """Something the user can put right. The message names the cause, and is shown without a traceback."""


class NothingStored(TasaError):
    def __init__(self) -> None:
        super().__init__("No events are stored yet. Run `tasa ingest FILES` first.")


class NothingPublished(TasaError):
    def __init__(self, home: object) -> None:
        super().__init__(
            f"There are no embeddings yet in {home}. Run `tasa run FILES`, or the tasa_weekly_retrain DAG."
        )


class SpaceChanged(TasaError):
    """The published vectors are not in the space that the reader pinned."""


class BadFile(TasaError):
    """A file that cannot be read as a whole."""

    def __init__(self, path: object, reason: str) -> None:
        super().__init__(f"{path}: {reason}")
        self.reason = reason


class NotFound(TasaError):
    """The user or the activity that a search should start from is not known."""


class DamagedModel(TasaError):
    """A model's files do not match their checksums."""


class TrackingFailed(TasaError):
    """MLflow did not answer, or refused. Unlike the others, this may pass by itself."""
