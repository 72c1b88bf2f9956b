"""Where real logs lie outside a synthetic dataset, channel by channel."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from simgate.arrays import Floats
from simgate.datasets.features import REAL
from simgate.datasets.lerobot import values_of
from simgate.datasets.recorded import RecordedDataset
from simgate.gate.rates import Rate
from simgate.rollout.loop.capture import ACTION, OBSERVATIONS, STATE
from simgate.workspace.storage import RecordPart

BINS, _SAMPLE, _PLACES = 32, 20_000, 3
_SLACK = 0.01
"""Of the range: a value this close to it is inside."""


@dataclass(frozen=True)
class ChannelSegment:
    """One channel of one real episode, or of a stretch of a log with no pause."""

    channel: str
    source: str
    time_s: Floats
    values: Floats


class Excursion(RecordPart):
    source: str
    time_s: float
    value: float


class ChannelComparison(RecordPart):
    name: str
    synthetic: tuple[float, float]
    real: tuple[float, float]
    samples: int
    below: int
    above: int
    in_gaps: int
    """Within the range, in a bin that no synthetic frame is in."""
    runs: Rate
    """Those with a sample outside. Samples of one run are alike, so only these have bounds."""
    worst: tuple[Excursion, ...]

    @property
    def outside(self) -> int:
        return self.below + self.above + self.in_gaps


@dataclass
class ChannelHistogram:
    name: str
    low: float = np.inf
    high: float = -np.inf
    counts: Floats = field(default_factory=lambda: np.zeros(BINS))
    sample: Floats = field(default_factory=lambda: np.zeros(0))
    """Every `_step`-th real value."""
    _step: int = 1
    _sums: Floats = field(default_factory=lambda: np.zeros(6))
    _ends: tuple[float, float] = np.inf, -np.inf
    _worst: list[tuple[float, Excursion]] = field(default_factory=list)

    def bins(self, values: Floats) -> np.typing.NDArray[np.intp]:
        return np.clip((values - self.low) / ((self.high - self.low) or 1.0) * BINS, 0, BINS - 1).astype(np.intp)

    def take(self, run: ChannelSegment) -> None:
        values, slack = run.values, _SLACK * (self.high - self.low) + 1e-6 * max(abs(self.low), abs(self.high), 1e-3)
        beyond = np.maximum(self.low - values, values - self.high)
        below, above = values < self.low - slack, values > self.high + slack
        gaps = (self.counts[self.bins(values)] == 0) & ~below & ~above
        outside = below | above | gaps
        self.sample = np.concatenate([self.sample, values[-int(self._sums[0]) % self._step :: self._step]])
        while len(self.sample) > _SAMPLE:
            self.sample, self._step = self.sample[::2], 2 * self._step
        self._sums += np.array([len(values), below.sum(), above.sum(), gaps.sum(), outside.any(), 1])
        self._ends = min(self._ends[0], float(values.min())), max(self._ends[1], float(values.max()))
        if outside.any():
            at = int(np.where(outside, beyond, -np.inf).argmax())
            found = Excursion(source=run.source, time_s=round(float(run.time_s[at]), 3), value=float(values[at]))
            self._worst = sorted([*self._worst, (float(beyond[at]), found)], key=lambda one: -one[0])[:_PLACES]

    def compared(self, confidence: float) -> ChannelComparison:
        samples, below, above, gaps, strayed, runs = map(int, self._sums)
        return ChannelComparison(
            name=self.name,
            synthetic=(self.low, self.high),
            real=self._ends,
            samples=samples,
            below=below,
            above=above,
            in_gaps=gaps,
            runs=Rate.of(strayed, runs, confidence),
            worst=tuple(one for _, one in self._worst),
        )


def synthetic_channels(folder: Path) -> dict[str, ChannelHistogram]:
    """What a learner sees, and is to do. For an observation that it did not take, the truth."""
    dataset = RecordedDataset(folder)
    places = {
        name: (key, place)
        for key in (OBSERVATIONS, STATE, ACTION)
        if key in dataset.shapes
        for place, name in enumerate(dataset.names(key))
    }
    channels = {name: ChannelHistogram(name) for name in places}

    def columns() -> Iterator[tuple[ChannelHistogram, Floats]]:
        for path in sorted(folder.glob("data/*/*.parquet")):
            with pq.ParquetFile(path) as file:
                table = file.read([REAL, *{key for key, _ in places.values()}])
            read = {key: values_of(table[key]) for key in table.column_names}
            for name, (key, place) in places.items():
                values = read[key][~read[REAL][:, 0], place].astype(np.float64)
                if len(values := values[np.isfinite(values)]):
                    yield channels[name], values

    for channel, values in columns():
        channel.low, channel.high = min(channel.low, float(values.min())), max(channel.high, float(values.max()))
    for channel, values in columns():
        channel.counts += np.bincount(channel.bins(values), minlength=BINS)
    return {name: channel for name, channel in channels.items() if channel.counts.any()}
