"""Plot how well the simulator predicts the trials: its calibration, and its figures from decision to decision."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from datetime import date

from matplotlib.axes import Axes

from simgate.gate.validity.records import FamilyValidity, TaskValidity
from simgate.report.figures import BLUE, GREY, ORANGE, RED, figure_bytes, new_figure

Trend = Sequence[tuple[date, Mapping[str, float]]]
"""The date of each decision, with the numbers of its check on the simulator. The oldest comes first."""

_MAX_TASKS = 24
_MAX_COLUMNS = 3
_TREND_LINES = (("pearson", "Pearson", BLUE), ("mmrv", "MMRV", RED), ("gap", "gap", ORANGE))
"""The key among a check's numbers, the label and the colour of each line."""


def draw_validity(tasks: Sequence[TaskValidity | FamilyValidity], trend: Trend, file_format: str) -> bytes:
    """Return a plot of the calibration of each task or family, and of the trend if it has two decisions or more."""
    tasks = tasks[:_MAX_TASKS]
    has_trend = len(trend) > 1
    panels = len(tasks) + 1 if has_trend else len(tasks)
    columns = min(panels, _MAX_COLUMNS)
    rows = math.ceil(panels / columns)
    with new_figure(4.6 * columns, 3.8 * rows) as figure:
        for number, validity in enumerate(tasks, 1):
            _draw_calibration(figure.add_subplot(rows, columns, number), validity)
        if has_trend:
            _draw_trend(figure.add_subplot(rows, columns, panels), trend)
        return figure_bytes(figure, file_format)


def _draw_calibration(axes: Axes, validity: TaskValidity | FamilyValidity) -> None:
    """Plot the trials against the simulator. A simulator that is calibrated lies on the diagonal."""
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)

    if isinstance(validity, FamilyValidity):
        sim = [gap.sim for gap in validity.task_gaps]
        real = [gap.real for gap in validity.task_gaps]
        label = "a task, over the checkpoints"
    elif validity.compared:
        sim = [_mean(cell.sim) for cell in validity.compared]
        real = [_mean(cell.real) for cell in validity.compared]
        label = "a checkpoint in a stratum"
    else:
        sim = [point.sim for point in validity.points]
        real = [point.real for point in validity.points]
        label = "a checkpoint"
    axes.plot(sim, real, "o", color=GREY, alpha=0.6, markersize=4, label=label)

    pooled_sim = [pooled.sim for pooled in validity.calibration]
    pooled_real = [pooled.real for pooled in validity.calibration]
    axes.plot(pooled_sim, pooled_real, "o-", color=BLUE, label="pooled, with its 95% interval")
    for pooled in validity.calibration:
        if pooled.interval:
            axes.plot([pooled.sim, pooled.sim], pooled.interval, color=BLUE, linewidth=1.2)

    trials = "synthetic trials" if validity.synthetic else "trials"
    axes.set(
        xlim=(-0.03, 1.03),
        ylim=(-0.03, 1.03),
        xlabel=f"{validity.measure} in the simulator",
        ylabel=f"{validity.measure} in {trials}",
    )
    name = validity.family if isinstance(validity, FamilyValidity) else validity.task
    axes.set_title(textwrap.shorten(f"Calibration: {name}", 50, placeholder=" ..."), loc="left")
    axes.legend(loc="best")


def _mean(total_and_count: tuple[float, int]) -> float:
    total, count = total_and_count
    return total / count


def _draw_trend(axes: Axes, trend: Trend) -> None:
    for key, label, colour in _TREND_LINES:
        values = [numbers.get(key, math.nan) for _, numbers in trend]
        axes.plot(values, "o-", color=colour, markersize=3, label=label)
    axes.axhline(0, color=GREY, linewidth=0.8)

    dates = [str(day) for day, _ in trend]
    ticks = sorted({0, len(trend) // 2, len(trend) - 1})
    axes.set(xticks=ticks, xticklabels=[dates[tick] for tick in ticks], xlabel="decision")
    axes.set_title(f"The last {len(trend)} decisions", loc="left")
    axes.legend(loc="best")
