"""How well simulated success rates predict real ones.

`real` and `sim` have one rate for each checkpoint, in the same order. A statistic that is undefined is None.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from simgate.arrays import Floats


def pearson(real: Floats, sim: Floats) -> float | None:
    """Return Pearson's correlation coefficient r."""
    if len(real) < 2 or np.ptp(real) == 0 or np.ptp(sim) == 0:
        return None
    return _cosine(real - real.mean(), sim - sim.mean())


def fisher_lower_bound(r: float, points: int, confidence: float) -> float | None:
    """Return the one-sided lower bound on Pearson's `r` by Fisher's z-transform, which needs four points."""
    if points < 4:
        return None
    if abs(r) == 1:
        return r
    fisher_z = math.atanh(r)
    margin = NormalDist().inv_cdf(confidence) / math.sqrt(points - 3)
    return math.tanh(fisher_z - margin)


def spearman(real: Floats, sim: Floats) -> float | None:
    """Return Spearman's rank correlation. Tied values share their mean rank."""
    # The sum of a value's comparisons is twice its rank's distance from the mean rank.
    real_ranks = _comparisons(real).sum(axis=1)
    sim_ranks = _comparisons(sim).sum(axis=1)
    return _cosine(real_ranks, sim_ranks)


def kendall(real: Floats, sim: Floats) -> float | None:
    """Return Kendall's tau-b, the rank correlation that allows for ties."""
    return _cosine(_comparisons(real), _comparisons(sim))


def mmrv(real: Floats, sim: Floats) -> float | None:
    """Return the mean maximum rank violation (Li, Hsu, Gu et al., arXiv:2405.05941).

    A pair of checkpoints is a violation when one is strictly better in one domain and not in the other. It costs the
    gap between their real rates, and each checkpoint scores its worst violation.
    """
    if len(real) < 2:
        return None
    is_violation = (_comparisons(real) > 0) != (_comparisons(sim) > 0)
    real_gaps = np.abs(real[:, None] - real[None, :])
    worst_violations = (real_gaps * is_violation).max(axis=1)
    return float(worst_violations.mean())


def pooled_pearson(tasks: Sequence[tuple[Floats, Floats]]) -> float | None:
    """Return Pearson's r within tasks, from each task's real and simulated rates.

    Each task's mean is taken out first, so that the tasks' differing difficulty makes no correlation.
    """
    real_deviations = [np.zeros(0)]
    sim_deviations = [np.zeros(0)]
    for real, sim in tasks:
        real_deviations.append(_deviations(real))
        sim_deviations.append(_deviations(sim))
    return _cosine(np.concatenate(real_deviations), np.concatenate(sim_deviations))


def _deviations(values: Floats) -> Floats:
    """Return the values less their mean. Values that are all equal give exact zeros, however the mean rounds."""
    deviations: Floats = (values - values.mean()) * (np.ptp(values) > 0)
    return deviations


def _comparisons(values: Floats) -> Floats:
    """Return a square matrix: 1 where the row's value is above the column's, -1 where it is below, 0 for a tie."""
    return np.sign(values[:, None] - values[None, :])


def _cosine(a: Floats, b: Floats) -> float | None:
    """Return the cosine of the angle between two arrays, or None if either is all zeros."""
    norms = math.sqrt(np.sum(a * a) * np.sum(b * b))
    if not norms:
        return None
    return float(np.clip(np.sum(a * b) / norms, -1.0, 1.0))
