"""The comparison as the papers' tables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from statistics import fmean
from typing import NamedTuple

from tasa.evaluation.comparison.results import BASELINE, METRICS, MODE_NAMES, RIVALS, Comparison
from tasa.evaluation.comparison.supervised import linear_name
from tasa.reporting import console
from tasa.reporting.pages import render

_TASKS_ACROSS = 8


class TextTable(NamedTuple):
    headers: list[str]
    rows: list[list[str]]
    title: str


def tables(comparison: Comparison) -> Iterator[TextTable]:
    if comparison.autoencoders:
        yield from (_reconstruction(comparison, mode) for mode in MODE_NAMES)
    if comparison.auc:
        yield from _auc(comparison)
    if comparison.scarce:
        yield _scarce_labels(comparison)
        yield _embedding_size(comparison)


def _reconstruction(comparison: Comparison, mode: str) -> TextTable:
    models = comparison.autoencoders
    rows = [
        [model.name, *(f"{model.reconstruction[mode][metric]:.4f}" for metric in METRICS), f"{model.fit_seconds:.1f}"]
        for model in models
    ]
    title = f"Reconstruction of {models[0].reconstruction[mode]['trails']:,} held-out trails, {MODE_NAMES[mode]}"
    return TextTable(["Model", *METRICS.values(), "Fit (s)"], rows, title)


def _auc(comparison: Comparison) -> Iterator[TextTable]:
    once = {linear_name(model.name): f"{model.fit_seconds:.1f}" for model in comparison.models}
    means = comparison.mean_auc
    for first in range(0, len(comparison.auc), _TASKS_ACROSS):
        tasks = comparison.auc[first : first + _TASKS_ACROSS]
        rows = [[system, *(f"{task.systems[system].auc:.4f}" for task in tasks)] for system in means]
        rows.append(["95% margin", *(f"{task.margin:.4f}" for task in tasks)])
        yield TextTable(["System", *(task.task for task in tasks)], rows, "AUC on each task")
    rows = [[system, f"{mean.auc:.4f}", once.get(system, ""), f"{mean.seconds:.2f}"] for system, mean in means.items()]
    headers = ["System", "Mean AUC", "Embedding's fit (s)", "Fit per task (s)"]
    yield TextTable(headers, sorted(rows, key=lambda row: row[1], reverse=True), "Mean AUC and cost, best first")


def _scarce_labels(comparison: Comparison) -> TextTable:
    lines = [(row.task, f"{row.labels:,}", row.auc) for row in comparison.scarce]
    if len(comparison.auc) > 1:
        lines += [(f"Mean of {mean.tasks}", mean.labels, mean.auc) for mean in comparison.mean_scarce]
    rows = [
        [
            task,
            labels,
            f"{auc[BASELINE]:.4f}",
            *(cell for rival in RIVALS for cell in (f"{auc[rival]:.4f}", f"{auc[rival] - auc[BASELINE]:+.4f}")),
        ]
        for task, labels, auc in lines
    ]
    headers = ["Task", "Labels", BASELINE, *(header for rival in RIVALS for header in (rival, "Lift"))]
    return TextTable(headers, rows, "AUC with scarce labels: one-hot activities (SB), cbow (DR), and both")


def _embedding_size(comparison: Comparison) -> TextTable:
    rows = [
        [rival, mean.labels, *(f"{auc - mean.auc[BASELINE]:+.4f}" for auc in mean.auc_by_size[rival].values())]
        for rival in RIVALS
        for mean in comparison.mean_scarce
    ]
    sizes = map(str, comparison.scarce[0].auc_by_size[RIVALS[0]])
    return TextTable(["System", "Labels", *sizes], rows, f"Mean AUC minus that of {BASELINE}, by the embedding's size")


def winner(comparison: Comparison) -> tuple[str, str]:
    """The best system, and how sure that is."""
    if not comparison.auc:
        scored = [(m.reconstruction["free_running"]["accuracy"], m.name) for m in comparison.autoencoders]
        return (max(scored)[1], "rebuilds trails most accurately.") if scored else ("No winner.", "Nothing was scored.")
    (best, name), *others = sorted(((mean.auc, name) for name, mean in comparison.mean_auc.items()), reverse=True)
    grounds = f"has the best mean AUC, {best:.3f}."
    for second, rival in others[:1]:
        is_clear = best - second > fmean(task.margin for task in comparison.auc)
        grounds += (
            f" {rival} follows with {second:.3f}, which is {'beyond' if is_clear else 'within'} the margin of error."
        )
    return name, grounds


def comparison_page(comparison: Comparison, pictures: Iterable[str]) -> str:
    shown = sorted(tables(comparison), key=lambda table: not table.title.startswith("Mean AUC and"))
    return render("comparison.html", comparison=comparison, winner=winner(comparison), tables=shown, pictures=pictures)


def show_comparison(comparison: Comparison) -> None:
    for table in tables(comparison):
        console.table(*table)
    for note in comparison.notes:
        console.line(note)
    console.line(" ".join(winner(comparison)))
    console.line(f"Report: {comparison.files[0]}. The plots and every figure are beside it.")
