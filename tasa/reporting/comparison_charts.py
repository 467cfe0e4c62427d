"""The comparison as pictures. Task names are the user's text, and are never read as mathtext."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tasa.evaluation.comparison.results import METRICS, MODE_NAMES, Comparison
from tasa.evaluation.comparison.scarce import BASELINE, RIVALS

_PANELS_ACROSS = 3
_MOST_TASKS = 23
_TITLE_LENGTH = 40


def draw(comparison: Comparison, folder: Path) -> list[Path]:
    """One picture for each table that the comparison has."""
    pictures = {
        "reconstruction": (_reconstruction, comparison.autoencoders),
        "auc": (_auc, comparison.auc),
        "scarce_labels": (_scarce_labels, comparison.scarce),
        "embedding_size": (_embedding_size, comparison.scarce),
    }
    paths = []
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for name, (picture, content) in pictures.items():
            if content:
                paths.append(folder / f"{name}.png")
                picture(comparison).savefig(paths[-1], dpi=110)
    return paths


def _panels(title: str, names: Sequence[str], *, share_y: bool = False) -> tuple[Figure, list[Axes]]:
    across = min(len(names), _PANELS_ACROSS)
    down = -(-len(names) // across)
    figure = Figure(figsize=(2 + 4.2 * across, 0.5 + 3.4 * down), layout="constrained")
    figure.suptitle(title)
    axes = list(figure.subplots(down, across, squeeze=False, sharey=share_y).flat)
    for spare in axes[len(names) :]:
        spare.remove()
    for panel, name in zip(axes, names, strict=False):
        text = "".join(letter if letter.isprintable() else " " for letter in name)
        panel.set_title(text if len(text) <= _TITLE_LENGTH else f"{text[: _TITLE_LENGTH - 1]}…", fontsize=10)
        panel.grid(alpha=0.3)
        panel.set_axisbelow(True)
    return figure, axes[: len(names)]


def _reconstruction(comparison: Comparison) -> Figure:
    figure, axes = _panels("Reconstruction of held-out trails", list(MODE_NAMES.values()), share_y=True)
    models, places = comparison.autoencoders, np.arange(len(METRICS))
    width = 0.8 / len(models)
    for panel, mode in zip(axes, MODE_NAMES, strict=True):
        for index, model in enumerate(models):
            scores = [model.reconstruction[mode][metric] for metric in METRICS]
            panel.bar(places - 0.4 + index * width, scores, width, align="edge", label=model.name)
        panel.set_xticks(places, list(METRICS.values()), fontsize=8)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    return figure


def _auc(comparison: Comparison) -> Figure:
    panels = [(task.task, task.systems, task.margin) for task in comparison.auc[:_MOST_TASKS]]
    if len(comparison.auc) > 1:
        panels.insert(0, (f"Mean of {len(comparison.auc)} tasks", comparison.mean_auc, 0.0))
    figure, axes = _panels("AUC, with the 95% margin of each task", [name for name, _, _ in panels], share_y=True)
    for panel, (_, systems, margin) in zip(axes, panels, strict=True):
        panel.errorbar([result.auc for result in systems.values()], list(systems), xerr=margin, fmt="o", ecolor="0.7")
    axes[0].invert_yaxis()
    return figure


def _scarce_labels(comparison: Comparison) -> Figure:
    tasks = [task.task for task in comparison.auc[:_MOST_TASKS]]
    figure, axes = _panels("AUC against the number of training labels", tasks)
    for panel, task in zip(axes, tasks, strict=True):
        rows = [row for row in comparison.scarce if row.task == task]
        for system in (BASELINE, *RIVALS):
            panel.plot([row.labels for row in rows], [row.auc[system] for row in rows], "o-", label=system)
        _log_axis(panel, [row.labels for row in rows], "Training labels")
    axes[0].legend()
    return figure


def _embedding_size(comparison: Comparison) -> Figure:
    figure, axes = _panels(f"AUC minus that of {BASELINE}, against the embedding's size", RIVALS, share_y=True)
    for panel, rival in zip(axes, RIVALS, strict=True):
        for row in comparison.mean_scarce:
            aucs = row.auc_by_size[rival]
            gains = [auc - row.auc[BASELINE] for auc in aucs.values()]
            panel.plot(list(aucs), gains, "o-", label=f"{row.labels} labels")
        panel.axhline(0, color="black", linewidth=0.8)
        _log_axis(panel, list(aucs), "Dimensions")
    axes[0].legend()
    return figure


def _log_axis(panel: Axes, ticks: Sequence[int], label: str) -> None:
    panel.set_xscale("log")
    panel.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    panel.minorticks_off()
    panel.set_xlabel(label)
