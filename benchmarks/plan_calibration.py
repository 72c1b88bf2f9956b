"""Measure whether the chances that `simgate plan` gives for a family come true, by simulating campaigns.

    python benchmarks/plan_calibration.py [CAMPAIGNS]

Each campaign draws a checkpoint on 50 tasks, runs two trials of each, and forecasts the sheet with the other two. It
then runs those, and the gate judges them. The checkpoints are not drawn from the forecast's own model: their tasks
scatter normally in log odds, and one in five has a broken task. docs/methods.md has the results.
"""

import sys
from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from simgate.arrays import Bools, Floats
from simgate.commands.layout import table
from simgate.gate.checks.check import verdict_of
from simgate.gate.checks.families import FamilyTrialChecks
from simgate.gate.families import cell_name, families_of
from simgate.gate.planning.family_forecast import FamilyForecast
from simgate.gate.trial_series import SeriesByMeasure, TrialSeries
from simgate.workspace.settings import SUCCESS, GateSettings

_TASKS = 50
_SESSIONS = 10
_BIN_EDGES = (0.1, 0.3, 0.5, 0.7, 0.9)


def family_checks(tasks: int, trusted: bool = False, **rules: object) -> FamilyTrialChecks:
    """Return the checks on one family of so many tasks. `rules` are settings under gate.trials."""
    trial_rules = {"session_correlation": 0.05, "second_stage": True, **rules}
    families = {"all": {"tasks": "*", "trials": 100, "trials_without_sim": 200}}
    settings = GateSettings.model_validate({"trials": trial_rules, "families": families})
    [family] = families_of((f"task-{index:02}" for index in range(tasks)), settings)
    return FamilyTrialChecks(settings, trusted, task_count=tasks, family=family)


def family_trials(outcomes: Sequence[Sequence[float]] | Floats, per_sheet: int = 2) -> SeriesByMeasure:
    """Return each task's outcomes as series. Each sheet has `per_sheet` trials of a task, and ten sessions."""
    series = {}
    for index, values in enumerate(outcomes):
        sheets = np.arange(len(values)) // per_sheet
        series[cell_name(f"task-{index:02}", "nominal")] = TrialSeries(
            values=np.array(values, dtype=float),
            fresh=np.ones(len(values), dtype=bool),
            starts=np.full(len(values), -1),
            sessions=sheets * _SESSIONS + index % _SESSIONS,
        )
    return {SUCCESS: series}


def forecasts_and_results(campaigns: int, futures: int) -> tuple[Floats, Bools]:
    """Return each campaign's forecast chance of a pass, and whether it then passed."""
    checks = family_checks(_TASKS)
    chances = []
    passed = []
    for seed in range(campaigns):
        rng = np.random.default_rng([seed, 1])
        rates = expit(rng.uniform(1.5, 4.0) + rng.uniform(0.0, 1.0) * rng.standard_normal(_TASKS))
        if rng.random() < 0.2:
            rates[0] = 0.2
        outcomes = (rng.random((_TASKS, 4)) < rates[:, None]).astype(float)
        so_far = family_trials(outcomes[:, :2])
        forecast = FamilyForecast(checks, so_far, sim_success=0.97, max_per_cell=200, seed=seed, futures=futures)
        chances.append(forecast.chance().passes)
        passed.append(verdict_of(checks.checks(family_trials(outcomes))) == "ship")
    return np.array(chances), np.array(passed)


def main(campaigns: int) -> None:
    """Print how often the campaigns passed, by the chance that was forecast for them."""
    chances, passed = forecasts_and_results(campaigns, futures=50)
    bins = np.digitize(chances, _BIN_EDGES)
    rows = []
    for index in np.unique(bins):
        in_bin = bins == index
        rows.append((in_bin.sum(), f"{chances[in_bin].mean():.0%}", f"{passed[in_bin].mean():.0%}"))
    rows.append((f"all {campaigns}", f"{chances.mean():.0%}", f"{passed.mean():.0%}"))
    print("\n".join(table(("campaigns", "mean forecast", "passed"), rows)))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 600)
