"""What would settle the simulator's side: trials of other checkpoints for its level, and more episodes."""

import bisect
from collections import defaultdict

import numpy as np

from simgate.gate.planning.candidate import FUTURES
from simgate.gate.rates import Rate
from simgate.gate.validity.assessment import level_of
from simgate.gate.validity.records import StratumResult, TaskValidity
from simgate.stats import betting
from simgate.workspace.settings import MAX_EPISODES, CorrelationSettings

_UNSEEN_GAP = 0.15
"""How far a real rate is taken to lie from the simulated one, as a standard deviation, until trials say."""


def validation(
    validity: TaskValidity, per_stratum: int, settings: CorrelationSettings
) -> tuple[dict[str, list[str]], float]:
    """By checkpoint the strata to try it in, and the chance of the level `gate` then. Empty where there are too few."""
    cells = defaultdict[str, list[StratumResult]](list)
    for cell in validity.cells:
        cells[cell.checkpoint].append(cell)
    strata = {cell.stratum for cell in validity.cells}
    sim = {
        name: float(np.mean([c.sim[0] / c.sim[1] for c in found]))
        for name, found in cells.items()
        if len(found) == len(strata)
    }
    chosen = [name for name in sim if all(cell.real[1] for cell in cells[name])]
    rest, wanted = [name for name in sim if name not in chosen], max(settings.least_checkpoints, len(chosen) + 1)
    if len(sim) < wanted:
        return {}, 0.0
    while len(chosen) < wanted:  # A correlation needs checkpoints that differ.
        chosen.append(max(rest, key=lambda name: min((abs(sim[name] - sim[one]) for one in chosen), default=sim[name])))
        rest.remove(chosen[-1])
    gaps = np.array([point.real - point.sim for point in validity.points])
    shift = gaps.sum() / (len(gaps) + 1)
    spread, rng = (
        np.sqrt((np.square(gaps - shift).sum() + 2 * _UNSEEN_GAP**2) / (len(gaps) + 2)),
        np.random.default_rng(0),
    )

    def real(name: str) -> float:
        off = rng.normal(shift, spread)
        rates = (
            c.real[0] / c.real[1]
            if c.real[1]
            else rng.binomial(per_stratum, np.clip(c.sim[0] / c.sim[1] + off, 0, 1)) / per_stratum
            for c in cells[name]
        )
        return float(np.mean(list(rates)))

    simulated = np.array([sim[name] for name in chosen])
    levels = [level_of(np.array([real(name) for name in chosen]), simulated, settings)[0] for _ in range(FUTURES)]
    untried = {name: [cell.stratum for cell in cells[name] if not cell.real[1]] for name in chosen}
    return {name: found for name, found in untried.items() if found}, levels.count("gate") / FUTURES


def episodes_to_settle(rate: Rate, threshold: float, confidence: float) -> int | None:
    """The count at which a rate that stays as it is would be shown to lie on its side of the threshold."""
    above = rate.events > threshold * rate.finished
    share, limit = (
        (rate.events / rate.finished, threshold) if above else (1 - rate.events / rate.finished, 1 - threshold)
    )
    counts = range(100, MAX_EPISODES + 1, 100)
    place = bisect.bisect_left(counts, limit, key=lambda n: betting.rate_bound(round(share * n), n, confidence))
    return counts[place] if place < len(counts) else None
