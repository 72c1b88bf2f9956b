"""Where a rate that falls from level to level crosses a threshold, as a success rate does when a fault grows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

from simgate.stats.binomial import lower_bound, upper_bound

_LEAST_WEIGHT = 1e-9
"""The weight in the fit of a level at which no episode finished. It must be positive."""


@dataclass(frozen=True)
class Crossing:
    """The level at which the rate crosses, with its interval. Each is None where it lies outside the levels."""

    estimate: float | None
    last_above: float | None
    """The last level up to which the rate is shown to meet the threshold."""
    first_below: float | None
    """The first level from which on it is shown to be below the threshold."""


def find_crossing(
    levels: Sequence[float],
    events: Sequence[int],
    errors: Sequence[int],
    trials: int,
    threshold: float,
    confidence: float,
) -> Crossing:
    """Estimate where the rate crosses `threshold`, with an interval that covers at `confidence` or more.

    Each level had `trials` attempts, of which `events` had the event and `errors` did not finish.

    The estimate interpolates an isotonic fit. The interval's ends are levels, found by fixed-sequence testing with
    Clopper-Pearson bounds: each end tests the levels in order from its own side, and stops at the first that is not
    shown. That needs no correction for the number of levels. An error counts as whichever outcome widens the interval.
    """
    end_confidence = (1 + confidence) / 2  # Each end takes half of the risk.
    is_above = []
    is_below = []
    for event_count, error_count in zip(events, errors, strict=True):
        is_above.append(lower_bound(event_count, trials, end_confidence) >= threshold)
        is_below.append(upper_bound(event_count + error_count, trials, end_confidence) < threshold)
    levels_above = _count_leading_true(is_above)
    levels_below = _count_leading_true(is_below[::-1])
    return Crossing(
        estimate=_estimate(levels, events, errors, trials, threshold),
        last_above=levels[levels_above - 1] if levels_above else None,
        first_below=levels[-levels_below] if levels_below else None,
    )


def _count_leading_true(flags: list[bool]) -> int:
    return flags.index(False) if False in flags else len(flags)


def _estimate(
    levels: Sequence[float], events: Sequence[int], errors: Sequence[int], trials: int, threshold: float
) -> float | None:
    """Fit rates that never rise, and interpolate between the two levels on either side of the threshold."""
    finished = np.maximum(trials - np.array(errors), _LEAST_WEIGHT)
    rates = isotonic_regression(np.array(events) / finished, weights=finished, increasing=False).x
    if not rates[0] >= threshold > rates[-1]:
        return None
    below = int(np.argmax(rates < threshold))
    above = below - 1
    return float(np.interp(threshold, rates[[below, above]], [levels[below], levels[above]]))
