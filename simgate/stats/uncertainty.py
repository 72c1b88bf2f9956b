"""Two-sided 95% intervals for statistics of several rates, from the counts behind each rate.

`real` and `sim` have one rate for each checkpoint, and `real_counts` and `sim_counts` the trials and episodes behind
those. For a score from 0 to 1 the intervals are too wide, if anything: no such score varies more than a success does.
"""

import math

import numpy as np

from simgate.arrays import Floats
from simgate.stats.correlation import mmrv

_UPPER_QUANTILE = 0.975
_Z = 1.959964
"""That quantile of the standard normal distribution."""
_POSTERIOR_DRAWS = 1000


def wilson_interval(rates: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """Return the lower ends and the upper ends of Wilson's score interval on each rate."""
    centre = (rates * counts + _Z**2 / 2) / (counts + _Z**2)
    half_width = _Z * np.sqrt(counts * rates * (1 - rates) + _Z**2 / 4) / (counts + _Z**2)
    return np.clip(centre - half_width, 0.0, rates), np.clip(centre + half_width, rates, 1.0)


def gap_interval(real: Floats, real_counts: Floats, sim: Floats, sim_counts: Floats) -> tuple[float, float]:
    """Return the interval on the mean of `sim - real`, by joining Wilson's intervals as Newcombe does for two rates."""
    real_low, real_high = wilson_interval(real, real_counts)
    sim_low, sim_high = wilson_interval(sim, sim_counts)
    gap = float(np.mean(sim - real))
    margin_below = _mean_margin(sim_margins=sim - sim_low, real_margins=real_high - real)
    margin_above = _mean_margin(sim_margins=sim_high - sim, real_margins=real - real_low)
    return gap - margin_below, gap + margin_above


def mmrv_interval(real: Floats, real_counts: Floats, sim: Floats, sim_counts: Floats) -> tuple[float, float]:
    """Return the interval on the mean maximum rank violation.

    Noise alone swaps ranks, so the lower end counts only the swaps that the rates' Wilson intervals leave in no doubt.
    The upper end is from draws of each rate under Jeffreys' prior, and is never below the observed value.
    """
    real_low, real_high = wilson_interval(real, real_counts)
    sim_low, sim_high = wilson_interval(sim, sim_counts)
    # In each matrix, the row's checkpoint is compared with the column's.
    certain_real_lead = np.maximum(real_low[:, None] - real_high, 0.0)
    certainly_trails_in_sim = sim_high[:, None] < sim_low
    certain_violations = certain_real_lead * certainly_trails_in_sim
    worst_violations = np.maximum(certain_violations, certain_violations.T).max(axis=1)
    lower = float(worst_violations.mean())

    rng = np.random.default_rng(0)
    real_draws = _posterior_draws(rng, real, real_counts)
    sim_draws = _posterior_draws(rng, sim, sim_counts)
    drawn_mmrvs = [mmrv(real_draw, sim_draw) or 0.0 for real_draw, sim_draw in zip(real_draws, sim_draws, strict=True)]
    upper = float(np.quantile(drawn_mmrvs, _UPPER_QUANTILE))
    observed = mmrv(real, sim) or 0.0
    return lower, max(upper, observed)


def _mean_margin(sim_margins: Floats, real_margins: Floats) -> float:
    """Join the margins of the single rates into the margin of their mean gap.

    The real rates are independent, so their margins add in quadrature. The simulated rates share their seeds, so their
    margins are added in full, as if their errors all pointed one way.
    """
    return math.hypot(np.sum(sim_margins), *real_margins) / len(real_margins)


def _posterior_draws(rng: np.random.Generator, rates: Floats, counts: Floats) -> Floats:
    """Draw the true rates from their beta posteriors under Jeffreys' prior. The shape is (draws, checkpoints)."""
    successes = rates * counts
    failures = (1 - rates) * counts
    return rng.beta(successes + 0.5, failures + 0.5, (_POSTERIOR_DRAWS, len(rates)))
