"""Test whether two sets of answers to the same requests come from one model, which may sample noise.

Answers are arrays of (requests, repeats, values), with the same shape on both sides.
"""

import itertools
from functools import cache

import numpy as np

from simgate.arrays import Floats

FALSE_ALARM_RISK = 1e-6
"""The chance that one comparison finds a difference between the answers of one model."""
TOLERANCE = 0.02
"""A difference counts as rounding up to this share of a value's standard deviation over all answers."""
_LEAST_SPREAD = 0.25
"""For the tolerance, that deviation is at least this share of the value's size, since rounding follows the size."""


def answers_differ(first: Floats, second: Floats) -> bool:
    """Return whether the mean answers differ by more than noise and rounding explain.

    Where neither side is noisy, one answer that differs is enough.
    """
    if first.shape != second.shape:
        return True
    tolerances = _tolerances(np.concatenate([first, second]))
    noise = np.maximum(np.ptp(first, axis=1), np.ptp(second, axis=1))
    if (noise <= tolerances).all():
        return bool((np.abs(first.mean(axis=1) - second.mean(axis=1)) > tolerances).any())
    return p_value(first, second) < FALSE_ALARM_RISK


def tells_requests_apart(answers: Floats) -> bool:
    """Return whether the test would notice a model that gave each request the answer to another.

    If it would not, the answers are too noisy, or too much alike, to identify their model.
    """
    return answers_differ(answers, np.roll(answers, 1, axis=0))


def p_value(first: Floats, second: Floats) -> float:
    """Combine an exact permutation test for each request by Fisher's method.

    It is valid for noise of any distribution, as long as each answer is drawn independently.
    """
    from scipy import special  # It is slow to import.

    tolerances = _tolerances(np.concatenate([first, second]))
    p_values = [_permutation_p_value(*pair, tolerances) for pair in zip(first, second, strict=True)]
    return float(special.gammaincc(len(p_values), -np.log(p_values).sum()))


def _tolerances(answers: Floats) -> Floats:
    """Return how much each value may differ by rounding alone. It does not depend on which side gave an answer."""
    sizes = np.sqrt(np.mean(answers**2, axis=(0, 1)))
    spreads = np.maximum(answers.std(axis=(0, 1)), _LEAST_SPREAD * sizes)
    tolerances: Floats = TOLERANCE * np.maximum(spreads, 1e-9)
    return tolerances


def _permutation_p_value(first: Floats, second: Floats, tolerances: Floats) -> float:
    """Return the share of all ways to halve one request's answers that set the halves as far apart as these are.

    The distance is the Gaussian likelihood ratio of two means against one, summed over the values.
    """
    if (np.abs(first.mean(axis=0) - second.mean(axis=0)) <= tolerances).all():
        return 1.0
    pooled = np.concatenate([first, second])
    half_differences = _halvings(len(first)) @ (pooled - pooled.mean(axis=0)) / len(pooled)
    explained_shares = half_differences**2 / (pooled.var(axis=0) + (tolerances / 4) ** 2)
    distances = -np.log1p(-explained_shares).sum(axis=1)
    return float(np.mean(distances >= distances[0] * (1 - 1e-9)))


@cache
def _halvings(repeats: int) -> Floats:
    """Return a row of 1 and -1 for each way to choose half of twice `repeats` answers. The first is as they came."""
    chosen = np.array(list(itertools.combinations(range(2 * repeats), repeats)))
    signs = np.full((len(chosen), 2 * repeats), -1.0)
    np.put_along_axis(signs, chosen, 1.0, axis=1)
    return signs
