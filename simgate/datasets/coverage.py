"""Find where real logs lie outside a synthetic dataset, channel by channel."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import NDArray

from simgate.arrays import Floats
from simgate.datasets.parquet import column_values
from simgate.datasets.recorded import RealEpisode, RecordedDataset
from simgate.gate.rates import Rate
from simgate.rollout.loop.capture import ACTION, OBSERVATIONS, STATE
from simgate.workspace.storage import RecordPart

BINS = 32
_MAX_PLOTTED_VALUES = 20_000
_MAX_EXCURSIONS = 3
_RANGE_TOLERANCE = 0.01
"""A value counts as inside the synthetic range if it is beyond it by no more than this share of the range."""


@dataclass(frozen=True)
class ChannelSegment:
    """One channel of one real episode, or of a stretch of a log with no pause."""

    channel: str
    source: str
    time_s: Floats
    values: Floats


class Excursion(RecordPart):
    """The sample of a real segment that lies farthest outside the synthetic values."""

    source: str
    time_s: float
    value: float


class ChannelComparison(RecordPart):
    """The synthetic and real ranges of one channel, and the counts of real samples outside the synthetic values."""

    name: str
    synthetic: tuple[float, float]
    real: tuple[float, float]
    samples: int
    below: int
    above: int
    in_gaps: int
    """The samples that are within the range, but in a bin that has no synthetic frame."""
    runs: Rate
    """The share of segments with any sample outside. A segment's samples are alike, so only this rate has bounds."""
    worst: tuple[Excursion, ...]

    @property
    def outside(self) -> int:
        return self.below + self.above + self.in_gaps


class ChannelHistogram:
    """The histogram of one channel's synthetic values, and a running tally of the real values against it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.low = np.inf
        self.high = -np.inf
        self.counts: Floats = np.zeros(BINS)
        self.real_values: Floats = np.zeros(0)
        """Every `_stride`-th real value, for the plot."""
        self._stride = 1
        self._real_low = np.inf
        self._real_high = -np.inf
        self._samples = 0
        self._below = 0
        self._above = 0
        self._in_gaps = 0
        self._segments = 0
        self._segments_outside = 0
        self._worst: list[tuple[float, Excursion]] = []
        """The farthest excursions, each after its distance beyond the range."""

    def bin_indices(self, values: Floats) -> NDArray[np.intp]:
        """Return each value's bin. A value beyond the range gets the nearest one."""
        span = (self.high - self.low) or 1.0
        return np.clip((values - self.low) / span * BINS, 0, BINS - 1).astype(np.intp)

    def add_segment(self, segment: ChannelSegment) -> None:
        """Count which of a real segment's samples are outside the synthetic values."""
        values = segment.values
        rounding = 1e-6 * max(abs(self.low), abs(self.high), 1e-3)
        tolerance = _RANGE_TOLERANCE * (self.high - self.low) + rounding
        below = values < self.low - tolerance
        above = values > self.high + tolerance
        in_gaps = (self.counts[self.bin_indices(values)] == 0) & ~below & ~above
        outside = below | above | in_gaps

        self._keep_for_plot(values)
        self._samples += len(values)
        self._below += int(below.sum())
        self._above += int(above.sum())
        self._in_gaps += int(in_gaps.sum())
        self._segments += 1
        self._real_low = min(self._real_low, float(values.min()))
        self._real_high = max(self._real_high, float(values.max()))
        if outside.any():
            self._segments_outside += 1
            self._record_excursion(segment, outside)

    def comparison(self, confidence: float) -> ChannelComparison:
        """Summarise the real segments that have been added."""
        return ChannelComparison(
            name=self.name,
            synthetic=(self.low, self.high),
            real=(self._real_low, self._real_high),
            samples=self._samples,
            below=self._below,
            above=self._above,
            in_gaps=self._in_gaps,
            runs=Rate.of(self._segments_outside, self._segments, confidence),
            worst=tuple(excursion for _, excursion in self._worst),
        )

    def _keep_for_plot(self, values: Floats) -> None:
        """Continue the even sample of real values, and thin it by half whenever it grows too large."""
        first = -self._samples % self._stride
        self.real_values = np.concatenate([self.real_values, values[first :: self._stride]])
        while len(self.real_values) > _MAX_PLOTTED_VALUES:
            self.real_values = self.real_values[::2]
            self._stride *= 2

    def _record_excursion(self, segment: ChannelSegment, outside: NDArray[np.bool_]) -> None:
        distances = np.maximum(self.low - segment.values, segment.values - self.high)
        farthest = int(np.where(outside, distances, -np.inf).argmax())
        excursion = Excursion(
            source=segment.source,
            time_s=round(float(segment.time_s[farthest]), 3),
            value=float(segment.values[farthest]),
        )
        self._worst.append((float(distances[farthest]), excursion))
        self._worst.sort(key=lambda pair: -pair[0])
        del self._worst[_MAX_EXCURSIONS:]


def synthetic_channels(dataset: RecordedDataset, episodes: Sequence[RealEpisode]) -> dict[str, ChannelHistogram]:
    """Return a histogram, by channel name, of the observations and actions in these episodes of a dataset.

    An observation that the learner takes is counted as the learner sees it. For the others, the true values are used.
    """
    indices = [episode.index for episode in episodes]
    locations = {}
    for feature in (OBSERVATIONS, STATE, ACTION):  # STATE comes after the true observations, so it replaces them.
        if feature in dataset.shapes:
            for column, name in enumerate(dataset.value_names(feature)):
                locations[name] = (feature, column)

    # The first pass finds the ranges, which the second needs for its bins.
    channels = {name: ChannelHistogram(name) for name in locations}
    for name, values in _read_values(dataset.folder, indices, locations):
        channel = channels[name]
        channel.low = min(channel.low, float(values.min()))
        channel.high = max(channel.high, float(values.max()))
    for name, values in _read_values(dataset.folder, indices, locations):
        channel = channels[name]
        channel.counts += np.bincount(channel.bin_indices(values), minlength=BINS)
    return {name: channel for name, channel in channels.items() if channel.counts.any()}


def _read_values(
    folder: Path, episode_indices: Sequence[int], locations: Mapping[str, tuple[str, int]]
) -> Iterator[tuple[str, Floats]]:
    """Yield each channel's finite values in the episodes, file by file. `locations` gives its feature and column."""
    features = {feature for feature, _ in locations.values()}
    for path in sorted(folder.glob("data/*/*.parquet")):
        with pq.ParquetFile(path) as file:
            table = file.read(["episode_index", *features])
        frames = {feature: column_values(table[feature]) for feature in table.column_names}
        is_chosen = np.isin(frames["episode_index"][:, 0], episode_indices)
        for name, (feature, column) in locations.items():
            values = frames[feature][is_chosen, column].astype(np.float64)
            values = values[np.isfinite(values)]
            if len(values):
                yield name, values
