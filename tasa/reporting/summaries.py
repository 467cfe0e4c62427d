"""What each step did. The command line prints these as JSON, so their fields are public."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tasa.core import clock
from tasa.core.wording import counted

if TYPE_CHECKING:
    from tasa.store.embeddings import Publication

_NAMED_FILES = 20


@dataclass(frozen=True)
class IngestSummary:
    files: int
    rows: int
    stored: int
    already_held: int
    corrected: int
    forgotten: int
    expired: int
    rejected: dict[str, int]  # rows, by reason
    events: int  # in the table now
    users: int
    events_version: int
    rejected_before: int = 0  # the rows left out of files that an earlier ingest read, which `rejected` lacks
    deleted: int = 0  # stored events whose rows were changed or deleted in their table
    taken_back: int = 0  # stored rows that turned out to be the cut-off end of a file
    stragglers: int = 0  # in the table now: events that lie beyond the body of the log
    stripped: dict[str, int] = field(default_factory=dict)  # values that lost personal data, by its kind
    empty: list[str] = field(default_factory=list)  # files that brought no events
    blanked: dict[str, int] = field(default_factory=dict)  # attribute values that could not be read, by column
    unused_columns: list[str] = field(default_factory=list)  # of the new files
    absent_columns: list[str] = field(default_factory=list)  # attributes that a new file lacked
    refused: list[str] = field(default_factory=list)  # one message for each file
    held_back: int = 0  # those of the refused that `accept` would store
    warnings: list[str] = field(default_factory=list)
    rejected_rows_file: str | None = None
    data_docs: str | None = None

    @property
    def problems(self) -> list[str]:
        count = f"{len(self.refused)} files were" if len(self.refused) > 1 else "1 file was"
        more = [f"… and {len(self.refused) - _NAMED_FILES} more"] * (len(self.refused) > _NAMED_FILES)
        return [f"{count} refused and not stored:", *self.refused[:_NAMED_FILES], *more] if self.refused else []


@dataclass(frozen=True)
class EmbedSummary:
    published: bool
    message: str
    model_version: int
    space: str
    as_of: str
    statistics: dict[str, Any] = field(default_factory=dict)

    @staticmethod
    def of(publication: Publication, message: str = "") -> EmbedSummary:
        as_of, statistics = clock.iso(publication.as_of), publication.statistics
        users = counted(statistics["users"], "user")
        message += f"Embedded {users} with version {publication.model_version}, as of {as_of}."
        return EmbedSummary(True, message, publication.model_version, publication.space, as_of, statistics)


@dataclass(frozen=True)
class TrainSummary:
    version: int
    model: str
    space: str
    promoted: bool
    reason: str
    as_of: str
    metrics: dict[str, float] = field(default_factory=dict)
    new_space_gain: float | None = None  # in probe AUC, if a space of its own would be clearly better
    embedding: EmbedSummary | None = None


@dataclass(frozen=True)
class EvaluationSummary:
    model_version: int
    model: str
    as_of: str
    baseline: str
    tasks: list[dict[str, Any]]
    notes: list[str]
    refused: list[str]
    report: str  # the path of the HTML page
    headlines: dict[str, dict[str, str]]  # the answer to each question, over all tasks
    served: list[dict[str, Any]]  # the figures of versions whose first label window has finished since the last run


@dataclass(frozen=True)
class PredictSummary:
    task: str
    measure: str
    days: float
    model_version: int
    as_of: str
    users: int
    back_test: dict[str, Any]


@dataclass(frozen=True)
class ForgetSummary:
    """It holds no id, since it goes into logs."""

    listed: int  # distinct ids
    users: int  # of those, the ones who were found and erased
    events: int
    unmatched: list[str]  # the entries that matched nobody, such as "line 3" of the file or "argument 1"
    listed_before: int  # of the ids that matched nobody, the ones that an earlier run was given too


SIDES = {  # the headings of each question's figures
    "replace": ("Features", "Vectors", "Difference"),
    "add": ("Without", "With", "Lift"),
    "add_to_automatic": ("Without", "With", "Lift"),
}


def gain_of(task: Mapping[str, Any], question: str) -> dict[str, Any]:
    """A task's figures for one question. Those of the lift stand in the task itself, under their own names."""
    own = {"before": "without", "after": "with", "gain": "lift", "low": "low", "high": "high", "answer": "answer"}
    return {key: task.get(name) for key, name in own.items()} if question == "add" else task[question]
