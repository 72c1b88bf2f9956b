"""A real success rate, tightened by simulated episodes that are paired with its trials.

This is prediction-powered inference with a tuned weight (Angelopoulos, Duchi and Zrnic, arXiv:2311.01453). The trials'
rate is corrected by how far their paired episodes fall from a large pool of episodes of the same kind. The result goes
into an exact bound as if it came from more trials: the plain normal bound does not keep its coverage at these counts.
"""

import numpy as np

from simgate.arrays import Floats


def effective_sample(real: Floats, sim: Floats, pool: Floats) -> tuple[float, float]:
    """Return the successes and the count of as many plain trials as these assisted ones are worth.

    `real` has the trials, `sim` the episode from the same start as each trial, and `pool` further episodes of the same
    scenario. Each value is 1 for a success or 0 for a failure.
    """
    count = len(real)

    # One disagreement of each kind is added, so that a short run of luck does not pass for a perfect simulator.
    padded_count = count + 2
    real_rate = (real.sum() + 1) / padded_count
    sim_rate = (sim.sum() + 1) / padded_count
    covariance = max(float(real @ sim) / padded_count - real_rate * sim_rate, 0.0)
    slope = covariance / (sim_rate * (1 - sim_rate))  # Of the regression of trial on episode.
    pool_share = len(pool) / (len(pool) + count)  # A small pool knows the simulated rate poorly, so it helps less.

    weight = pool_share * min(slope, 1.0)  # The paper's lambda.
    corrected_rate = real.mean() + weight * (pool.mean() - sim.mean())
    estimate = float(np.clip(corrected_rate, 0.0, 1.0))

    # R squared is the share of the trials' variance that the episodes explain. Chance alone explains 1 / count.
    r_squared = pool_share * slope * covariance / (real_rate * (1 - real_rate)) - 1 / count
    effective_count = count / (1 - max(float(r_squared), 0.0))
    return estimate * effective_count, effective_count
