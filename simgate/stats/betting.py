"""Bounds on the mean of a bounded score that hold whenever one stops, by betting (Waudby-Smith and Ramdas, 2024).

Against the claim that the mean is at most m, a gambler stakes a fixed share c of their wealth on each score x, which
multiplies it by 1 - c + c x / m. If the claim is true, the chance that it ever reaches 1 / alpha is alpha at most.
The wealth is split among several shares, so it depends on the counts alone and not on their order.
"""

import bisect
import functools
import math
import operator
from collections.abc import Mapping

import numpy as np

from simgate.arrays import Floats

_STAKES = np.array([0.03, 0.1, 0.25, 0.5, 0.75, 0.95])
_WEIGHTS = np.array([0.05, 0.05, 0.1, 0.27, 0.28, 0.25])
"""The large stakes pass a good checkpoint early. The small ones catch a rate that is only a little too high."""


def refutes(counts: Mapping[float, int], mean: float, confidence: float) -> bool:
    """Whether scores from 0 to 1, each seen so many times, show their mean to be above `mean`."""
    return _wealth(np.array(list(counts)), np.array(list(counts.values())), np.array([mean]))[0] >= -math.log(
        1 - confidence
    )


def _wealth(scores: Floats, times: Floats, means: Floats) -> list[float]:
    """Its logarithm, against each of the means."""
    growth = np.log1p(_STAKES[:, None] * (scores / means[:, None, None] - 1)) @ times
    return list(np.logaddexp.reduce(growth + np.log(_WEIGHTS), axis=1).tolist())


def lower_bound(counts: Mapping[float, float], confidence: float) -> float:
    scores, times, low, step = np.array(list(counts)), np.array(list(counts.values())), 0.0, 1.0
    for _ in range(6):  # The wealth falls as the claimed mean rises. Each round adds five bits.
        wealth = _wealth(scores, times, low + (step := step / 32) * np.arange(1, 32))
        low += step * bisect.bisect_right(wealth, math.log(1 - confidence), key=operator.neg)
    return low


def mean_lower_bound(values: Floats, low: float, high: float, confidence: float) -> float:
    """Return the lower bound on the mean of values that must lie from `low` to `high`."""
    if not len(values):
        return low
    scores, times = np.unique((values - low) / (high - low), return_counts=True)
    return low + (high - low) * lower_bound(dict(zip(scores.tolist(), times.tolist(), strict=True)), confidence)


@functools.lru_cache(1 << 16)
def rate_bound(events: float, trials: float, confidence: float) -> float:
    """The lower one."""
    return lower_bound({1.0: int(events), 0.0: int(trials - events)}, confidence)


@functools.lru_cache(1 << 17)
def paired_loss_bounds(losses: int, gains: int, pairs: int, confidence: float) -> tuple[float, float]:
    """Lower and upper bounds on P(loss) - P(gain), in pairs that are a loss, a gain or a tie."""
    ties = pairs - losses - gains
    return (
        2 * lower_bound({1.0: losses, 0.5: ties, 0.0: gains}, confidence) - 1,
        1 - 2 * lower_bound({1.0: gains, 0.5: ties, 0.0: losses}, confidence),
    )
