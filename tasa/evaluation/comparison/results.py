"""Everything that one comparison found, and the means over tasks that its tables and plots show."""

from __future__ import annotations

from dataclasses import dataclass, field
from statistics import fmean

from tasa.core.errors import TasaError
from tasa.evaluation.comparison.folds import Result
from tasa.evaluation.comparison.inputs import ComparedModel
from tasa.evaluation.comparison.scarce import RIVALS, ScarceAucs
from tasa.evaluation.comparison.supervised import TaskAucs

METRICS = {
    "accuracy": "Accuracy",
    "bleu_1": "BLEU-1",
    "bleu_2": "BLEU-2",
    "rouge_1": "ROUGE-1",
    "rouge_2": "ROUGE-2",
    "rouge_w": "ROUGE-w",
}
MODE_NAMES = {"teacher_forced": "teacher-forced", "free_running": "free-running"}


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

    def raise_if_refused(self) -> None:
        if self.refused:
            raise TasaError("\n".join(self.refused))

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
