"""The shift that best lines up a measurement with its command."""

import numpy as np

from simgate.arrays import Bools, Floats
from simgate.fleet.logs.motion import Motion

LONGEST_S = 1.0
"""The longest lag that is looked for."""


def longest_lag(motion: Motion) -> int:
    """In samples. Short segments could not show a long one."""
    usual = int(np.median([segment.stop - segment.start for segment in motion.segments()]))
    return min(max(round(LONGEST_S / motion.period_s), 4), usual // 4)


class CrossCorrelation:
    """The correlation of the command with the measurement at each shift, from sums over blocks of samples.

    With `horizon`, both are first replaced by their changes over that many samples.
    """

    def __init__(self, motion: Motion, used: Bools, horizon: int, blocks: int = 1) -> None:
        longest = longest_lag(motion)
        self.shifts = np.arange(-2, longest + 1)
        command, measured = (_changes(values, horizon) for values in (motion.command, motion.measured))
        inside = (motion.age() >= longest + horizon) & (np.roll(motion.segment, -2) == motion.segment)
        at = np.flatnonzero((used & inside)[:-2])
        self._sums = np.zeros((blocks, 6, len(self.shifts)))
        for block, index in enumerate(np.array_split(at, blocks)):
            x, y = command[index - self.shifts[:, None]], measured[index]
            sums = (len(y), x.sum(axis=1), y.sum(), np.einsum("ij,ij->i", x, x), y @ y, x @ y)
            self._sums[block] = np.broadcast_arrays(*sums)

    def best(self, weights: Floats | None = None) -> tuple[float, float]:
        """The shift in samples, and the size of the correlation there. `weights` says how often each block counts."""
        n, x, y, xx, yy, xy = self._sums.sum(axis=0) if weights is None else np.tensordot(weights, self._sums, 1)
        spread = np.sqrt(np.maximum((n * xx - x * x) * (n * yy - y * y), 1e-300))
        correlation = np.clip((n * xy - x * y) / spread, -1, 1)
        # A joint may count the other way round. A repeating command lines up again, so the first peak wins.
        correlation *= -1 if -correlation.min() > correlation.max() + 0.2 else 1
        top = int(np.argmax(correlation >= correlation.max() - 0.01 * abs(correlation.max())))
        while top + 1 < len(correlation) and correlation[top + 1] > correlation[top]:
            top += 1
        if not 0 < top < len(correlation) - 1:
            return float(self.shifts[top]), float(correlation[top])
        before, peak, after = correlation[top - 1 : top + 2]
        return float(self.shifts[top] + (after - before) / max(2 * (2 * peak - before - after), 1e-300)), float(peak)


def _changes(values: Floats, horizon: int) -> Floats:
    return values - (np.roll(values, horizon) if horizon else values.mean())
