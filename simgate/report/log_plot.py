"""Draw an incident's log over the simulation."""

import textwrap

import numpy as np
from matplotlib.axes import Axes

from simgate.arrays import Floats
from simgate.report.figures import BLUE, GREY, RED, figure_bytes, new_figure
from simgate.scenarios.expansions import Expansion
from simgate.search.overlay import LogOverlay, OverlaidSignal

_TITLE_COLUMNS = 125
_DECIMALS = 5
"""Finer detail is only the rounding of a log, which would fill the panel of a constant signal."""
_TIME_MARGIN = 0.25
"""Simulated episodes are drawn beyond the log by this share of its length."""


def draw_log(overlay: LogOverlay, expansion: Expansion) -> bytes:
    """Return an SVG file with a panel for each value, under what the search concluded."""
    title = textwrap.wrap(f"{overlay.incident}: {expansion.cause}. {expansion.reason}", _TITLE_COLUMNS, max_lines=5)
    with new_figure(9, 1.0 + 0.16 * len(title) + 1.4 * len(overlay.signals)) as figure:
        panels = figure.subplots(len(overlay.signals), sharex=True, squeeze=False)[:, 0]
        for axes, signal in zip(panels, overlay.signals, strict=True):
            _draw_signal(axes, signal, overlay, expansion)
        panels[-1].set_xlabel("Time (s)" if overlay.is_from_start else "Time from the failure (s)")
        handles, labels = panels[0].get_legend_handles_labels()
        handle_by_label = dict(zip(labels, handles, strict=True))
        figure.legend(handle_by_label.values(), handle_by_label, loc="outside lower center", ncols=2)
        figure.suptitle("\n".join(title), x=0.01, ha="left", size=9)
        return figure_bytes(figure, "svg")


def _draw_signal(axes: Axes, signal: OverlaidSignal, overlay: LogOverlay, expansion: Expansion) -> None:
    simulation = "The log's actions, replayed" if overlay.is_replay else "Simulated episodes"
    has_fit = expansion.fit and expansion.fit.finding in ("fits", "ambiguous")
    is_miss = expansion.cause == "unexplained" and not has_fit
    faulty_label = f"{simulation} under {overlay.cause}" + (", the nearest miss" if is_miss else "")
    shown_ticks = round((1 + _TIME_MARGIN) * len(signal.logged))
    for episodes, colour, label in (
        (signal.nominal, GREY, f"{simulation} with no fault"),
        (signal.faulty, BLUE, faulty_label),
    ):
        for values in episodes:
            shown = values[:shown_ticks] if overlay.is_from_start else values[-shown_ticks:]
            width = 2.0 if overlay.is_replay else 0.8
            axes.plot(
                _times_s(shown, overlay), shown.round(_DECIMALS), color=colour, linewidth=width, alpha=0.7, label=label
            )
    logged = signal.logged.round(_DECIMALS)
    axes.plot(_times_s(logged, overlay), logged, color="black", linewidth=1.1, label="The log")
    if overlay.departure_s is not None:
        axes.axvline(overlay.departure_s, color=RED, linestyle=":", label="It departs from the model")
    axes.set_title(signal.name, loc="left", size=9)


def _times_s(values: Floats, overlay: LogOverlay) -> Floats:
    first_tick = 0 if overlay.is_from_start else 1 - len(values)
    return (first_tick + np.arange(len(values), dtype=np.float64)) * overlay.period_s
