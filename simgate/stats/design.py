"""How many episodes a design takes, where their count is fixed beforehand."""

import functools
import math

import numpy as np

POWER = 0.9


@functools.cache
def fixed_count(allowed: float, confidence: float, most: int) -> int | None:
    """The least at which an exact test passes half of the allowed failure rate 9 times in 10. None beyond `most`."""
    from scipy import special  # It is slow to import, and most commands plan no count.

    if not 0 < allowed < 1:
        return 1 if allowed >= 1 else None
    # The normal approximation is within a half of the answer.
    sigmas = special.ndtri(confidence) * math.sqrt(1 - allowed) + special.ndtri(POWER) * math.sqrt(0.5 - allowed / 4)
    if (about := 4 * sigmas**2 / allowed) > most:
        return None
    counts = np.arange(1, int(2 * about) + 30)
    failures = np.arange(int(allowed * counts[-1]) + 1)[:, None]
    passes = special.bdtr(np.minimum(failures, counts), counts, allowed) <= 1 - confidence
    power = (special.bdtr(np.minimum(failures, counts), counts, allowed / 2) * passes).max(axis=0)
    return int(counts[np.argmax(power >= POWER)])


def clean_count(rate: float, confidence: float) -> int:
    """How many episodes with no event show that its rate is under `rate`."""
    return math.ceil(math.log(1 - confidence) / math.log(1 - rate))
