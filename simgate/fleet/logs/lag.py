"""Find the shift in time that best lines up a joint's measurement with its command."""

import numpy as np

from simgate.arrays import Bools, Floats
from simgate.fleet.logs.motion import Motion

LONGEST_LAG_S = 1.0
"""The longest lag that is looked for."""
LONGEST_LEAD = 2
"""The most samples by which the measurement is tried ahead of the command."""


def longest_lag(motion: Motion) -> int:
    """Return the longest lag to look for, in samples. Short segments could not show a long one."""
    usual_length = int(np.median([segment.stop - segment.start for segment in motion.segments()]))
    longest = max(round(LONGEST_LAG_S / motion.period_s), 4)
    return min(longest, usual_length // 4)


class CrossCorrelation:
    """The correlation of the command with the measurement at each shift.

    Only the samples marked in `used` count. With a `horizon` above 0, both signals are first replaced by their changes
    over that many samples. The sums are stored for each of `blocks` blocks of time, for a bootstrap to weight.
    """

    def __init__(self, motion: Motion, used: Bools, horizon: int, blocks: int = 1) -> None:
        longest = longest_lag(motion)
        self.shifts = np.arange(-LONGEST_LEAD, longest + 1)
        command = _changes(motion.command, horizon)
        measured = _changes(motion.measured, horizon)
        # A sample counts only if every shift of it stays inside its segment.
        has_past = motion.samples_into_segment() >= longest + horizon
        has_future = np.roll(motion.segment, -LONGEST_LEAD) == motion.segment
        samples = np.flatnonzero((used & has_past & has_future)[:-LONGEST_LEAD])
        self._sums = np.zeros((blocks, 6, len(self.shifts)))
        for block, index in enumerate(np.array_split(samples, blocks)):
            x = command[index - self.shifts[:, None]]  # (shifts, samples)
            y = measured[index]
            sums = (len(y), x.sum(axis=1), y.sum(), np.einsum("ij,ij->i", x, x), y @ y, x @ y)
            self._sums[block] = np.broadcast_arrays(*sums)

    def best(self, weights: Floats | None = None) -> tuple[float, float]:
        """Return the best shift, in samples, and the size of the correlation there.

        `weights` says how often each block counts.
        """
        correlation = self._correlation(weights)
        if -correlation.min() > correlation.max() + 0.2:  # The joint counts the other way round.
            correlation = -correlation
        # A repeating command lines up again, so climb the first peak that comes within 1% of the highest.
        top = int(np.argmax(correlation >= correlation.max() - 0.01 * abs(correlation.max())))
        while top + 1 < len(correlation) and correlation[top + 1] > correlation[top]:
            top += 1
        if not 0 < top < len(correlation) - 1:
            return float(self.shifts[top]), float(correlation[top])
        # A parabola through three points places the peak between two samples.
        before, peak, after = correlation[top - 1 : top + 2]
        fraction = (after - before) / max(2 * (2 * peak - before - after), 1e-300)
        return float(self.shifts[top] + fraction), float(peak)

    def _correlation(self, weights: Floats | None) -> Floats:
        """Return Pearson's correlation at each shift."""
        sums = self._sums.sum(axis=0) if weights is None else np.tensordot(weights, self._sums, 1)
        n, x, y, xx, yy, xy = sums
        spread = np.sqrt(np.maximum((n * xx - x * x) * (n * yy - y * y), 1e-300))
        correlation: Floats = np.clip((n * xy - x * y) / spread, -1, 1)
        return correlation


def _changes(values: Floats, horizon: int) -> Floats:
    """Return the change over `horizon` samples or, for 0, the departure from the mean."""
    reference = np.roll(values, horizon) if horizon else values.mean()
    return values - reference
