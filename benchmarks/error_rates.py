"""Measure how often the gate is wrong, over simulated campaigns with a decision every night.

Usage: python benchmarks/error_rates.py [CAMPAIGNS [PLOT.png]]
       python benchmarks/error_rates.py families [CAMPAIGNS]    for a family of 50 tasks alone

On an edge, one true rate lies exactly on its threshold and all else is perfect, which is the likeliest to ship.
"""

import os
import sys
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from campaigns import CampaignTotals, Case, Truth, run_campaigns
from family_campaigns import FamilyCase, FamilyTotals, run_family_campaigns

from simgate.report.figures import BLUE, GREY, RED, figure_bytes, new_figure
from simgate.stats.binomial import lower_bound, upper_bound

ALLOWED_ERROR_RATE = 0.05
CONFIDENCE_ON_EACH_SIDE = 0.975

# Settings under gate.trials.
ANYTIME = (("bounds", "anytime"),)
SIM_ASSISTED = (("bounds", "sim-assisted"),)
SIXTY_TRIALS = (("per_stratum", 60),)
SCORE = (("needs_success", False), ("scores", {"iou": {"at_least": 0.8}}))


def with_perfect_trials(*scenarios: Truth) -> Case:
    """Make a case that only its scenarios decide. It has one night, since a later night would change nothing."""
    return Case(scenarios=scenarios, nights=1, trials_per_night=20)


def in_sessions(rate: float, sessions: int, session_correlation: float, validated: bool = False, **fields: Any) -> Case:
    """Make a case of 60 trials in one stratum, which come 20 a night and are run one session after another.

    `session_correlation` is the true correlation between two trials of one session.
    """
    case = Case(
        strata=(rate,),
        nights=3,
        trials_per_night=20,
        validated=validated,
        session_size=60 // sessions,
        session_correlation=session_correlation,
    )
    return replace(case, **fields)


ELEVEN_PERFECT = [Truth()] * 11
TWELVE_SLIGHTLY_WORSE = [Truth(success=0.95, baseline=1.0)] * 12
EDGES = {
    "Success of 0.80 in a scenario": with_perfect_trials(Truth(success=0.8, baseline=0.0)),
    "Violations of 0.05 in a scenario": with_perfect_trials(Truth(violations=0.05)),
    "0.10 worse in one of 12 scenarios": with_perfect_trials(Truth(success=0.9, baseline=1.0), *ELEVEN_PERFECT),
    "0.05 worse over 12 scenarios": with_perfect_trials(*TWELVE_SLIGHTLY_WORSE),
    "Trials at 0.80, fixed": Case(strata=(0.8,) * 4),
    "Trials at 0.80 in unlike strata, fixed": Case(strata=(0.95, 0.85, 0.7, 0.7)),
    "One stratum at 0.50, fixed": Case(strata=(0.5, 1.0, 1.0, 1.0)),
    "Trials at 0.80, with the count raised each night": Case(
        strata=(0.8,), trial_settings=SIXTY_TRIALS, raises_count=True
    ),
    "Trials at 0.80, which go stale and are replaced": Case(
        strata=(0.8,), trial_settings=SIXTY_TRIALS, stale_after_nights=6
    ),
    "Trials at 0.80, anytime": Case(strata=(0.8,) * 4, trial_settings=ANYTIME),
    "One stratum at 0.50, anytime": Case(strata=(0.5, 1.0, 1.0, 1.0), trial_settings=ANYTIME),
    "Trials at 0.80, sim-assisted at a correlation of 0.7": Case(
        strata=(0.8,) * 4, trial_settings=SIM_ASSISTED, correlation=0.7
    ),
    "A score of 0.80, anytime": Case(strata=(0.8,), trial_settings=SCORE + ANYTIME, nights=10, trials_per_night=20),
}
ON_EVERY_EDGE = Case(scenarios=(Truth(success=0.8, violations=0.05, baseline=0.85),) * 200, strata=(0.5, 0.9, 0.9, 0.9))
GOOD_SCENARIO = Truth(success=0.97, violations=0.009)
GOOD = Case(scenarios=(GOOD_SCENARIO,) * 12, strata=(0.97,) * 4)
OTHER_CASES = {
    "200 scenarios and the trials, all on their edges": ON_EVERY_EDGE,
    "0.97 success and 0.009 violations, in 12 scenarios": GOOD,
    "The same, with anytime bounds on its trials": replace(GOOD, trial_settings=ANYTIME),
    "The same, with one stratum": replace(GOOD, strata=(0.97,), nights=6),
    "The same, in 200 scenarios": replace(GOOD, scenarios=(GOOD_SCENARIO,) * 200, nights=2),
}

SESSION_COUNTS = (1, 3, 6, 20)
SESSION_DESIGNS: dict[str, dict[str, Any]] = {
    "60 trials, judged as independent": {"trial_settings": (("session_correlation", 0.0),)},
    "60 trials": {},
    "20 and then 60, with a validated simulator": {"validated": True},
    "Up to 60, anytime": {"validated": True, "trial_settings": ANYTIME},
    "60, sim-assisted at a correlation of 0.7": {"trial_settings": SIM_ASSISTED, "correlation": 0.7},
    "A score, in 60": {"trial_settings": SCORE},
}
"""Each design is given as keyword arguments of `in_sessions`."""

TASKS = 50
PERFECT_TASKS = (Truth(),) * TASKS
GOOD_TASK = Truth(success=0.95, violations=0.01)
GOOD_FAMILY = FamilyCase(simulated=(GOOD_TASK,) * TASKS, real=(0.95,) * TASKS)
TWO_PERCENT = FamilyCase(simulated=(Truth(success=0.95, violations=0.02),) * TASKS, real=(0.95,) * TASKS)
FAMILY_ON_EDGE = FamilyCase(simulated=PERFECT_TASKS, real=(0.8,) * TASKS)
UNLIKE_ON_EDGE = replace(FAMILY_ON_EDGE, real=tuple(np.linspace(0.6, 1.0, TASKS).tolist()))


def with_one_task(truth: Truth, real: float = 0.95) -> FamilyCase:
    """Make a good family, of which one task has other rates in the simulator and on hardware."""
    return replace(GOOD_FAMILY, simulated=(truth, *GOOD_FAMILY.simulated[1:]), real=(real, *GOOD_FAMILY.real[1:]))


FAMILY_EDGES = {
    "A mean of 0.80": FAMILY_ON_EDGE,
    "A mean of 0.80, over tasks from 0.60 to 1": UNLIKE_ON_EDGE,
    "A mean of 0.80, in sessions of 20": replace(FAMILY_ON_EDGE, session_correlation=0.05),
    "Tasks from 0.60 to 1, in sessions of 20": replace(UNLIKE_ON_EDGE, session_correlation=0.05),
    "The same, in sessions of 100": replace(UNLIKE_ON_EDGE, session_correlation=0.05, session_size=100),
    "The same, in sessions of 20 with a validated simulator": replace(
        UNLIKE_ON_EDGE, session_correlation=0.05, validated=True
    ),
}
# The floor flags some task in most of those campaigns. Without it, the bound on the mean has to stand alone.
FAMILY_EDGES |= {
    f"{name}, with no floor": replace(case, family_settings=(("floor", 0.0),)) for name, case in FAMILY_EDGES.items()
}
FAMILY_CASES = {
    "0.95 success and 0.01 violations on each": GOOD_FAMILY,
    "The same, in sessions of 20": replace(GOOD_FAMILY, session_correlation=0.05),
    "The same, with a validated simulator": replace(GOOD_FAMILY, session_correlation=0.05, validated=True),
    "0.02 violations on each": TWO_PERCENT,
    "The same, with 600 episodes for each and no budget": replace(TWO_PERCENT, episode_budget=None),
    "One task fails always in the simulator": with_one_task(Truth(success=0.0, baseline=0.95)),
    "One task at 0.60 there, as the baseline is": with_one_task(Truth(success=0.6)),
    "One task with 0.15 violations there": with_one_task(Truth(success=0.95, violations=0.15)),
    "One task with 0.05 violations there": with_one_task(Truth(success=0.95, violations=0.05)),
    "One task at 0.10 on hardware alone": with_one_task(GOOD_TASK, real=0.1),
    "The same, with up to 300 trials": replace(with_one_task(GOOD_TASK, real=0.1), most_trials=300),
    "One task at 0.50 on hardware alone": with_one_task(GOOD_TASK, real=0.5),
}


@dataclass(frozen=True)
class Curve:
    """One panel of the plot, which shows the verdicts as a true rate crosses its threshold."""

    title: str
    threshold: float
    rates: list[float]
    case_at: Callable[[float], Case]


CURVES = [
    Curve(
        title="Success in a scenario",
        threshold=0.8,
        rates=[0.68, 0.72, 0.76, 0.8, 0.83, 0.86, 0.9],
        case_at=lambda rate: with_perfect_trials(Truth(success=rate, baseline=0.0)),
    ),
    Curve(
        title="Violations in a scenario",
        threshold=0.05,
        rates=[0.005, 0.015, 0.025, 0.035, 0.05, 0.08, 0.11, 0.14],
        case_at=lambda rate: with_perfect_trials(Truth(violations=rate)),
    ),
    Curve(
        title="Trials: 60, fixed",
        threshold=0.8,
        rates=[0.6, 0.7, 0.8, 0.85, 0.9, 0.95],
        case_at=lambda rate: Case(strata=(rate,), trial_settings=SIXTY_TRIALS, nights=10, trials_per_night=20),
    ),
    Curve(
        title="Trials: up to 200, anytime",
        threshold=0.8,
        rates=[0.6, 0.7, 0.8, 0.85, 0.9, 0.95],
        case_at=lambda rate: Case(strata=(rate,), trial_settings=ANYTIME, nights=10, trials_per_night=20),
    ),
]


def measure(pool: Executor, case: Case, campaigns: int) -> CampaignTotals:
    """Run the campaigns of a case, spread over all cores."""
    cores = os.cpu_count() or 1
    seeds_by_core = [range(core, campaigns, cores) for core in range(cores)]
    totals = list(pool.map(run_campaigns, [case] * cores, seeds_by_core))
    return CampaignTotals(
        ships=sum(total.ships for total in totals),
        holds=sum(total.holds for total in totals),
        trials=sum(total.trials for total in totals),
    )


def print_cases(pool: Executor, campaigns: int) -> None:
    """Print how often each case ships and is held."""
    for name, case in (EDGES | OTHER_CASES).items():
        totals = measure(pool, case, campaigns)
        ships = _share_with_interval(totals.ships, campaigns)
        holds = _share_with_interval(totals.holds, campaigns)
        print(f"{name:55} ships {ships:28} held {holds}", flush=True)


def print_families(pool: Executor, campaigns: int) -> None:
    """Print how often each family of 50 tasks ships and is held, and what that takes on average."""
    cores = os.cpu_count() or 1
    seeds_by_core = [range(core, campaigns, cores) for core in range(cores)]
    print(f"A family of {TASKS} tasks:")
    for name, case in (FAMILY_CASES | FAMILY_EDGES).items():
        by_core = list(pool.map(run_family_campaigns, [case] * cores, seeds_by_core))
        totals = FamilyTotals(*np.sum(by_core, axis=0).tolist())
        ships = _share_with_interval(totals.ships, campaigns)
        holds = _share_with_interval(totals.holds, campaigns)
        cost = f"{totals.trials / campaigns:4.0f} trials {totals.episodes / campaigns:7,.0f} episodes"
        print(f"  {name:70} ships {ships:28} held {holds:28} {cost}", flush=True)


def _share_with_interval(count: int, campaigns: int) -> str:
    lower = lower_bound(count, campaigns, CONFIDENCE_ON_EACH_SIDE)
    upper = upper_bound(count, campaigns, CONFIDENCE_ON_EACH_SIDE)
    return f"{count / campaigns:6.1%} ({lower:.1%} to {upper:.1%})"


def print_edge_in_sessions(pool: Executor, campaigns: int) -> None:
    """Print how often each design ships a checkpoint on the edge, when trials come in correlated sessions."""
    for correlation in (0.05, 0.10):
        print(f"A true 0.80 ships, at a correlation of {correlation} over {SESSION_COUNTS} sessions:")
        for name, design in SESSION_DESIGNS.items():
            line = f"  {name:45}"
            for sessions in SESSION_COUNTS:
                totals = measure(pool, in_sessions(0.8, sessions, correlation, **design), campaigns)
                line += f"{totals.ships / campaigns:7.1%}"
            print(line, flush=True)


def print_good_in_sessions(pool: Executor, campaigns: int) -> None:
    """Print how often a good checkpoint ships, and on how many trials, with and without a validated simulator."""
    print("A true 0.95, at a correlation of 0.05 over ten sessions:")
    unvalidated = in_sessions(rate=0.95, sessions=10, session_correlation=0.05)
    validated = replace(unvalidated, validated=True)
    cases = {
        "60 trials": unvalidated,
        "20, with a validated simulator": replace(validated, trial_settings=(("second_stage", False),), nights=1),
        "20 and then 60, with a validated simulator": validated,
    }
    for name, case in cases.items():
        totals = measure(pool, case, campaigns)
        share = totals.ships / campaigns
        mean_trials = totals.trials / campaigns
        print(f"  {name:45} ships {share:.1%}, on {mean_trials:.1f} trials on average", flush=True)


def plot_curves(pool: Executor, campaigns: int) -> bytes:
    """Measure CURVES, and return their plot as a PNG."""
    with new_figure(12, 3.2) as figure:
        for position, curve in enumerate(CURVES, 1):
            totals = [measure(pool, curve.case_at(rate), campaigns) for rate in curve.rates]
            ships = [total.ships / campaigns for total in totals]
            holds = [total.holds / campaigns for total in totals]

            axes = figure.add_subplot(1, len(CURVES), position)
            axes.plot(curve.rates, ships, "o-", color=BLUE, markersize=3, label="ships")
            axes.plot(curve.rates, holds, "o-", color=RED, markersize=3, label="is held")
            axes.axvline(curve.threshold, color=GREY, linestyle="--", linewidth=1)
            axes.axhline(ALLOWED_ERROR_RATE, color=GREY, linestyle=":", linewidth=1)
            axes.set(xlabel="true rate", ylabel="share of campaigns" if position == 1 else "", ylim=(-0.02, 1.02))
            axes.locator_params(axis="x", nbins=5)
            axes.set_title(curve.title, loc="left")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=2)
        return figure_bytes(figure, "png")


def main(campaigns: int, plot: Path | None) -> None:
    """Print every table, and write the plot if it is asked for."""
    with ProcessPoolExecutor() as pool:
        print_cases(pool, campaigns)
        print_edge_in_sessions(pool, 2 * campaigns)
        print_good_in_sessions(pool, 2 * campaigns)
        print_families(pool, campaigns // 4)
        if plot:
            plot.write_bytes(plot_curves(pool, campaigns))


if __name__ == "__main__":
    if sys.argv[1:2] == ["families"]:
        with ProcessPoolExecutor() as family_pool:
            print_families(family_pool, campaigns=int(sys.argv[2]) if len(sys.argv) > 2 else 500)
    else:
        main(
            campaigns=int(sys.argv[1]) if len(sys.argv) > 1 else 2000,
            plot=Path(sys.argv[2]) if len(sys.argv) > 2 else None,
        )
