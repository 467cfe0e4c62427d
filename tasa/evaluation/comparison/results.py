"""Everything that one comparison found, and the means over tasks that its tables and plots show."""

from __future__ import annotations

from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from tasa.embedding.metadata import Recipe

METRICS = {
    "accuracy": "Accuracy",
    "bleu_1": "BLEU-1",
    "bleu_2": "BLEU-2",
    "rouge_1": "ROUGE-1",
    "rouge_2": "ROUGE-2",
    "rouge_w": "ROUGE-w",
}
BASELINE, RIVALS = "SB", ("DR", "SB+DR")  # the systems of the scarce-label experiment
MODE_NAMES = {"teacher_forced": "teacher-forced", "free_running": "free-running"}


@dataclass(frozen=True)
class ComparedModel:
    name: str
    recipe: Recipe
    fit_seconds: float
    fit_cpu_seconds: float  # summed over threads
    history: dict[str, Any]
    reconstruction: dict[str, dict[str, float]]  # by mode; empty for a model that has no decoder


@dataclass(frozen=True)
class Result:
    """Means over the folds."""

    auc: float
    seconds: float


@dataclass(frozen=True)
class TaskAucs:
    task: str
    rows: int  # that were scored
    positives: int
    margin: float  # of the best AUC
    systems: dict[str, Result]


@dataclass(frozen=True)
class ScarceAucs:
    """One task at one number of training labels. AUCs are means over the folds."""

    task: str
    labels: int
    all_labels: bool  # the task has no more to give
    auc: dict[str, float]  # each fold takes the size that does best on its validation rows
    chosen_sizes: dict[str, list[int]]  # by fold
    auc_by_size: dict[str, dict[int, float]]


@dataclass(frozen=True)
class ScarceMean:
    """Over the tasks that reach one number of labels, or over those that were given all that they have."""

    labels: str
    tasks: int
    auc: dict[str, float]
    auc_by_size: dict[str, dict[int, float]]


@dataclass(frozen=True)
class Comparison:
    trained_until: str
    activities: int
    models: list[ComparedModel]
    auc: list[TaskAucs] = field(default_factory=list)
    scarce: list[ScarceAucs] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)

    @property
    def autoencoders(self) -> list[ComparedModel]:
        return [model for model in self.models if model.reconstruction]

    @property
    def mean_auc(self) -> dict[str, Result]:
        return {
            system: Result(
                fmean(task.systems[system].auc for task in self.auc),
                fmean(task.systems[system].seconds for task in self.auc),
            )
            for system in (self.auc[0].systems if self.auc else ())
        }

    @property
    def mean_scarce(self) -> list[ScarceMean]:
        groups: dict[str, list[ScarceAucs]] = {}
        for row in sorted(self.scarce, key=lambda row: (row.all_labels, row.labels)):
            groups.setdefault("all" if row.all_labels else str(row.labels), []).append(row)
        return [
            ScarceMean(
                labels,
                len(rows),
                {system: fmean(row.auc[system] for row in rows) for system in rows[0].auc},
                {
                    rival: {size: fmean(row.auc_by_size[rival][size] for row in rows) for size in sizes}
                    for rival in RIVALS
                    for sizes in [rows[0].auc_by_size[rival]]
                },
            )
            for labels, rows in groups.items()
        ]
