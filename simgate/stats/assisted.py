"""A real success rate, tightened by simulated episodes that are paired with its trials.

This is prediction-powered inference with a tuned weight (Angelopoulos, Duchi and Zrnic, arXiv:2311.01453). The trials'
rate is corrected by how far their own episodes fall from many more of the same kind. The result goes into an exact
bound as if it came from more trials: the plain normal bound does not keep its coverage at these counts.
"""

import numpy as np

from simgate.arrays import Floats


def effective_sample(real: Floats, sim: Floats, pool: Floats) -> tuple[float, float]:
    """The successes and the count of as many plain trials as these are worth. Each value is 0 or 1."""
    count = len(real)
    # One disagreement of each kind is added, so that a short run of luck does not pass for a perfect simulator.
    real_rate, sim_rate = (real.sum() + 1) / (count + 2), (sim.sum() + 1) / (count + 2)
    covariance = max(float(real @ sim) / (count + 2) - real_rate * sim_rate, 0.0)
    known = len(pool) / (len(pool) + count)
    slope = covariance / (sim_rate * (1 - sim_rate))
    explained = known * slope * covariance / (real_rate * (1 - real_rate)) - 1 / count  # Chance explains 1 / count.
    estimate = float(np.clip(real.mean() + known * min(slope, 1.0) * (pool.mean() - sim.mean()), 0.0, 1.0))
    worth = count / (1 - max(float(explained), 0.0))
    return estimate * worth, worth
