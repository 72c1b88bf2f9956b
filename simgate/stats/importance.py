"""Estimate a rate from weighted samples, and say how far those weights can be trusted.

A sample's weight is its density under the distribution of interest, over its density under the one that it was drawn
from. None of these bounds is valid without assumptions: no sample shows a region that was never drawn from.
"""

import numpy as np

from simgate.arrays import Floats


def lower_bound(event_weights: Floats, samples: int, confidence: float) -> float:
    """Return the one-sided gamma lower bound on a rate (Fay and Feuer, 1997), from the weights of the events.

    With equal weights it is the exact Poisson bound.
    """
    return _gamma_quantile(event_weights, 1 - confidence) / samples


def upper_bound(event_weights: Floats, samples: int, confidence: float, heaviest_weight: float) -> float:
    """Return the one-sided gamma upper bound on a rate. It allows for one more event, of `heaviest_weight`."""
    return min(_gamma_quantile(np.append(event_weights, heaviest_weight), confidence) / samples, 1.0)


def _gamma_quantile(weights: Floats, share: float) -> float:
    """Return a quantile of the gamma distribution that has the mean and the Poisson variance of the weights' sum."""
    from scipy import special  # It is slow to import.

    shape = effective_count(weights)
    if not shape:
        return 0.0
    return float(special.gammaincinv(shape, share) * weights.sum() / shape)


def effective_count(weights: Floats) -> float:
    """Return how many samples of equal weight would be as precise as these (Kish's effective sample size)."""
    if not weights.any():
        return 0.0
    relative = weights / weights.max()
    return float(relative.sum() ** 2 / (relative**2).sum())


def tempered(weights: Floats, least_effective: float) -> Floats:
    """Raise the weights to the highest power up to 1 that leaves them this effective count, and make their sum 1."""
    for power in np.linspace(1.0, 0.0, 21):
        evened = (weights / weights.max()) ** power
        if effective_count(evened) >= least_effective:
            break
    return np.asarray(evened / evened.sum())


def tail_level(values: Floats, weights: Floats, tail_share: float) -> float:
    """Return the highest of the values that is reached or passed with a weighted share of at least `tail_share`."""
    highest_first = np.argsort(-values, kind="stable")
    shares = np.cumsum(weights[highest_first]) / weights.sum()
    position = min(int(np.searchsorted(shares, tail_share)), len(values) - 1)
    return float(values[highest_first[position]])


def unrepeated_share(first: Floats, second: Floats) -> float | None:
    """Return the share of a measure's variation that does not repeat: 1 less Spearman's correlation of two runs.

    It is None if the measure does not vary.
    """
    from scipy import stats

    if len(np.unique(first)) < 2 or len(np.unique(second)) < 2:
        return None
    return float(np.clip(1 - stats.spearmanr(first, second).statistic, 0.0, 1.0))
