"""Plot a sweep: a curve over one fault parameter, or a map over two."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from simgate.gate.rates import Rate
from simgate.report.figures import BLUE, GREY, ORANGE, RED, figure_bytes, new_figure
from simgate.search.sweep import SweepAxis
from simgate.stats.crossing import Crossing

Rates = Mapping[tuple[float, ...], tuple[Rate, Rate]]
"""The rates of success and of violations at each point of a sweep. A point has one level for each axis."""

_MAX_COLUMNS_WITH_COUNTS = 12
"""In a wider map, the counts do not fit in the cells."""


def draw_curve(
    title: str, axis: SweepAxis, rates: Rates, threshold: float, breaking_point: Crossing, file_format: str
) -> bytes:
    """Plot success and violations against the level, with their intervals and the point where success breaks."""
    successes = [rates[(level,)][0] for level in axis.levels]
    violations = [rates[(level,)][1] for level in axis.levels]
    with new_figure(8, 4.5) as figure:
        axes = figure.add_subplot()
        _draw_rates(axes, axis.levels, successes, label="success", colour=BLUE)
        _draw_rates(axes, axis.levels, violations, label="violations", colour=RED)
        axes.axhline(threshold, color=GREY, linestyle="--", label="threshold")
        _draw_breaking_point(axes, axis.levels, breaking_point)
        axes.set(xlabel=axis.parameter.label, ylabel="share of episodes", ylim=(-0.02, 1.02))
        axes.set_title(title, loc="left")
        figure.legend(loc="outside lower center", ncols=3)
        return figure_bytes(figure, file_format)


def draw_map(title: str, sweep_axes: Sequence[SweepAxis], rates: Rates, threshold: float, file_format: str) -> bytes:
    """Plot success as a colour over two axes, with a contour where it crosses the threshold."""
    x_axis, y_axis = sweep_axes
    x_levels = sorted(x_axis.levels)
    y_levels = sorted(y_axis.levels)
    success = np.array([[rates[x, y][0].value for x in x_levels] for y in y_levels], float)
    with new_figure(8, 6) as figure:
        axes = figure.add_subplot()
        mesh = axes.pcolormesh(x_levels, y_levels, success, vmin=0, vmax=1, cmap="cividis")
        figure.colorbar(mesh, label="success")
        if np.nanmin(success) < threshold < np.nanmax(success):
            axes.contour(x_levels, y_levels, success, [threshold], colors=RED)
        if len(x_levels) <= _MAX_COLUMNS_WITH_COUNTS:
            _write_counts(axes, rates)
        axes.set(xlabel=x_axis.parameter.label, ylabel=y_axis.parameter.label)
        axes.set_title(f"{title}. The red line is the threshold", loc="left")
        return figure_bytes(figure, file_format)


def _draw_rates(axes: Axes, levels: Sequence[float], rates: list[Rate], label: str, colour: str) -> None:
    values = np.array([rate.value for rate in rates], float)  # A rate with no value becomes NaN, which leaves a gap.
    lower = [rate.lower for rate in rates]
    upper = [rate.upper for rate in rates]
    axes.plot(levels, values, "o-", color=colour, label=label)
    axes.fill_between(levels, lower, upper, color=colour, alpha=0.15, linewidth=0)


def _draw_breaking_point(axes: Axes, levels: Sequence[float], crossing: Crossing) -> None:
    """Draw the estimate and shade its interval. An end that lies outside the sweep is drawn at the sweep's edge."""
    if crossing.estimate is None:
        return
    start = levels[0] if crossing.last_above is None else crossing.last_above
    end = levels[-1] if crossing.first_below is None else crossing.first_below
    axes.axvspan(start, end, color=ORANGE, alpha=0.15, linewidth=0, label="neither shown to pass nor to break")
    axes.axvline(crossing.estimate, color=ORANGE, label="breaking point")


def _write_counts(axes: Axes, rates: Rates) -> None:
    for (x, y), (success, _) in rates.items():
        cell_is_light = (success.value or 0) > 0.5
        colour = "black" if cell_is_light else "white"
        axes.text(x, y, f"{success.events}/{success.finished}", ha="center", va="center", color=colour, size=8)
