"""Charts: inline images for the pages, and the pictures of `tasa compare`."""

from __future__ import annotations

import base64
import io
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tasa.core.trails import Array
from tasa.evaluation.comparison.results import BASELINE, METRICS, MODE_NAMES, RIVALS, Comparison

ACCENT, GREY = "#3b82f6", "#7b8698"  # both show on a light page and on a dark one
_STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",  # the browser draws the text, and has fonts for every script
    "svg.hashsalt": "tasa",
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], GREY),
}
_DRAWING = threading.Lock()  # the style is global to the process
COLOURS = [to_hex(colormaps["tab10"](index)) for index in range(10)]
_PANELS_ACROSS = 3
_MOST_TASKS = 23
_TITLE_LENGTH = 40


@dataclass
class Chart:
    axes: Axes
    uri: str = ""


@contextmanager
def _house_style() -> Iterator[None]:
    """Users' text is never read as mathtext or TeX."""
    with _DRAWING, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def _label(name: str) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in name).lstrip("_")
    return text if len(text) <= _TITLE_LENGTH else f"{text[: _TITLE_LENGTH - 1]}…"


@contextmanager
def _chart(width: float, height: float, x: str = "", y: str = "") -> Iterator[Chart]:
    """Once the block has drawn on it, the chart has its `uri`."""
    with _house_style():
        figure = Figure((width, height), layout="constrained")
        yield (chart := Chart(figure.add_subplot(xlabel=x, ylabel=y)))
        if chart.axes.get_legend_handles_labels()[0]:
            chart.axes.legend(fontsize=9)
        chart.uri = _inline(figure)


def _inline(figure: Figure) -> str:
    figure.savefig(image := io.BytesIO(), format="svg", transparent=True, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def label_curve(task: Mapping[str, Any]) -> str:
    with _chart(3.1, 2.6, y=task["metric"]) as chart:
        counts = [point["labels"] for point in task["curve"]]
        for side, colour in (("vectors", ACCENT), ("features", GREY)):
            chart.axes.plot(counts, [point[side] for point in task["curve"]], "o-", color=colour, label=side)
        _log_axis(chart.axes, counts, "Labels")
    return chart.uri


def roc(task: Mapping[str, Any]) -> str:
    with _chart(3.1, 3.1, "False positive rate", "True positive rate") as chart:
        chart.axes.plot([0, 1], [0, 1], ":", color=GREY, linewidth=1)
        for side, colour in (("with", ACCENT), ("without", GREY)):
            rates = task[f"roc_{side}"]
            chart.axes.plot(
                np.linspace(0, 1, len(rates)), rates, color=colour, label=f"{side}: {task[f'auc_{side}']:.3f}"
            )
    return chart.uri


def lines(series: Mapping[str, Mapping[int, float | None]], x: str, y: str) -> str:
    with _chart(4.6, 2.8, x, y) as chart:
        for name, points in series.items():
            values = np.array(list(points.values()), float)
            if not np.isnan(values).all():
                chart.axes.plot(list(points), values, marker="o", markersize=3.5, label=_label(name))
        chart.axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return chart.uri


def bars(values: Mapping[str, float], y: str) -> str:
    with _chart(4.6, 2.8, y=y) as chart:
        chart.axes.bar(range(len(values)), list(values.values()), 0.7, color=ACCENT)
        step = -(-len(values) // 5)
        chart.axes.set_xticks(range(0, len(values), step), list(values)[::step])
        chart.axes.set_xlim(-1, max(7, len(values)))
    return chart.uri


def scatter(points: Array, groups: Array) -> str:
    with _chart(4.6, 4.2) as chart:
        chart.axes.scatter(
            points[:, 0], points[:, 1], c=[COLOURS[group % 10] for group in groups], s=9, alpha=0.8, linewidths=0
        )
        chart.axes.set_axis_off()
    return chart.uri


def draw_comparison(comparison: Comparison, folder: Path) -> dict[Path, str]:
    """One picture for each table that the comparison has: as a file, and inline."""
    pictures = {
        "reconstruction": (_reconstruction, comparison.autoencoders),
        "auc": (_auc, comparison.auc),
        "scarce_labels": (_scarce_labels, comparison.scarce),
        "embedding_size": (_embedding_size, comparison.scarce),
    }
    paths = {}
    with _house_style():
        for name, (picture, content) in pictures.items():
            if content:
                (figure := picture(comparison)).savefig(path := folder / f"{name}.png", dpi=110)
                paths[path] = _inline(figure)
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
        panel.set_title(_label(name), fontsize=10)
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
        panel.axhline(0, color=GREY, linewidth=0.8)
        _log_axis(panel, list(aucs), "Dimensions")
    axes[0].legend()
    return figure


def _log_axis(panel: Axes, ticks: Sequence[int], label: str) -> None:
    panel.set_xscale("log")
    panel.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    panel.minorticks_off()
    panel.set_xlabel(label)
