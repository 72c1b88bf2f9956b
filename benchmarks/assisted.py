"""The trials that sim-assisted bounds save, against the exact bound without the simulator, by the real gate code.

Usage: python benchmarks/assisted.py [CAMPAIGNS]

The count that passes 8 times in 10 is read from a smooth curve through many counts, since an exact test's power is a
sawtooth. Coverage is the share of campaigns whose bound lies at or below the true rate.
"""

import sys

import numpy as np
from campaigns import Case, trials
from scipy import special

from simgate.gate.checks.check import TrialDesign
from simgate.gate.trial_tests import judge_trials
from simgate.workspace.settings import Bounds, TrialSettings

POWER, POOL = 0.8, TrialSettings().assist_episodes


def lower_bounds(bounds: Bounds, rate: float, correlation: float, count: int, campaigns: int) -> list[float]:
    case = Case(rules=(("bounds", bounds),), correlation=correlation, nights=1, each_night=count)
    design, rng = TrialDesign(bounds=bounds, needed=count, strata=("",), pool=POOL), np.random.default_rng(count)
    tests = (
        judge_trials({"": trials(case, rate, rng)}, design, 0.0, (0.95, 0.95), True, None) for _ in range(campaigns)
    )
    return [test.judged.lower(0.95) for test in tests]


def needed(
    bounds: Bounds, rate: float, threshold: float, correlation: float, counts: range, campaigns: int
) -> tuple[float, float]:
    """The count, and the lowest coverage at any of the counts."""
    found = np.array([lower_bounds(bounds, rate, correlation, count, campaigns) for count in counts])
    power = (found >= threshold).mean(axis=1)
    near = (power > 0.5) & (power < 0.97)
    slope, start = np.polyfit(np.sqrt(counts)[near], special.ndtri(power[near]), 1)
    return float(((special.ndtri(POWER) - start) / slope) ** 2), float((found <= rate).mean(axis=1).min())


def main(campaigns: int) -> None:
    for rate, threshold, counts, correlations in (
        (0.8, 0.7, range(40, 170, 5), (0.0, 0.3, 0.5, 0.7, 0.9)),
        (0.95, 0.8, range(14, 60, 2), (0.7,)),
    ):
        plain, covered = needed("fixed", rate, threshold, 0.0, counts, campaigns)
        print(f"A true {rate} against {threshold}: {plain:.0f} trials without sim, covering {covered:.1%} or more")
        for correlation in correlations:
            count, covered = needed("sim-assisted", rate, threshold, correlation, counts, campaigns)
            print(
                f"  correlation {correlation}: {count:.0f} trials, {1 - count / plain:.0%} saved, "
                f"covering {covered:.1%} or more",
                flush=True,
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 4000)
