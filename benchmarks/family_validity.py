"""Measure how often a simulator earns the level `gate` for a family of tasks, by simulating simulators.

    python benchmarks/family_validity.py [RUNS]

Each run draws the true real and simulated rates of some checkpoints on some tasks, then their trials and episodes, and
gives those to the gate's own `family_level`. docs/simulator.md has the results.
"""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import expit

from simgate.arrays import Floats
from simgate.commands.layout import table
from simgate.gate.validity.families import PairedRates, family_level
from simgate.stats import within_tasks
from simgate.workspace.settings import CorrelationSettings

TrueRates = Callable[[np.random.Generator, int, int], tuple[Floats, Floats]]
"""Draws the true real and simulated rates for so many checkpoints and tasks."""

_EPISODES = 100
_DESIGNS = ((5, 50, 2), (5, 50, 4), (8, 50, 2), (5, 10, 10), (8, 10, 10))
"""Each is a number of checkpoints, of tasks, and of trials of one checkpoint on one task."""


def _correlated_normals(rng: np.random.Generator, shape: tuple[int, int], correlation: float) -> tuple[Floats, Floats]:
    first = rng.standard_normal(shape)
    return first, correlation * first + np.sqrt(1 - correlation**2) * rng.standard_normal(shape)


def _random_checkpoints(
    rng: np.random.Generator, checkpoints: int, tasks: int, overall: tuple[float, float], specific: tuple[float, float]
) -> tuple[Floats, Floats]:
    """Draw rates whose log odds add a task's ease, a checkpoint's overall skill, and its skill at that task.

    The simulator knows the ease exactly. `overall` and `specific` give each skill's standard deviation, and the
    correlation of the simulated skill with the real one.
    """
    ease = rng.normal(1.0, 1.0, tasks)
    real_overall, sim_overall = _correlated_normals(rng, (checkpoints, 1), overall[1])
    real_specific, sim_specific = _correlated_normals(rng, (checkpoints, tasks), specific[1])
    real = expit(ease + overall[0] * real_overall + specific[0] * real_specific)
    return real, expit(ease + overall[0] * sim_overall + specific[0] * sim_specific)


def _copies_of_two(rng: np.random.Generator, checkpoints: int, tasks: int) -> tuple[Floats, Floats]:
    """Draw copies of a weak and a strong checkpoint, which the simulator puts in the right order by a coin's toss."""
    ease = rng.normal(1.0, 1.0, tasks)
    skill = np.resize([-1.0, 1.0], (checkpoints, 1))
    return expit(ease + skill), expit(ease + skill * rng.choice([-1.0, 1.0]))


def _broken_tasks(rng: np.random.Generator, checkpoints: int, tasks: int, seen: float) -> tuple[Floats, Floats]:
    """Draw checkpoints at 95% that are at 15% on a tenth of the tasks. The simulator knows the share `seen` of that."""
    shape = (checkpoints, tasks)
    is_broken = rng.random(shape) < 0.1
    looks_broken = np.where(rng.random(shape) < seen, is_broken, rng.random(shape) < 0.1)
    return np.where(is_broken, 0.15, 0.95), np.where(looks_broken, 0.15, 0.95)


def _weak_to_strong(rng: np.random.Generator, checkpoints: int, tasks: int) -> tuple[Floats, Floats]:
    """Draw checkpoints whose means run from about 30% to 93%, and a simulator that errs a little on each."""
    shape = (checkpoints, tasks)
    log_odds = rng.normal(0.0, 1.0, tasks) + np.linspace(-1.0, 3.0, checkpoints)[:, None] + rng.normal(0.0, 0.7, shape)
    errors = rng.normal(0.0, 0.3, (checkpoints, 1)) + rng.normal(0.0, 0.4, shape)
    return expit(log_odds), expit(log_odds + errors)


MUST_NOT_EARN_GATE: dict[str, TrueRates] = {
    "knows only each task's difficulty": partial(_random_checkpoints, overall=(0.3, 0.0), specific=(0.7, 0.0)),
    "guesses each checkpoint's mean": partial(_random_checkpoints, overall=(1.2, 0.0), specific=(0.3, 0.0)),
    "guesses the order of two checkpoints, given as copies": _copies_of_two,
    "on the limit, where checkpoints differ overall": partial(
        _random_checkpoints, overall=(1.2, 0.53), specific=(0.3, 0.53)
    ),
    "on the limit, where they differ by task": partial(_random_checkpoints, overall=(0.0, 0.0), specific=(1.2, 0.53)),
    "on the limit: right by task, guessing overall": partial(
        _random_checkpoints, overall=(0.85, 0.0), specific=(0.9, 1.0)
    ),
    "on the limit: right overall, guessing by task": partial(
        _random_checkpoints, overall=(0.95, 1.0), specific=(0.9, 0.0)
    ),
    "on the limit: sees half of the broken tasks": partial(_broken_tasks, seen=0.5),
}
EARNS_GATE: dict[str, TrueRates] = {
    "good, on checkpoints from weak to strong": _weak_to_strong,
    "good, on strong checkpoints with broken tasks": partial(_broken_tasks, seen=0.9),
}
_SOMETIMES_EARNS_GATE: dict[str, TrueRates] = {
    "good, on checkpoints taken at random": partial(_random_checkpoints, overall=(1.2, 0.97), specific=(0.7, 0.85)),
}


def gate_rate(true_rates: TrueRates, checkpoints: int, tasks: int, trials: int, runs: int) -> float:
    """Return the share of runs in which the level is `gate`, with `trials` of each checkpoint on each task."""
    rng = np.random.default_rng(0)
    settings = CorrelationSettings()
    earned = 0
    for _ in range(runs):
        true_real, true_sim = true_rates(rng, checkpoints, tasks)
        real = rng.binomial(trials, true_real) / trials
        sim = rng.binomial(_EPISODES, true_sim) / _EPISODES
        rates = PairedRates(real, sim, real * (1 - real) / (trials - 1), sim * (1 - sim) / (_EPISODES - 1))
        level, _reason = family_level(rates, settings)
        earned += level == "gate"
    return earned / runs


def _true_correlation(true_rates: TrueRates) -> float:
    """Return the correlation within tasks over very many checkpoints."""
    rng = np.random.default_rng(0)
    draws = [true_rates(rng, 200, 50) for _ in range(400)]
    return float(np.mean([within_tasks.pearson(real, sim, np.zeros(1)) or 0.0 for real, sim in draws]))


def main(runs: int) -> None:
    """Print the rate of `gate` for each simulator under each design."""
    rows = []
    for name, true_rates in (MUST_NOT_EARN_GATE | EARNS_GATE | _SOMETIMES_EARNS_GATE).items():
        rates = [f"{gate_rate(true_rates, *design, runs):.1%}" for design in _DESIGNS]
        rows.append((name, f"{_true_correlation(true_rates):.2f}", *rates))
    designs = [" x ".join(map(str, design)) for design in _DESIGNS]
    print("\n".join(table(("simulator", "true correlation", *designs), rows)))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
