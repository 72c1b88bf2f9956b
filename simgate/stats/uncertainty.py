"""Two-sided 95% intervals for statistics of several rates, from the counts behind each.

For a score from 0 to 1 they are too wide, if anything: no such score varies more than a success does.
"""

import math

import numpy as np

from simgate.arrays import Floats
from simgate.stats.correlation import mmrv

_Z, _DRAWS = 1.959964, 1000


def wilson(rates: Floats, counts: Floats) -> tuple[Floats, Floats]:
    centre = (rates * counts + _Z**2 / 2) / (counts + _Z**2)
    half = _Z * np.sqrt(counts * rates * (1 - rates) + _Z**2 / 4) / (counts + _Z**2)
    return np.clip(centre - half, 0.0, rates), np.clip(centre + half, rates, 1.0)


def gap_interval(real: Floats, real_counts: Floats, sim: Floats, sim_counts: Floats) -> tuple[float, float]:
    """For the mean of sim less real, by joining Wilson's intervals as Newcombe does for two rates.

    The simulated rates share their seeds, so their errors are added as if they all pointed one way.
    """
    (real_low, real_high), (sim_low, sim_high) = wilson(real, real_counts), wilson(sim, sim_counts)
    gap = float(np.mean(sim - real))
    down, up = (
        math.hypot(np.sum(of_sim), *of_real) / len(real)
        for of_sim, of_real in ((sim - sim_low, real_high - real), (sim_high - sim, real - real_low))
    )
    return gap - down, gap + up


def mmrv_interval(real: Floats, real_counts: Floats, sim: Floats, sim_counts: Floats) -> tuple[float, float]:
    """Noise alone swaps ranks, so the lower end counts only the swaps that the rates' intervals leave in no doubt.

    The upper end is from draws of each rate under Jeffreys' prior.
    """
    (real_low, real_high), (sim_low, sim_high) = wilson(real, real_counts), wilson(sim, sim_counts)
    sure = np.maximum(real_low[:, None] - real_high, 0.0) * (sim_high[:, None] < sim_low)
    rng = np.random.default_rng(0)
    reals, sims = (
        rng.beta(rates * counts + 0.5, (1 - rates) * counts + 0.5, (_DRAWS, len(real)))
        for rates, counts in ((real, real_counts), (sim, sim_counts))
    )
    upper = float(np.quantile([mmrv(*pair) or 0.0 for pair in zip(reals, sims, strict=True)], 0.975))
    return float(np.maximum(sure, sure.T).max(axis=1).mean()), max(upper, mmrv(real, sim) or 0.0)
