"""Bounds on the mean of a bounded score that are valid whenever one stops, by betting (Waudby-Smith and Ramdas, 2024).

A gambler bets against the claim that the mean is at most `mean`. On each score they stake a fixed share of their
wealth, which multiplies the wealth by `1 - stake + stake * score / mean`. If the claim is true, the chance that the
wealth ever grows by a factor of `1 / risk` is at most `risk` (Ville's inequality), where `risk` is `1 - confidence`.
Wealth that high refutes the claim, and the lower bound is the highest mean that is refuted.

The wealth is split among several fixed stakes, so it depends only on how often each score occurred, not on their order.
"""

import bisect
import functools
import math
import operator
from collections.abc import Mapping

import numpy as np

from simgate.arrays import Floats

_STAKES = np.array([0.03, 0.1, 0.25, 0.5, 0.75, 0.95])
"""The large stakes pass a good checkpoint early. The small ones catch a rate that is only a little too high."""
_WEIGHTS = np.array([0.05, 0.05, 0.1, 0.27, 0.28, 0.25])
"""The share of the starting wealth that plays each stake."""

_SEARCH_ROUNDS = 6
_STEPS_PER_ROUND = 32
"""Each round of the search for a bound adds five bits of precision."""


def refutes(counts: Mapping[float, int], mean: float, confidence: float) -> bool:
    """Return whether the scores show their true mean to be above `mean`.

    `counts` maps each score, from 0 to 1, to how often it occurred.
    """
    scores = np.array(list(counts))
    occurrences = np.array(list(counts.values()))
    [log_wealth] = _log_wealth(scores, occurrences, np.array([mean]))
    return log_wealth >= -math.log(1 - confidence)


def lower_bound(counts: Mapping[float, float], confidence: float) -> float:
    """Return the one-sided lower bound on the true mean. `counts` maps each score, from 0 to 1, to its occurrences."""
    scores = np.array(list(counts))
    occurrences = np.array(list(counts.values()))
    log_risk = math.log(1 - confidence)
    bound = 0.0
    step = 1.0
    for _ in range(_SEARCH_ROUNDS):
        step /= _STEPS_PER_ROUND
        claimed_means = bound + step * np.arange(1, _STEPS_PER_ROUND)
        log_wealth = _log_wealth(scores, occurrences, claimed_means)
        # The wealth falls as the claimed mean rises, so the refuted claims come first.
        refuted_claims = bisect.bisect_right(log_wealth, log_risk, key=operator.neg)
        bound += step * refuted_claims
    return bound


def mean_lower_bound(values: Floats, low: float, high: float, confidence: float) -> float:
    """Return the lower bound on the true mean of values that must lie from `low` to `high`."""
    if not len(values):
        return low
    scores = (values - low) / (high - low)
    return low + (high - low) * lower_bound(score_counts(scores), confidence)


def score_counts(scores: Floats) -> dict[float, float]:
    """Return how often each distinct score occurs, as `lower_bound` takes it."""
    distinct, occurrences = np.unique(scores, return_counts=True)
    return dict(zip(distinct.tolist(), occurrences.tolist(), strict=True))


@functools.lru_cache(1 << 16)
def rate_lower_bound(events: float, trials: float, confidence: float) -> float:
    """Return the lower bound on the true rate of an event."""
    return lower_bound({1.0: int(events), 0.0: int(trials - events)}, confidence)


@functools.lru_cache(1 << 17)
def paired_loss_bounds(losses: int, gains: int, pairs: int, confidence: float) -> tuple[float, float]:
    """Return the lower and the upper bound on P(loss) - P(gain), where each pair is a loss, a gain or a tie.

    With a loss scored 1, a tie 0.5 and a gain 0, that difference is twice the mean score, less 1.
    """
    ties = pairs - losses - gains
    least_loss_score = lower_bound({1.0: losses, 0.5: ties, 0.0: gains}, confidence)
    least_gain_score = lower_bound({1.0: gains, 0.5: ties, 0.0: losses}, confidence)
    return 2 * least_loss_score - 1, 1 - 2 * least_gain_score


def _log_wealth(scores: Floats, occurrences: Floats, claimed_means: Floats) -> list[float]:
    """Return the logarithm of the final wealth, from a start of 1, for a bet against each of the claimed means."""
    relative_excess = scores / claimed_means[:, None, None] - 1  # (means, 1, scores)
    log_growth = np.log1p(_STAKES[:, None] * relative_excess) @ occurrences  # (means, stakes)
    log_wealth: list[float] = np.logaddexp.reduce(log_growth + np.log(_WEIGHTS), axis=1).tolist()
    return log_wealth
