"""Plot a robot's fitted joint model over its log."""

import textwrap

import numpy as np
from matplotlib.axes import Axes

from simgate.identification.records import FitTrace, FitWithTraces, JointFit
from simgate.report.figures import BLUE, GREY, ORANGE, figure_bytes, new_figure

_MAX_JOINTS = 24


def draw_fit(fitted: FitWithTraces, file_format: str) -> bytes:
    """Return a `png`, `svg` or `pdf` file with a panel for each joint: its command, its measurement and the fit."""
    joints = list(zip(fitted.fit.joints, fitted.traces, strict=True))[:_MAX_JOINTS]
    rows = (len(joints) + 1) // 2
    columns = min(len(joints), 2)
    with new_figure(11, 0.4 + 1.9 * rows) as figure:
        for number, (joint, trace) in enumerate(joints, 1):
            axes = figure.add_subplot(rows, columns, number)
            _draw_joint(axes, joint, trace)
            is_at_bottom = number > len(joints) - 2
            axes.set(xlabel="s" if is_at_bottom else "", ylabel=joint.unit)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=3)
        return figure_bytes(figure, file_format)


def _draw_joint(axes: Axes, joint: JointFit, trace: FitTrace) -> None:
    time_s = np.arange(len(trace.measured)) * trace.period_s
    fit = np.array(trace.fitted, dtype=float)
    if trace.command:
        axes.plot(time_s, trace.command, color=GREY, linewidth=1, label="command")
    axes.plot(time_s, trace.measured, color=BLUE, linewidth=1.8, label="measured")
    axes.plot(time_s[: len(fit)], fit, color=ORANGE, linewidth=1.2, linestyle="--", label="fit")
    title = f"{joint.name}: {_describe_fit(joint)}"
    axes.set_title(textwrap.shorten(title, 68, placeholder=" ..."), loc="left")


def _describe_fit(joint: JointFit) -> str:
    """Return the lag and the gain, or the reason why the lag is unknown. A replayed joint has its delay instead."""
    if joint.method == "model":
        text = "replayed" if joint.delay_s.value is None else f"replayed, delay {1e3 * joint.delay_s.value:.0f} ms"
    elif joint.lag_s.value is None:
        return joint.lag_s.reason or ""
    else:
        text = f"lag {1e3 * joint.lag_s.value:.0f} ms"
    if joint.gain.value:
        text += f", gain {joint.gain.value:.2f}"
    return text
