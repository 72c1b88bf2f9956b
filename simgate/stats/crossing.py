"""Where a rate that falls from level to level crosses a threshold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

from simgate.stats.binomial import lower_bound, upper_bound


@dataclass(frozen=True)
class Crossing:
    """Each is None where it lies outside the levels."""

    estimate: float | None
    last_above: float | None
    first_below: float | None


def crossing(
    levels: Sequence[float],
    events: Sequence[int],
    errors: Sequence[int],
    trials: int,
    threshold: float,
    confidence: float,
) -> Crossing:
    """The estimate interpolates an isotonic fit. The interval's ends are levels, and it covers at `confidence` or more.

    Each end tests the levels in a fixed order from its own side, and stops at the first that is not shown. That needs
    no correction for the number of levels. An error counts as whichever outcome widens the interval.
    """
    each = (1 + confidence) / 2
    above = [lower_bound(count, trials, each) >= threshold for count in events]
    below = [upper_bound(count + lost, trials, each) < threshold for count, lost in zip(events, errors, strict=True)]
    held, broken = [*above, False].index(False), [*below[::-1], False].index(False)
    finished = np.maximum(trials - np.array(errors), 1e-9)
    rates = isotonic_regression(np.array(events) / finished, weights=finished, increasing=False).x
    estimate = None
    if rates[0] >= threshold > rates[-1]:
        after = int(np.argmax(rates < threshold))
        estimate = float(np.interp(threshold, rates[[after, after - 1]], [levels[after], levels[after - 1]]))
    return Crossing(estimate, levels[held - 1] if held else None, levels[-broken] if broken else None)
