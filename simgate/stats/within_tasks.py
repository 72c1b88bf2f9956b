"""The correlation of true real rates with simulated ones, within tasks, from a table of checkpoints by tasks.

`real` and `sim` have the shape (checkpoints, tasks). Each task's mean is taken out, so its difficulty counts for
nothing. What is left has two parts: each checkpoint's overall lead, which all its tasks share, and its lead on one task
beyond that. The first part has only as many independent values as there are checkpoints, however many tasks there are.

`noise` has an estimate of each real rate's sampling variance. It is taken out of the real rates' variance (Spearman's
correction for attenuation), since a rate from two trials is mostly noise, and no simulator can predict that.
"""

import functools
from typing import NamedTuple

import numpy as np

from simgate.arrays import Floats

LEAST_CHECKPOINTS = 3
"""The bound needs this many independent checkpoints."""

_DRAWS = 4000
_ROUNDING_TOLERANCE = 1e-12


class _Covariance(NamedTuple):
    """The variances of simulated and real rates, and their covariance. The three arrays have one shape."""

    sim: Floats
    real: Floats
    joint: Floats


def sampling_variance(rate: float, trials: int | None) -> float:
    """Return the unbiased estimate of a success rate's sampling variance, or 0 where there is none."""
    if trials is None or trials < 2:
        return 0.0
    return rate * (1 - rate) / (trials - 1)


def pearson(real: Floats, sim: Floats, noise: Floats) -> float | None:
    """Return the corrected correlation, or None if the checkpoints differ on no task in one of the two domains."""
    within = _covariance_by_task(real, sim)
    if min(within.sim.mean(), within.real.mean()) < _ROUNDING_TOLERANCE:
        return None
    pooled = _Covariance(*np.mean(within, axis=1))
    return float(_correlation(pooled.sim, pooled.real - noise.mean(), pooled.joint))


def lower_bound(real: Floats, sim: Floats, noise: Floats, checkpoints: int, confidence: float) -> float | None:
    """Return a one-sided lower bound on the corrected correlation, over further checkpoints and tasks like these.

    `checkpoints` says how many of the rows are independent. The bound is a quantile of a generalised pivotal quantity:
    each part's covariance is drawn with that part's own degrees of freedom. The tasks are also reweighted by the
    Bayesian bootstrap, since a few broken tasks give longer tails than a normal distribution has.
    """
    if checkpoints < LEAST_CHECKPOINTS or pearson(real, sim, noise) is None:
        return None
    tasks = real.shape[1]
    real_means = real.mean(axis=1, keepdims=True)
    sim_means = sim.mean(axis=1, keepdims=True)
    weights = _task_weights(tasks)
    drawn = _draw_covariance(_covariance_by_task(real_means, sim_means), checkpoints - 1, stream=0)
    if tasks > 1:
        by_task = _covariance_by_task(real - real_means, sim - sim_means)
        reweighted = _Covariance(*(weights @ moment for moment in by_task))
        specific = _draw_covariance(reweighted, (checkpoints - 1) * (tasks - 1), stream=1)
        drawn = _Covariance(*np.add(drawn, specific))
    correlations = _correlation(drawn.sim, drawn.real - weights @ noise.mean(axis=0), drawn.joint)
    return float(np.quantile(correlations, 1 - confidence))


def _covariance_by_task(real: Floats, sim: Floats) -> _Covariance:
    """Return the sample covariance over the checkpoints, for each task."""
    real = real - real.mean(axis=0)
    sim = sim - sim.mean(axis=0)
    degrees = max(len(real) - 1, 1)
    return _Covariance(*(product.sum(axis=0) / degrees for product in (sim * sim, real * real, real * sim)))


def _draw_covariance(sample: _Covariance, degrees: int, stream: int) -> _Covariance:
    """Draw true covariances that fit a sample's, by way of the regression of the real rates on the simulated ones.

    For normal values, the quantiles of the correlations that these give are exact confidence bounds.
    """
    sim_pivot, residual_pivot, slope_pivot = _pivots(degrees, stream)
    sample_sim = np.maximum(sample.sim, _ROUNDING_TOLERANCE)
    sample_slope = sample.joint / sample_sim
    sample_residual = np.maximum(sample.real - sample_slope * sample.joint, 0.0)

    sim = degrees * sample_sim / sim_pivot
    residual = degrees * sample_residual / residual_pivot
    slope = sample_slope + slope_pivot * np.sqrt(residual / (degrees * sample_sim))
    return _Covariance(sim=sim, real=slope**2 * sim + residual, joint=slope * sim)


def _correlation(sim_variance: Floats, real_variance: Floats, covariance: Floats) -> Floats:
    """Return the correlation. Where the correction has left too little of the real variance, it is 1 or -1."""
    scale = np.sqrt(sim_variance * np.maximum(real_variance, _ROUNDING_TOLERANCE))
    return np.clip(covariance / scale, -1.0, 1.0)


@functools.lru_cache(64)
def _pivots(degrees: int, stream: int) -> tuple[Floats, Floats, Floats]:
    rng = np.random.default_rng([stream, degrees])
    return rng.chisquare(degrees, _DRAWS), rng.chisquare(degrees - 1, _DRAWS), rng.standard_normal(_DRAWS)


@functools.lru_cache(8)
def _task_weights(tasks: int) -> Floats:
    return np.random.default_rng(tasks).dirichlet(np.ones(tasks), _DRAWS)
