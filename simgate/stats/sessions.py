"""Bounds on a success rate from trials that come in sessions, within which they are alike.

Each session has a rate of its own, drawn from a beta distribution around the true rate, so the successes of a session
are beta-binomial. Throughout, `correlation` is that between two trials of one session, and `sizes` has each session's
count of trials.
"""

import functools
from collections import Counter

import numpy as np

from simgate.arrays import Floats
from simgate.stats import binomial

_BISECTION_STEPS = 34


def design_effect(sizes: tuple[int, ...], correlation: float) -> float:
    """Return Kish's design effect: the variance of the trials' mean, over that of as many independent trials."""
    if not sizes:
        return 1.0
    weighted_mean_size = sum(size**2 for size in sizes) / max(sum(sizes), 1)
    return 1 + correlation * (weighted_mean_size - 1)


def chance_of_at_least(sizes: tuple[int, ...], rate: float, correlation: float) -> Floats:
    """Return the chance of so many successes or more, for each count from 0 to all of the trials.

    The distribution of the total is the convolution of the sessions' distributions, found by Fourier transform.
    """
    possible_totals = sum(sizes) + 1
    spectrum = np.ones(possible_totals // 2 + 1, dtype=complex)
    for size, sessions in Counter(sizes).items():
        session_chances = _beta_binomial(size, rate, correlation)
        spectrum *= np.fft.rfft(session_chances, possible_totals) ** sessions
    total_chances = np.fft.irfft(spectrum, possible_totals)
    upper_tail: Floats = np.cumsum(total_chances[::-1])[::-1]
    return upper_tail


@functools.lru_cache(1 << 16)
def lower_bound(successes: int, sizes: tuple[int, ...], correlation: float, confidence: float) -> float:
    """Return the exact one-sided lower bound on the true rate.

    It is the rate at which so many successes or more have a chance of `1 - confidence`. With no correlation, or one
    trial to a session, that is the Clopper-Pearson bound.
    """
    independent_bound = binomial.lower_bound(successes, sum(sizes), confidence)
    if not successes or design_effect(sizes, correlation) == 1:
        return independent_bound
    # It never exceeds the bound for independent trials, so it is valid too where they are less alike than assumed.
    low = 0.0
    high = independent_bound
    for _ in range(_BISECTION_STEPS):
        middle = (low + high) / 2
        if chance_of_at_least(sizes, middle, correlation)[successes] <= 1 - confidence:
            low = middle
        else:
            high = middle
    return low


@functools.lru_cache(1 << 12)
def risk_taken(sizes: tuple[int, ...], threshold: float, correlation: float, allowed_risk: float) -> float:
    """Return the chance that a true rate exactly on the threshold passes a test that may take `allowed_risk`.

    Counts are whole, so the test takes less than it may, and a later test can have the rest.
    """
    if not 0 < threshold < 1:
        return 0.0
    chances = chance_of_at_least(sizes, threshold, correlation)
    return float(max(chances[chances <= allowed_risk], default=0.0))


def _beta_binomial(size: int, rate: float, correlation: float) -> Floats:
    """Return the chance of each count of successes in one session."""
    from scipy import special

    successes = np.arange(size + 1)
    failures = size - successes
    log_orderings = -np.log(size + 1) - special.betaln(successes + 1, failures + 1)  # The binomial coefficient.
    if correlation:
        # The shape of the beta distribution whose mean is `rate`, and which gives this correlation.
        concentration = 1 / correlation - 1
        alpha = rate * concentration
        beta = (1 - rate) * concentration
        log_ordering_chance = special.betaln(successes + alpha, failures + beta) - special.betaln(alpha, beta)
    else:
        log_ordering_chance = special.xlogy(successes, rate) + special.xlog1py(failures, -rate)
    chances: Floats = np.exp(log_orderings + log_ordering_chance)
    return chances
