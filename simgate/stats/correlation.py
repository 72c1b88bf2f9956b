"""How well one set of success rates predicts another. A statistic that is undefined is None."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from simgate.arrays import Floats


def _order(values: Floats) -> Floats:
    """(n, n): 1 where the row's value is above the column's, -1 where it is below, and 0 for a tie."""
    return np.sign(values[:, None] - values[None, :])


def _cosine(a: Floats, b: Floats) -> float | None:
    scale = math.sqrt(np.sum(a * a) * np.sum(b * b))
    return float(np.clip(np.sum(a * b) / scale, -1.0, 1.0)) if scale else None


def pearson(real: Floats, sim: Floats) -> float | None:
    if len(real) < 2 or np.ptp(real) == 0 or np.ptp(sim) == 0:
        return None
    return _cosine(real - real.mean(), sim - sim.mean())


def fisher_lower_bound(r: float, n: int, confidence: float) -> float | None:
    """The one-sided bound on Pearson's r by Fisher's z, which needs four points."""
    if n < 4:
        return None
    return r if abs(r) == 1 else math.tanh(math.atanh(r) - NormalDist().inv_cdf(confidence) / math.sqrt(n - 3))


def spearman(real: Floats, sim: Floats) -> float | None:
    """Tied values share their mean rank."""
    return _cosine(_order(real).sum(axis=1), _order(sim).sum(axis=1))


def kendall(real: Floats, sim: Floats) -> float | None:
    """Kendall's tau-b."""
    return _cosine(_order(real), _order(sim))


def mmrv(real: Floats, sim: Floats) -> float | None:
    """Mean maximum rank violation (Li, Hsu, Gu et al., arXiv:2405.05941).

    A pair is a violation when one is strictly better in one domain and not in the other. It costs the gap between
    their real rates, and each policy scores its worst.
    """
    if len(real) < 2:
        return None
    violated = (_order(real) > 0) != (_order(sim) > 0)
    return float((np.abs(real[:, None] - real[None, :]) * violated).max(axis=1).mean())


def pooled_pearson(tasks: Sequence[tuple[Floats, Floats]]) -> float | None:
    """Within tasks: each is first taken from its own mean, so that their differing difficulty makes no correlation."""
    real, sim = (
        np.concatenate([np.zeros(0), *((pair[side] - pair[side].mean()) * (np.ptp(pair[side]) > 0) for pair in tasks)])
        for side in (0, 1)
    )
    return _cosine(real, sim)
