"""An episode's signals over time."""

import math
import textwrap

import numpy as np

from simgate.arrays import Floats
from simgate.report.figures import BLUE, GREY, ORANGE, RED, drawing, saved
from simgate.rollout.loop.monitors import EVENTS
from simgate.rollout.loop.traces import APPLIED, EVENT_COUNTS, MEASURED, METRIC, SENT, TRUE, Trace
from simgate.tasks.spec import TaskSpec

_MOST_PANELS, _MOST_LINES = 12, 12
_COLOURS = (BLUE, ORANGE, "#2e8540", "#7b3fa0", "#555555", "#00a3a3")


def draw_trace(title: str, trace: Trace, shown: list[str], task: TaskSpec) -> bytes:
    """`shown` are the observations to draw. Lines are the truth, and dots what the policy saw or sent."""
    period_s = task.period_s
    panels: list[tuple[str, Floats, Floats | None]] = [
        (name, trace[name] if name == task.echo else trace[TRUE + name], trace[name])
        for name in shown
        if np.ptp(trace[name], axis=0).any() or (trace[name][0] != trace[TRUE + name][0]).any()
    ]
    panels = [*panels[:_MOST_PANELS], (SENT, trace[APPLIED], trace[SENT])]
    panels += (
        [("force_n", trace[f"{MEASURED}force_n"][:, None], None)] if {"contact", "force"} & set(task.monitors) else []
    )
    if np.isfinite(trace[f"{MEASURED}person_distance_m"]).any():
        panels += [(name, trace[MEASURED + name][:, None], None) for name in ("person_distance_m", "person_force_n")]
    panels += [(name, trace[METRIC + name][:, None], None) for name in task.metrics if METRIC + name in trace]
    began = np.diff(trace[EVENT_COUNTS], axis=0, prepend=0) > 0
    rows = (len(panels) + 1) // 2
    with drawing(12, 1.0 + 2.0 * rows) as figure:
        for place, (name, truth, given) in enumerate(panels, 1):
            axes, width = figure.add_subplot(rows, 2, place), truth.shape[1]
            for column, label in enumerate("xyz" if width == 3 else map(str, range(width))):
                if column % math.ceil(width / _MOST_LINES):
                    continue
                colour = _COLOURS[column % len(_COLOURS)]
                axes.plot(np.arange(len(truth)) * period_s, truth[:, column], color=colour, linewidth=1.3, label=label)
                if given is not None and not np.array_equal(given, truth[: len(given)]):
                    axes.plot(np.arange(len(given)) * period_s, given[:, column], ".", color=colour, markersize=3)
            for tick, event in np.argwhere(began):
                axes.axvline(tick * period_s, color=RED, linewidth=0.8, alpha=0.6)
                if place == 1 and not began[:tick, event].any():
                    label = f" {EVENTS[event].replace('_', ' ')}"
                    axes.text(
                        tick * period_s, 0.92 - 0.1 * event, label, color=RED, transform=axes.get_xaxis_transform()
                    )
            axes.set_title(f"{name}, in {task.units[name]}" if name in task.units else name, loc="left")
            axes.set(xlabel="s" if place > len(panels) - 2 else "")
            if 1 < width <= len(_COLOURS):
                axes.legend(loc="lower right", bbox_to_anchor=(1, 0.96), ncols=width, columnspacing=0.8, handlelength=1)
        figure.suptitle(textwrap.fill(title, 150), x=0.01, ha="left")
        figure.supxlabel(
            "Lines are the truth. Dots are what the policy saw or sent, where that differs.", color=GREY, size=9
        )
        return saved(figure, "png")
