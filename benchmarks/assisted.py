"""Measure the trials that sim-assisted bounds save against the exact bound without a simulator, by the real gate code.

Usage: python benchmarks/assisted.py [CAMPAIGNS]

The count that passes 8 times in 10 is read from a smooth curve through many counts, since an exact test's power is a
sawtooth. Coverage is the share of campaigns whose bound lies at or below the true rate.
"""

import sys

import numpy as np
from campaigns import Case, draw_trials
from scipy import special

from simgate.gate.checks.check import TrialDesign
from simgate.gate.trial_tests import judge_trials
from simgate.workspace.settings import Bounds, TrialSettings

POWER = 0.8
CONFIDENCE = 0.95
ASSIST_EPISODES = TrialSettings().assist_episodes


def lower_bounds(bounds: Bounds, rate: float, correlation: float, count: int, campaigns: int) -> list[float]:
    """Return the gate's lower bound on success in each of many campaigns of `count` trials."""
    case = Case(trial_settings=(("bounds", bounds),), correlation=correlation, nights=1, trials_per_night=count)
    design = TrialDesign(bounds=bounds, needed=count, strata=("",), pool=ASSIST_EPISODES)
    threshold = 0.0
    are_successes = True
    earlier_design = None

    rng = np.random.default_rng(count)
    results = []
    for _ in range(campaigns):
        series = {"": draw_trials(case, rate, rng)}
        test = judge_trials(series, design, threshold, (CONFIDENCE, CONFIDENCE), are_successes, earlier_design)
        results.append(test.judged.lower_bound(CONFIDENCE))
    return results


def trials_needed(
    bounds: Bounds, rate: float, threshold: float, correlation: float, counts: range, campaigns: int
) -> tuple[float, float]:
    """Return the count of trials that passes the threshold with POWER, and the lowest coverage at any of `counts`."""
    lowers = np.array([lower_bounds(bounds, rate, correlation, count, campaigns) for count in counts])
    power = (lowers >= threshold).mean(axis=1)
    coverage = (lowers <= rate).mean(axis=1)

    # The probit of the power is nearly linear in the root of the count.
    near_target = (power > 0.5) & (power < 0.97)
    slope, intercept = np.polyfit(np.sqrt(counts)[near_target], special.ndtri(power[near_target]), 1)
    count = ((special.ndtri(POWER) - intercept) / slope) ** 2
    return float(count), float(coverage.min())


def print_savings(
    rate: float, threshold: float, counts: range, correlations: tuple[float, ...], campaigns: int
) -> None:
    """Print the trials needed without a simulator, and with one at each correlation."""
    unassisted, coverage = trials_needed("fixed", rate, threshold, 0.0, counts, campaigns)
    print(f"A true {rate} against {threshold}: {unassisted:.0f} trials without sim, covering {coverage:.1%} or more")
    for correlation in correlations:
        count, coverage = trials_needed("sim-assisted", rate, threshold, correlation, counts, campaigns)
        saving = 1 - count / unassisted
        print(
            f"  correlation {correlation}: {count:.0f} trials, {saving:.0%} saved, covering {coverage:.1%} or more",
            flush=True,
        )


def main(campaigns: int) -> None:
    """Print the savings for a checkpoint near its threshold, and for one well above it."""
    correlations = (0.0, 0.3, 0.5, 0.7, 0.9)
    print_savings(rate=0.8, threshold=0.7, counts=range(40, 170, 5), correlations=correlations, campaigns=campaigns)
    print_savings(rate=0.95, threshold=0.8, counts=range(14, 60, 2), correlations=(0.7,), campaigns=campaigns)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 4000)
