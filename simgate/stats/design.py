"""How many episodes a test needs, where their count is fixed beforehand."""

import functools
import math

import numpy as np

POWER = 0.9
"""The chance with which a test should pass a checkpoint that fails half as often as is allowed."""


@functools.cache
def fixed_sample_size(allowed_rate: float, confidence: float, max_count: int) -> int | None:
    """Return the least count at which the exact binomial test of a failure rate reaches POWER.

    The test passes when it shows, at `confidence`, that the failure rate is under `allowed_rate`. Return None where no
    count can show that, or where the normal approximation puts the count beyond `max_count`.
    """
    from scipy import special  # It is slow to import, and most commands plan no count.

    if not 0 < allowed_rate < 1:
        return 1 if allowed_rate >= 1 else None

    # The normal approximation is off by less than half of the answer, so it limits the exact search.
    confidence_term = special.ndtri(confidence) * math.sqrt(1 - allowed_rate)
    power_term = special.ndtri(POWER) * math.sqrt(0.5 - allowed_rate / 4)
    approximate_count = 4 * (confidence_term + power_term) ** 2 / allowed_rate
    if approximate_count > max_count:
        return None

    # One column for each count of episodes, and one row for each count of failures that the test might tolerate.
    counts = np.arange(1, int(2 * approximate_count) + 30)
    failure_counts = np.arange(int(allowed_rate * counts[-1]) + 1)
    tolerated = np.minimum(failure_counts[:, None], counts)
    is_valid_test = special.bdtr(tolerated, counts, allowed_rate) <= 1 - confidence
    pass_chance = special.bdtr(tolerated, counts, allowed_rate / 2)
    power = (pass_chance * is_valid_test).max(axis=0)
    return int(counts[np.argmax(power >= POWER)])


def clean_count(rate: float, confidence: float) -> int:
    """Return how many episodes with no event show, by Clopper-Pearson, that the event's rate is under `rate`."""
    return math.ceil(math.log(1 - confidence) / math.log(1 - rate))
