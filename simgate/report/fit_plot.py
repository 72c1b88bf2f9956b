"""A robot's fit drawn over its log."""

import textwrap

import numpy as np

from simgate.identification.records import FitWithTraces
from simgate.report.figures import BLUE, GREY, ORANGE, drawing, saved

MOST_JOINTS = 24


def draw_fit(fitted: FitWithTraces, kind: str) -> bytes:
    """`kind` is png, svg or pdf."""
    shown = list(zip(fitted.fit.joints, fitted.traces, strict=True))[:MOST_JOINTS]
    rows = (len(shown) + 1) // 2
    with drawing(11, 0.4 + 1.9 * rows) as figure:
        for place, (joint, trace) in enumerate(shown, 1):
            axes, time_s = (
                figure.add_subplot(rows, min(len(shown), 2), place),
                np.arange(len(trace.command)) * trace.period_s,
            )
            axes.plot(time_s, trace.command, color=GREY, linewidth=1, label="command")
            axes.plot(time_s, trace.measured, color=BLUE, linewidth=1.8, label="measured")
            fit = np.array(trace.fitted, dtype=float)
            axes.plot(time_s[: len(fit)], fit, color=ORANGE, linewidth=1.2, linestyle="--", label="fit")
            figures = f"lag {1e3 * (joint.lag_s.value or 0):.0f} ms" + (
                f", gain {joint.gain.value:.2f}" if joint.gain.value else ""
            )
            title = f"{joint.name}: {joint.lag_s.reason or figures}"
            axes.set_title(textwrap.shorten(title, 80, placeholder=" ..."), loc="left")
            axes.set(xlabel="s" if place > len(shown) - 2 else "", ylabel=joint.unit)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=3)
        return saved(figure, kind)
