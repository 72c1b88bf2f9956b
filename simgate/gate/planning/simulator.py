"""Plan the simulator's side: trials of other checkpoints that would raise its level, and further episodes."""

import bisect
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from simgate.gate.planning.forecast import FUTURES
from simgate.gate.rates import Rate
from simgate.gate.validity.assessment import simulator_level
from simgate.gate.validity.records import SimRealPoint, StratumResult, TaskValidity
from simgate.stats import betting
from simgate.workspace.settings import MAX_EPISODES, CorrelationSettings

_PRIOR_GAP_STD = 0.15
"""How far a real rate is taken to lie from the simulated one, as a standard deviation, until trials say otherwise."""


def plan_validation(
    validity: TaskValidity, per_stratum: int, settings: CorrelationSettings
) -> tuple[dict[str, list[str]], float]:
    """Choose trials that could raise the simulator's level to `gate`.

    Return the strata in which to try each checkpoint, and the chance of reaching `gate` with `per_stratum` trials in
    each. If too few checkpoints have been simulated, there is nothing to try and the chance is 0.
    """
    cells: dict[str, list[StratumResult]] = defaultdict(list)
    for cell in validity.cells:
        cells[cell.checkpoint].append(cell)
    strata = {cell.stratum for cell in validity.cells}
    sim_rates = {}
    for name, checkpoint_cells in cells.items():
        if len(checkpoint_cells) == len(strata):
            sim_rates[name] = float(np.mean([_sim_rate(cell) for cell in checkpoint_cells]))

    untried_strata = {name: [cell.stratum for cell in cells[name] if not cell.real[1]] for name in sim_rates}
    fully_tried = [name for name in sim_rates if not untried_strata[name]]
    needed = max(settings.least_checkpoints, len(fully_tried) + 1)
    if len(sim_rates) < needed:
        return {}, 0.0
    chosen = _choose_checkpoints(sim_rates, fully_tried, needed)

    gap_mean, gap_std = gap_distribution(validity.points)
    rng = np.random.default_rng(0)
    sim = np.array([sim_rates[name] for name in chosen])
    reached_gate = 0
    for _ in range(FUTURES):
        real = []
        for name in chosen:
            gap = rng.normal(gap_mean, gap_std)
            real.append(_draw_real_rate(cells[name], gap, per_stratum, rng))
        level, _reason = simulator_level(np.array(real), sim, settings)
        if level == "gate":
            reached_gate += 1
    to_try = {name: untried_strata[name] for name in chosen if untried_strata[name]}
    return to_try, reached_gate / FUTURES


def _choose_checkpoints(sim_rates: Mapping[str, float], fully_tried: Sequence[str], needed: int) -> list[str]:
    """Add checkpoints to those already tried until there are `needed`.

    A correlation needs checkpoints that differ, so each is the farthest in simulated rate from all those chosen so far.
    If none has been tried, the best comes first.
    """
    chosen = list(fully_tried)

    def distance_to_chosen(name: str) -> float:
        return min((abs(sim_rates[name] - sim_rates[other]) for other in chosen), default=sim_rates[name])

    while len(chosen) < needed:
        remaining = [name for name in sim_rates if name not in chosen]
        chosen.append(max(remaining, key=distance_to_chosen))
    return chosen


def gap_distribution(results: Sequence[SimRealPoint]) -> tuple[float, float]:
    """Estimate the mean and the standard deviation of real minus sim.

    The prior counts as one checkpoint with no gap for the mean, and as two for the standard deviation.
    """
    gaps = np.array([point.real - point.sim for point in results])
    mean = gaps.sum() / (len(gaps) + 1)
    variance = (np.square(gaps - mean).sum() + 2 * _PRIOR_GAP_STD**2) / (len(gaps) + 2)
    return float(mean), float(np.sqrt(variance))


def _draw_real_rate(cells: Sequence[StratumResult], gap: float, per_stratum: int, rng: np.random.Generator) -> float:
    """Return a checkpoint's mean real rate, with random trials in each stratum that has none yet."""
    rates = []
    for cell in cells:
        total, trials = cell.real
        if trials:
            rates.append(total / trials)
        else:
            true_rate = np.clip(_sim_rate(cell) + gap, 0, 1)
            rates.append(rng.binomial(per_stratum, true_rate) / per_stratum)
    return float(np.mean(rates))


def _sim_rate(cell: StratumResult) -> float:
    total, episodes = cell.sim
    return total / episodes


def episodes_to_settle(rate: Rate, threshold: float, confidence: float) -> int | None:
    """Return how many episodes would show on which side of `threshold` a rate lies, if it stays as it is.

    The number is a multiple of 100. It is None if even the most episodes that a scenario may run are too few.
    """
    if rate.events > threshold * rate.finished:
        share = rate.events / rate.finished
        limit = threshold
    else:  # Show instead that the other outcome lies above its threshold.
        share = 1 - rate.events / rate.finished
        limit = 1 - threshold
    counts = range(100, MAX_EPISODES + 1, 100)
    index = bisect.bisect_left(counts, limit, key=lambda n: betting.rate_lower_bound(round(share * n), n, confidence))
    return counts[index] if index < len(counts) else None
