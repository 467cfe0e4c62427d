"""Charts, as images that a page can hold inline."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tasa.core.trails import Array

ACCENT, GREY, GOOD, BAD = "#2563eb", "#8b95a5", "#15803d", "#b91c1c"
COLOURS = [to_hex(colormaps["tab10"](index)) for index in range(10)]


@dataclass
class Chart:
    axes: Axes
    uri: str = ""


@contextmanager
def _chart(width: float, height: float, x: str = "", y: str = "") -> Iterator[Chart]:
    figure = Figure((width, height), layout="constrained")
    chart = Chart(axes := figure.add_subplot())
    axes.set(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(color=GREY, labelsize=9)
    yield chart
    texts = [*axes.get_xticklabels(), *axes.get_yticklabels(), axes.title]
    if axes.get_legend_handles_labels()[0]:
        texts += axes.legend(frameon=False, fontsize=9).get_texts()
    for text in texts:
        text.set_parse_math(False)  # a task's name may hold dollar signs
    figure.savefig(image := io.BytesIO(), format="png", dpi=160, metadata={"Software": None})
    chart.uri = "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def lift_intervals(tasks: Sequence[Mapping[str, Any]]) -> str:
    with _chart(9, 0.8 + 0.36 * len(tasks), "AUC lift, with its 95% interval") as chart:
        chart.axes.axvline(0, color=GREY, linewidth=1)
        for row, task in enumerate(tasks):
            colour = GOOD if task["low"] > 0 else BAD if task["high"] < 0 else GREY
            chart.axes.plot([task["low"], task["high"]], [row, row], color=colour, linewidth=2.5)
            chart.axes.plot(task["lift"], row, "o", color=colour)
        chart.axes.set_yticks(range(len(tasks)), [task["task"][:40] for task in tasks])
        chart.axes.set_ylim(len(tasks) - 0.5, -0.5)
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
                chart.axes.plot(list(points), values, marker="o", markersize=3.5, label=name[:30].lstrip("_"))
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
