"""A sweep as a curve, or as a map over two faults."""

from collections.abc import Mapping, Sequence

import numpy as np

from simgate.gate.rates import Rate
from simgate.report.figures import BLUE, GREY, ORANGE, RED, drawing, saved
from simgate.search.sweep import SweepAxis
from simgate.stats.crossing import Crossing

Rates = Mapping[tuple[float, ...], tuple[Rate, Rate]]
"""By levels: success, and violations."""


def draw_curve(title: str, axis: SweepAxis, rates: Rates, threshold: float, broke: Crossing, kind: str) -> bytes:
    with drawing(8, 4.5) as figure:
        axes = figure.add_subplot()
        for place, (label, colour) in enumerate((("success", BLUE), ("violations", RED))):
            line = [rates[level,][place] for level in axis.levels]
            axes.plot(axis.levels, np.array([rate.value for rate in line], float), "o-", color=colour, label=label)
            lower, upper = [rate.lower for rate in line], [rate.upper for rate in line]
            axes.fill_between(axis.levels, lower, upper, color=colour, alpha=0.15, linewidth=0)
        axes.axhline(threshold, color=GREY, linestyle="--", label="threshold")
        if broke.estimate is not None:
            ends = (broke.last_above, axis.levels[0]), (broke.first_below, axis.levels[-1])
            span = (edge if end is None else end for end, edge in ends)
            axes.axvspan(*span, color=ORANGE, alpha=0.15, linewidth=0, label="neither shown to hold nor to break")
            axes.axvline(broke.estimate, color=ORANGE, label="breaking point")
        axes.set(xlabel=axis.dial.label, ylabel="share of episodes", ylim=(-0.02, 1.02))
        axes.set_title(title, loc="left")
        figure.legend(loc="outside lower center", ncols=3)
        return saved(figure, kind)


def draw_map(title: str, both: Sequence[SweepAxis], rates: Rates, threshold: float, kind: str) -> bytes:
    across, up = (sorted(axis.levels) for axis in both)
    shares = np.array([[rates[x, y][0].value for x in across] for y in up], float)
    with drawing(8, 6) as figure:
        axes = figure.add_subplot()
        figure.colorbar(axes.pcolormesh(across, up, shares, vmin=0, vmax=1, cmap="cividis"), label="success")
        if np.nanmin(shares) < threshold < np.nanmax(shares):
            axes.contour(across, up, shares, [threshold], colors=RED)
        for (x, y), (rate, _) in rates.items() if len(across) <= 12 else ():
            colour = "black" if (rate.value or 0) > 0.5 else "white"
            axes.text(x, y, f"{rate.events}/{rate.finished}", ha="center", va="center", color=colour, size=8)
        axes.set(xlabel=both[0].dial.label, ylabel=both[1].dial.label)
        axes.set_title(f"{title}. The red line is the threshold", loc="left")
        return saved(figure, kind)
