"""Each channel's synthetic values, and the real ones over them."""

from collections.abc import Sequence

import numpy as np

from simgate.datasets.coverage import BINS, ChannelComparison, ChannelHistogram
from simgate.report.figures import BLUE, ORANGE, RED, drawing, saved
from simgate.system.text import percent

MOST, _ACROSS = 36, 4


def draw_coverage(title: str, channels: Sequence[tuple[ChannelHistogram, ChannelComparison]], kind: str) -> bytes:
    """The first of them, less those that are one value on both sides. Each side is scaled to its own peak."""
    channels = [pair for pair in channels if pair[1].outside or pair[0].low < pair[0].high] or channels
    shown, across = channels[:MOST], min(len(channels), _ACROSS)
    rows = -(-len(shown) // across)
    with drawing(max(3.0 * across, 7), 0.9 + 1.6 * rows) as figure:
        for place, (channel, found) in enumerate(shown, 1):
            axes, (low, high) = figure.add_subplot(rows, across, place), found.synthetic
            ends = min(low, found.real[0]), max(high, found.real[1])
            least = (ends[1] - ends[0] or max(abs(low), 1e-3)) / 100
            edges = np.linspace(low, max(high, low + least), BINS + 1)
            axes.stairs(
                channel.counts / channel.counts.max(), edges, fill=True, color=BLUE, alpha=0.45, label="synthetic"
            )
            step = max(edges[1] - edges[0], least / 2)  # The same bins, unless the real range is far wider.
            steps = np.arange(np.floor((ends[0] - low) / step), np.ceil((ends[1] - low) / step + 1e-6) + 1)
            counts, edges = np.histogram(channel.sample, low + step * steps)
            axes.stairs(counts / counts.max(), edges, color=ORANGE, linewidth=1.4, label="real")
            for start, end, number in ((found.real[0], low, found.below), (high, found.real[1], found.above)):
                if number:
                    axes.axvspan(start, end, color=RED, alpha=0.12, linewidth=0, label="real, beyond the synthetic")
            axes.set_title(f"{found.name[:28]}: {percent(found.outside / found.samples)} outside", loc="left", size=9)
            axes.set_yticks([])
            axes.locator_params("x", nbins=4)
            axes.spines.left.set_visible(False)
        keys = {
            label: mark for axes in figure.axes for mark, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
        figure.legend(keys.values(), keys, loc="outside lower center", ncols=3)
        figure.suptitle(title + f", the first {MOST} of {len(channels):,}" * (len(channels) > MOST), x=0.01, ha="left")
        return saved(figure, kind)
