"""Errors that are addressed to the user."""

from collections.abc import Sequence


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


class AmbiguousDates(BadFile):
    """A file whose dates can be read day first or month first."""


class NotFound(TasaError):
    """The user or the activity that a search should start from is not known."""


class DamagedModel(TasaError):
    """A model's files do not match their checksums."""


class TransientError(TasaError):
    """A failure that may pass by itself, so the step is worth retrying."""


class TrackingFailed(TransientError):
    """MLflow did not answer, or refused."""


class Conflict(TransientError):
    """Another writer committed first, or erased files that were being read."""

    def __init__(self) -> None:
        super().__init__("Another run changed the tables while this one was using them. Run it again.")


def raise_if_any(problems: Sequence[str]) -> None:
    """For a step that finishes what it can, and then fails for what it could not."""
    if problems:
        raise TasaError("\n".join(problems))


def explain_failure(error: Exception) -> str | None:
    """The message for the user, or None for what can only be a bug, whose traceback is worth having."""
    if isinstance(error, TasaError):
        return str(error)
    # Each library wraps a full disk in an error of its own.
    if any(words in str(error) for words in ("No space left", "disk is full", "quota exceeded", "File too large")):
        return "The disk is full. What was published is intact: make room, and run the command again."
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}." if error.filename else str(error)
    return None
