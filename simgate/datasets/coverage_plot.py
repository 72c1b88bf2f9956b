"""Plot each channel's real values over its synthetic ones."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from simgate.datasets.coverage import BINS, ChannelComparison, ChannelHistogram
from simgate.report.figures import BLUE, ORANGE, RED, figure_bytes, new_figure
from simgate.system.text import percent

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

_MAX_CHANNELS = 36
_MAX_COLUMNS = 4


def draw_coverage(title: str, channels: Sequence[tuple[ChannelHistogram, ChannelComparison]], kind: str) -> bytes:
    """Draw the first channels in a grid, and return the figure as a file of the format `kind`.

    A channel that has the same constant value in both the synthetic and the real data is left out, unless all do.
    """
    varying = [
        (histogram, comparison)
        for histogram, comparison in channels
        if comparison.outside or histogram.low < histogram.high
    ]
    channels = varying or channels
    if len(channels) > _MAX_CHANNELS:
        title += f", the first {_MAX_CHANNELS} of {len(channels):,}"
    shown = channels[:_MAX_CHANNELS]
    columns = min(len(channels), _MAX_COLUMNS)
    rows = math.ceil(len(shown) / columns)
    with new_figure(max(3.0 * columns, 7), 0.9 + 1.6 * rows) as figure:
        legend: dict[str, Artist] = {}
        for number, (histogram, comparison) in enumerate(shown, 1):
            axes = figure.add_subplot(rows, columns, number)
            _draw_channel(axes, histogram, comparison)
            handles, labels = axes.get_legend_handles_labels()
            legend.update(zip(labels, handles, strict=True))
        figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=3)
        figure.suptitle(title, x=0.01, ha="left")
        return figure_bytes(figure, kind)


def _draw_channel(axes: "Axes", histogram: ChannelHistogram, comparison: ChannelComparison) -> None:
    """Draw the synthetic and the real histogram, each scaled to its own peak."""
    low, high = comparison.synthetic
    real_low, real_high = comparison.real
    left = min(low, real_low)
    right = max(high, real_high)
    min_width = (right - left or max(abs(low), 1e-3)) / 100

    edges = np.linspace(low, max(high, low + min_width), BINS + 1)
    heights = histogram.counts / histogram.counts.max()
    axes.stairs(heights, edges, fill=True, color=BLUE, alpha=0.45, label="synthetic")

    # The real values get the same bins, unless their range is far wider.
    bin_width = max(edges[1] - edges[0], min_width / 2)
    first_edge = np.floor((left - low) / bin_width)
    last_edge = np.ceil((right - low) / bin_width + 1e-6)
    real_edges = low + bin_width * np.arange(first_edge, last_edge + 1)
    real_counts, _ = np.histogram(histogram.real_values, real_edges)
    axes.stairs(real_counts / real_counts.max(), real_edges, color=ORANGE, linewidth=1.4, label="real")

    for start, end, samples in ((real_low, low, comparison.below), (high, real_high, comparison.above)):
        if samples:
            axes.axvspan(start, end, color=RED, alpha=0.12, linewidth=0, label="real, beyond the synthetic")
    share_outside = percent(comparison.outside / comparison.samples)
    axes.set_title(f"{comparison.name[:28]}: {share_outside} outside", loc="left", size=9)
    axes.set_yticks([])
    axes.locator_params("x", nbins=4)
    axes.spines.left.set_visible(False)
