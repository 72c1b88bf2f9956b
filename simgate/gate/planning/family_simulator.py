"""Plan the trials of other checkpoints that would raise the simulator's level for a family."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simgate.arrays import Floats
from simgate.gate.planning.forecast import FUTURES
from simgate.gate.planning.simulator import gap_distribution
from simgate.gate.validity.families import PairedRates, family_level
from simgate.gate.validity.records import FamilyValidity, TaskValidity
from simgate.workspace.settings import CorrelationSettings

LEAST_TRIALS_IN_A_CELL = 2
"""The noise of a single trial cannot be estimated, and so cannot be told from the simulator's errors."""
_TASK_GAP_STD = 0.1
"""How far a checkpoint's gap on one task is taken to lie from its mean gap, as a standard deviation."""


@dataclass(frozen=True)
class _Results:
    """The results so far. Each array has a row for each checkpoint and a column for each cell."""

    sim: Floats
    episodes: Floats
    real_totals: Floats
    trials: Floats


def plan_family_validation(
    validity: FamilyValidity, members: Sequence[TaskValidity], per_cell: int, settings: CorrelationSettings
) -> tuple[dict[tuple[str, str, str], int], float]:
    """Choose trials that could raise a family's level to `gate`, with `per_cell` of each checkpoint in each cell.

    Return how many are missing, by checkpoint, task and stratum, and the chance of reaching `gate` with them. If too
    few checkpoints have been simulated, there is nothing to try and the chance is 0.
    """
    results = {(cell.checkpoint, member.task, cell.stratum): cell for member in members for cell in member.cells}
    cells = sorted({(task, stratum) for _, task, stratum in results})
    names = sorted({name for name, _, _ in results})
    names = [name for name in names if all((name, *cell) in results for cell in cells)]
    if len(names) < settings.least_checkpoints:
        return {}, 0.0

    tallies = [[(*results[name, *cell].sim, *results[name, *cell].real) for cell in cells] for name in names]
    sim_totals, episodes, real_totals, trials = np.moveaxis(np.array(tallies), -1, 0)
    sim = sim_totals / episodes
    rows = _choose_checkpoints(sim, trials, per_cell, settings.least_checkpoints)
    missing = {}
    for row in rows:
        for (task, stratum), count in zip(cells, trials[row], strict=True):
            if count < per_cell:
                missing[names[row], task, stratum] = per_cell - int(count)
    if not missing:
        return {}, 0.0

    chosen = _Results(sim[rows], episodes[rows], real_totals[rows], trials[rows])
    tasks = [task for task, _ in cells]
    return missing, _chance_of_gate(chosen, tasks, per_cell, gap_distribution(validity.points), settings)


def _choose_checkpoints(sim: Floats, trials: Floats, per_cell: int, needed: int) -> list[int]:
    """Return the rows of the checkpoints that have trials, and of as many more as it takes to learn something new.

    A correlation needs checkpoints that differ, so each is the farthest from those before it, over all the cells.
    """
    chosen = np.flatnonzero(trials.any(axis=1)).tolist() or [int(sim.mean(axis=1).argmax())]
    while len(chosen) < len(sim) and (len(chosen) < needed or (trials[chosen] >= per_cell).all()):
        distances = np.square(sim[:, None] - sim[chosen]).mean(axis=2).min(axis=1)
        distances[chosen] = -1.0
        chosen.append(int(distances.argmax()))
    return chosen


def _chance_of_gate(
    results: _Results, tasks: Sequence[str], per_cell: int, gap: tuple[float, float], settings: CorrelationSettings
) -> float:
    """Draw the missing trials many times, and return how often the level is then `gate`. `tasks` has each cell's."""
    is_of_task = np.array(tasks)[:, None] == np.unique(tasks)  # (cells, tasks)
    weights = is_of_task / is_of_task.sum(axis=0)
    sim = results.sim
    sim_noise = sim * (1 - sim) / np.maximum(results.episodes - 1, 1)
    trials = np.maximum(results.trials, per_cell)
    coming = (trials - results.trials).astype(int)

    rng = np.random.default_rng(0)
    reached_gate = 0
    for _ in range(FUTURES):
        checkpoint_gaps = rng.normal(*gap, (len(sim), 1))
        task_gaps = rng.normal(0.0, _TASK_GAP_STD, (len(sim), weights.shape[1])) @ is_of_task.T
        real = (results.real_totals + rng.binomial(coming, np.clip(sim + checkpoint_gaps + task_gaps, 0, 1))) / trials
        real_noise = real * (1 - real) / (trials - 1)
        rates = PairedRates(real @ weights, sim @ weights, real_noise @ weights**2, sim_noise @ weights**2)
        level, _reason = family_level(rates, settings)
        reached_gate += level == "gate"
    return reached_gate / FUTURES
