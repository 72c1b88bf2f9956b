"""Calibration, and how the simulator's figures have moved from decision to decision."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

from simgate.gate.validity.records import TaskValidity
from simgate.report.figures import BLUE, GREY, ORANGE, RED, drawing, saved

MOST_TASKS = 24
Trend = Sequence[tuple[date, Mapping[str, float]]]
"""The oldest first."""


def draw_validity(tasks: Sequence[TaskValidity], trend: Trend, kind: str) -> bytes:
    panels = len(tasks := tasks[:MOST_TASKS]) + (len(trend) > 1)
    columns = min(panels, 3)
    with drawing(4.6 * columns, 3.8 * math.ceil(panels / columns)) as figure:
        for place, task in enumerate(tasks, 1):
            _calibration(figure.add_subplot(math.ceil(panels / columns), columns, place), task)
        if len(trend) > 1:
            _trend(figure.add_subplot(math.ceil(panels / columns), columns, panels), trend)
        return saved(figure, kind)


def _calibration(axes: Any, task: TaskValidity) -> None:
    dots = [(c.sim[0] / c.sim[1], c.real[0] / c.real[1]) for c in task.compared] or [
        (p.sim, p.real) for p in task.points
    ]
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    label = "a checkpoint in a stratum" if task.compared else "a checkpoint"
    axes.plot([x for x, _ in dots], [y for _, y in dots], "o", color=GREY, alpha=0.6, markersize=4, label=label)
    bins = task.calibration
    axes.plot(
        [one.sim for one in bins], [one.real for one in bins], "o-", color=BLUE, label="pooled, with its 95% interval"
    )
    for one in (one for one in bins if one.interval):
        axes.plot([one.sim] * 2, one.interval, color=BLUE, linewidth=1.2)
    labels = {
        "xlabel": f"{task.measure} in the simulator",
        "ylabel": f"{task.measure} in {'synthetic ' * task.synthetic}trials",
    }
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), **labels)
    axes.set_title(textwrap.shorten(f"Calibration: {task.task}", 50, placeholder=" ..."), loc="left")
    axes.legend(loc="best")


def _trend(axes: Any, trend: Trend) -> None:
    for key, label, colour in (("pearson", "Pearson", BLUE), ("mmrv", "MMRV", RED), ("gap", "gap", ORANGE)):
        axes.plot([figures.get(key, math.nan) for _, figures in trend], "o-", color=colour, markersize=3, label=label)
    ticks = sorted({0, len(trend) // 2, len(trend) - 1})
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.set(xticks=ticks, xticklabels=[str(trend[tick][0]) for tick in ticks], xlabel="decision")
    axes.set_title(f"The last {len(trend)} decisions", loc="left")
    axes.legend(loc="best")
