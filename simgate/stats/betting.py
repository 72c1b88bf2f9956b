"""Bounds on the mean of a bounded score that hold whenever one stops, by betting (Waudby-Smith and Ramdas, 2024).

Against the claim that the mean is at most m, a gambler stakes a fixed share c of their wealth on each score x, which
multiplies it by 1 - c + c x / m. If the claim is true, the chance that it ever reaches 1 / alpha is alpha at most.
The wealth is split among several shares, so it depends on the counts alone and not on their order.
"""

from collections.abc import Mapping

import numpy as np

_STAKES = np.array([0.03, 0.1, 0.25, 0.5, 0.75, 0.95])
_WEIGHTS = np.array([0.05, 0.05, 0.1, 0.27, 0.28, 0.25])
"""The large stakes pass a good checkpoint early. The small ones catch a rate that is only a little too high."""


def refutes(counts: Mapping[float, int], mean: float, confidence: float) -> bool:
    """Whether scores from 0 to 1, each seen so many times, show their mean to be above `mean`."""
    growth = np.log1p(_STAKES[:, None] * (np.array(list(counts)) / mean - 1)) @ np.array(list(counts.values()))
    return bool(np.logaddexp.reduce(growth + np.log(_WEIGHTS)) >= -np.log(1 - confidence))


def lower_bound(counts: Mapping[float, int], confidence: float) -> float:
    low, high = 0.0, 1.0
    for _ in range(30):  # The wealth falls as the claimed mean rises.
        middle = (low + high) / 2
        low, high = (middle, high) if refutes(counts, middle, confidence) else (low, middle)
    return low


def rate_bound(events: float, trials: float, confidence: float) -> float:
    """The lower one."""
    return lower_bound({1.0: int(events), 0.0: int(trials - events)}, confidence)


def paired_loss_bounds(losses: int, gains: int, pairs: int, confidence: float) -> tuple[float, float]:
    """Lower and upper bounds on P(loss) - P(gain), in pairs that are a loss, a gain or a tie."""
    ties = pairs - losses - gains
    return (
        2 * lower_bound({1.0: losses, 0.5: ties, 0.0: gains}, confidence) - 1,
        1 - 2 * lower_bound({1.0: gains, 0.5: ties, 0.0: losses}, confidence),
    )
