"""Bounds on a rate from trials that come in sessions, within which they are alike.

Each session has a rate of its own, drawn from a beta distribution around the true rate. `correlation` is that between
two trials of one session, so the successes of a session are beta-binomial. `sizes` has each session's count of trials.
"""

import functools
from collections import Counter

import numpy as np

from simgate.arrays import Floats
from simgate.stats import binomial

_HALVINGS = 34


def design_effect(sizes: tuple[int, ...], correlation: float) -> float:
    """Return Kish's factor: the variance of their mean, against that of as many independent trials."""
    return 1 + correlation * (sum(size**2 for size in sizes) / max(sum(sizes), 1) - 1) if sizes else 1.0


def chance_of_at_least(sizes: tuple[int, ...], rate: float, correlation: float) -> Floats:
    """Return the chance of so many successes or more, for each count from 0 to all of the trials."""
    counts = sum(sizes) + 1
    spectrum = np.ones(counts // 2 + 1, dtype=complex)
    for size, sessions in Counter(sizes).items():
        spectrum *= np.fft.rfft(_beta_binomial(size, rate, correlation), counts) ** sessions
    tail: Floats = np.cumsum(np.fft.irfft(spectrum, counts)[::-1])[::-1]
    return tail


def _beta_binomial(size: int, rate: float, correlation: float) -> Floats:
    """Return the chance of each count of successes in one session."""
    from scipy import special

    successes = np.arange(size + 1)
    ways = -np.log(size + 1) - special.betaln(successes + 1, size - successes + 1)
    if correlation:
        weight = 1 / correlation - 1
        a, b = rate * weight, (1 - rate) * weight
        log_chances = special.betaln(successes + a, size - successes + b) - special.betaln(a, b)
    else:
        log_chances = special.xlogy(successes, rate) + special.xlog1py(size - successes, -rate)
    chances: Floats = np.exp(ways + log_chances)
    return chances


@functools.lru_cache(1 << 16)
def lower_bound(successes: int, sizes: tuple[int, ...], correlation: float, confidence: float) -> float:
    """Return the exact one-sided bound. With no correlation, or one trial to a session, it is Clopper-Pearson's."""
    independent = binomial.lower_bound(successes, sum(sizes), confidence)
    if not successes or design_effect(sizes, correlation) == 1:
        return independent
    low, high = 0.0, independent  # So it is valid too where the trials are less alike than assumed.
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        if chance_of_at_least(sizes, middle, correlation)[successes] <= 1 - confidence:
            low = middle
        else:
            high = middle
    return low


@functools.lru_cache(1 << 12)
def risk_taken(sizes: tuple[int, ...], threshold: float, correlation: float, allowed: float) -> float:
    """Return the chance that a true rate on the threshold passes a test that may take the risk `allowed`.

    Counts are whole, so it is less than that, and a later test can have the rest.
    """
    if not 0 < threshold < 1:
        return 0.0
    chances = chance_of_at_least(sizes, threshold, correlation)
    return float(max(chances[chances <= allowed], default=0.0))
