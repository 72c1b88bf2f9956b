"""Plot an episode's signals over time."""

import math
import textwrap
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from simgate.arrays import Bools, Floats
from simgate.report.figures import BLUE, GREY, ORANGE, RED, figure_bytes, new_figure
from simgate.rollout.loop.buffers import Trace
from simgate.rollout.loop.monitors import EVENTS
from simgate.rollout.loop.traces import APPLIED, EVENT_COUNTS, MEASURED_PREFIX, METRIC_PREFIX, SENT, TRUE_PREFIX
from simgate.tasks.spec import TaskSpec

_MAX_OBSERVATION_PANELS = 12
_MAX_LINES = 12
"""The most lines in one panel. Of a wider signal, evenly spaced columns are drawn."""
_COLOURS = (BLUE, ORANGE, "#2e8540", "#7b3fa0", "#555555", "#00a3a3")


@dataclass(frozen=True)
class _Panel:
    """One signal. Each array has the shape (ticks, width)."""

    name: str
    truth: Floats
    at_policy: Floats | None = None
    """What the policy saw or sent, which a fault can make differ from the truth."""


def draw_trace(title: str, trace: Trace, observations: list[str], task: TaskSpec) -> bytes:
    """Return a PNG file with panels for the named observations, the action, the forces and the metrics.

    Lines are the truth, and dots are what the policy saw or sent. A red line marks each event, such as a contact.
    """
    panels = _panels(trace, observations, task)
    event_starts = np.diff(trace[EVENT_COUNTS], axis=0, prepend=0) > 0
    rows = (len(panels) + 1) // 2
    with new_figure(12, 1.0 + 2.0 * rows) as figure:
        for number, panel in enumerate(panels, 1):
            axes = figure.add_subplot(rows, 2, number)
            _draw_signal(axes, panel, task.period_s)
            _mark_events(axes, event_starts, task.period_s, with_names=number == 1)
            _label_panel(axes, panel, task, is_at_bottom=number > len(panels) - 2)
        figure.suptitle(textwrap.fill(title, 150), x=0.01, ha="left")
        figure.supxlabel(
            "Lines are the truth. Dots are what the policy saw or sent, where that differs.", color=GREY, size=9
        )
        return figure_bytes(figure, "png")


def _panels(trace: Trace, observations: list[str], task: TaskSpec) -> list[_Panel]:
    """Choose the signals to draw. An observation that is constant and correct is left out."""
    panels = []
    for name in observations:
        observed = trace[name]
        varies = np.ptp(observed, axis=0).any()
        if varies or (observed[0] != trace[TRUE_PREFIX + name][0]).any():
            truth = observed if name == task.echo else trace[TRUE_PREFIX + name]
            panels.append(_Panel(name, truth, at_policy=observed))
    panels = panels[:_MAX_OBSERVATION_PANELS]
    panels.append(_Panel(SENT, trace[APPLIED], at_policy=trace[SENT]))

    measurements = []
    if "contact" in task.monitors or "force" in task.monitors:
        measurements.append("force_n")
    if np.isfinite(trace[MEASURED_PREFIX + "person_distance_m"]).any():
        measurements += ["person_distance_m", "person_force_n"]
    panels += [_Panel(name, trace[MEASURED_PREFIX + name][:, None]) for name in measurements]
    panels += [
        _Panel(name, trace[METRIC_PREFIX + name][:, None]) for name in task.metrics if METRIC_PREFIX + name in trace
    ]
    return panels


def _draw_signal(axes: Axes, panel: _Panel, period_s: float) -> None:
    truth = panel.truth
    at_policy = panel.at_policy
    width = truth.shape[1]
    for column in range(width):
        if column % math.ceil(width / _MAX_LINES):
            continue
        label = "xyz"[column] if width == 3 else str(column)
        colour = _COLOURS[column % len(_COLOURS)]
        axes.plot(np.arange(len(truth)) * period_s, truth[:, column], color=colour, linewidth=1.3, label=label)
        if at_policy is not None and not np.array_equal(at_policy, truth[: len(at_policy)]):
            axes.plot(np.arange(len(at_policy)) * period_s, at_policy[:, column], ".", color=colour, markersize=3)


def _mark_events(axes: Axes, event_starts: Bools, period_s: float, with_names: bool) -> None:
    """Draw a line where each event begins, and name the first of each kind. `event_starts` is (ticks, kinds)."""
    for tick, event in np.argwhere(event_starts):
        time_s = tick * period_s
        axes.axvline(time_s, color=RED, linewidth=0.8, alpha=0.6)
        if with_names and not event_starts[:tick, event].any():
            name = EVENTS[event].replace("_", " ")
            axes.text(time_s, 0.92 - 0.1 * event, f" {name}", color=RED, transform=axes.get_xaxis_transform())


def _label_panel(axes: Axes, panel: _Panel, task: TaskSpec, is_at_bottom: bool) -> None:
    title = panel.name
    if panel.name in task.units:
        title += f", in {task.units[panel.name]}"
    axes.set_title(title, loc="left")
    axes.set(xlabel="s" if is_at_bottom else "")
    width = panel.truth.shape[1]
    if 1 < width <= len(_COLOURS):
        axes.legend(loc="lower right", bbox_to_anchor=(1, 0.96), ncols=width, columnspacing=0.8, handlelength=1)
