"""How often the gate is wrong, over simulated campaigns with a decision every night.

Usage: python benchmarks/error_rates.py [CAMPAIGNS [PLOT.png]]

On an edge, one true rate lies exactly on its threshold and all else is perfect, which is the likeliest to ship.
"""

import os
import sys
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from campaigns import Case, Truth, ever

from simgate.report.figures import BLUE, GREY, RED, drawing, saved
from simgate.stats.binomial import lower_bound, upper_bound

ONCE = Case(nights=1, each_night=20)
"""Where the trials are perfect, a later night changes nothing."""
ANYTIME, SIXTY = (("bounds", "anytime"),), (("per_stratum", 60),)
SCORE = (("needs_success", False), ("scores", {"iou": {"at_least": 0.8}}))
EDGES = {
    "Success of 0.80 in a scenario": replace(ONCE, scenarios=(Truth(success=0.8, baseline=0.0),)),
    "Violations of 0.05 in a scenario": replace(ONCE, scenarios=(Truth(violations=0.05),)),
    "0.10 worse in one of 12 scenarios": replace(ONCE, scenarios=(Truth(0.9, baseline=1.0), *[Truth()] * 11)),
    "0.05 worse over 12 scenarios": replace(ONCE, scenarios=(Truth(0.95, baseline=1.0),) * 12),
    "Trials at 0.80, fixed": Case(strata=(0.8,) * 4),
    "Trials at 0.80 in unlike strata, fixed": Case(strata=(0.95, 0.85, 0.7, 0.7)),
    "One stratum at 0.50, fixed": Case(strata=(0.5, 1.0, 1.0, 1.0)),
    "Trials at 0.80, with the count raised each night": Case(strata=(0.8,), rules=SIXTY, raises_count=True),
    "Trials at 0.80, which go stale and are replaced": Case(strata=(0.8,), rules=SIXTY, forgets_after=6),
    "Trials at 0.80, anytime": Case(strata=(0.8,) * 4, rules=ANYTIME),
    "One stratum at 0.50, anytime": Case(strata=(0.5, 1.0, 1.0, 1.0), rules=ANYTIME),
    "Trials at 0.80, sim-assisted at a correlation of 0.7": Case(
        strata=(0.8,) * 4, rules=(("bounds", "sim-assisted"),), correlation=0.7
    ),
    "A score of 0.80, anytime": Case(strata=(0.8,), rules=(*SCORE, *ANYTIME), nights=10, each_night=20),
}
ON_EVERY_EDGE = Case((Truth(0.8, 0.05, baseline=0.85),) * 200, (0.5, 0.9, 0.9, 0.9))
GOOD = Case((Truth(0.97, 0.009),) * 12, (0.97,) * 4)
OTHERS = {
    "200 scenarios and the trials, all on their edges": ON_EVERY_EDGE,
    "0.97 success and 0.009 violations, in 12 scenarios": GOOD,
    "The same, with anytime bounds on its trials": replace(GOOD, rules=ANYTIME),
    "The same, with one stratum": replace(GOOD, strata=(0.97,), nights=6),
    "The same, in 200 scenarios": replace(GOOD, scenarios=GOOD.scenarios[:1] * 200, nights=2),
}


def in_sessions(rate: float, sessions: int, alike: float, validated: bool = False, **more: Any) -> Case:
    """Make a case of 60 trials in one stratum, which come 20 a night and are run one session after another.

    `alike` is the true correlation between two trials of one session.
    """
    sizes: dict[str, Any] = {"session_size": 60 // sessions, "session_correlation": alike}
    return Case(strata=(rate,), nights=3, each_night=20, validated=validated, **sizes | more)


SESSION_COUNTS = (1, 3, 6, 20)
SESSION_DESIGNS: dict[str, dict[str, Any]] = {
    "60 trials, judged as independent": {"rules": (("session_correlation", 0.0),)},
    "60 trials": {},
    "20 and then 60, with a validated simulator": {"validated": True},
    "Up to 60, anytime": {"validated": True, "rules": ANYTIME},
    "60, sim-assisted at a correlation of 0.7": {"rules": (("bounds", "sim-assisted"),), "correlation": 0.7},
    "A score, in 60": {"rules": SCORE},
}
CURVES: dict[str, tuple[float, list[float], Callable[[float], Case]]] = {
    "Success in a scenario": (
        0.8,
        [0.68, 0.72, 0.76, 0.8, 0.83, 0.86, 0.9],
        lambda x: replace(ONCE, scenarios=(Truth(x, baseline=0.0),)),
    ),
    "Violations in a scenario": (
        0.05,
        [0.005, 0.015, 0.025, 0.035, 0.05, 0.08, 0.11, 0.14],
        lambda x: replace(ONCE, scenarios=(Truth(1.0, x),)),
    ),
    "Trials: 60, fixed": (
        0.8,
        [0.6, 0.7, 0.8, 0.85, 0.9, 0.95],
        lambda x: Case(strata=(x,), rules=SIXTY, nights=10, each_night=20),
    ),
    "Trials: up to 200, anytime": (
        0.8,
        [0.6, 0.7, 0.8, 0.85, 0.9, 0.95],
        lambda x: Case(strata=(x,), rules=ANYTIME, nights=10, each_night=20),
    ),
}


def measure(pool: Executor, case: Case, campaigns: int) -> tuple[int, int, int]:
    shares = [range(start, campaigns, os.cpu_count() or 1) for start in range(os.cpu_count() or 1)]
    ships, holds, trials = zip(*pool.map(ever, [case] * len(shares), shares), strict=True)
    return sum(ships), sum(holds), sum(trials)


def print_sessions(pool: Executor, campaigns: int) -> None:
    for correlation in (0.05, 0.10):
        print(f"A true 0.80 ships, at a correlation of {correlation} over {SESSION_COUNTS} sessions:")
        for name, design in SESSION_DESIGNS.items():
            cases = (in_sessions(0.8, sessions, correlation, **design) for sessions in SESSION_COUNTS)
            shares = (f"{measure(pool, case, campaigns)[0] / campaigns:7.1%}" for case in cases)
            print(f"  {name:45}{''.join(shares)}", flush=True)
    print("A true 0.95, at a correlation of 0.05 over ten sessions:")
    one_stage = (("second_stage", False),)
    for name, case in {
        "60 trials": in_sessions(0.95, 10, 0.05),
        "20, with a validated simulator": replace(in_sessions(0.95, 10, 0.05, True, rules=one_stage), nights=1),
        "20 and then 60, with a validated simulator": in_sessions(0.95, 10, 0.05, True),
    }.items():
        ships, _, trials = measure(pool, case, campaigns)
        print(f"  {name:45} ships {ships / campaigns:.1%}, on {trials / campaigns:.1f} trials on average", flush=True)


def draw(pool: Executor, campaigns: int) -> bytes:
    with drawing(12, 3.2) as figure:
        for place, (title, (threshold, rates, case_at)) in enumerate(CURVES.items(), 1):
            axes, found = (
                figure.add_subplot(1, len(CURVES), place),
                [measure(pool, case_at(x), campaigns)[:2] for x in rates],
            )
            for label, colour, counts in zip(("ships", "is held"), (BLUE, RED), zip(*found, strict=True), strict=True):
                axes.plot(rates, [count / campaigns for count in counts], "o-", color=colour, markersize=3, label=label)
            axes.axvline(threshold, color=GREY, linestyle="--", linewidth=1)
            axes.axhline(0.05, color=GREY, linestyle=":", linewidth=1)
            axes.set(xlabel="true rate", ylabel="share of campaigns" * (place == 1), ylim=(-0.02, 1.02))
            axes.locator_params(axis="x", nbins=5)
            axes.set_title(title, loc="left")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=2)
        return saved(figure, "png")


def main(campaigns: int, plot: Path | None) -> None:
    with ProcessPoolExecutor() as pool:
        for name, case in (EDGES | OTHERS).items():
            ships, holds = (
                f"{count / campaigns:6.1%} ({lower_bound(count, campaigns, 0.975):.1%} to "
                f"{upper_bound(count, campaigns, 0.975):.1%})"
                for count in measure(pool, case, campaigns)[:2]
            )
            print(f"{name:55} ships {ships:28} held {holds}", flush=True)
        print_sessions(pool, 2 * campaigns)
        if plot:
            plot.write_bytes(draw(pool, campaigns))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000, Path(sys.argv[2]) if len(sys.argv) > 2 else None)
