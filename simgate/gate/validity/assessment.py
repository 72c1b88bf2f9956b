"""How well a simulator's results predict the real ones, and the level that it earns by that."""

from collections.abc import Sequence

import numpy as np

from simgate.arrays import Floats
from simgate.gate.validity.records import (
    CalibrationBin,
    LeaveOneOut,
    Level,
    PooledValidity,
    SelectionRegret,
    SimRealPoint,
    StratumResult,
    TaskValidity,
    Validity,
)
from simgate.stats import correlation, uncertainty
from simgate.system.text import count, points, some
from simgate.workspace.settings import SUCCESS, CorrelationSettings

CONFIDENCE = 0.95
"""Of the one-sided bound on Pearson's r."""
MOST_COMPARED = 100
"""Checkpoints, for what recomputes the rank statistics many times."""
_BINS = 5


def assess(
    task: str, found: Sequence[SimRealPoint], settings: CorrelationSettings, cells: Sequence[StratumResult] = ()
) -> TaskValidity:
    (real, sim), n = _sides(found), len(found)
    values, why, many = _statistics(real, sim), _why_undefined(real, sim), n > MOST_COMPARED
    counted = n and all(point.real_trials and point.sim_trials for point in found)
    counts = [np.array([getattr(point, name) or 0 for point in found], float) for name in ("real_trials", "sim_trials")]
    more = {
        "gap": float(np.mean(sim - real)) if n else None,
        "gap_interval": uncertainty.gap_interval(real, counts[0], sim, counts[1]) if counted else None,
        "mmrv_interval": uncertainty.mmrv_interval(real, counts[0], sim, counts[1])
        if counted and n > 1 and not many
        else None,
        "pick": _pick(found, settings.measure) if n > 1 and np.ptp(real) else None,
        "without": tuple(_without(found, place, settings) for place in range(n)) if n > 2 and not many else None,
    }
    undefined = {name: why for name, value in (values | more).items() if value is None}
    for name in undefined.keys() & {"gap_interval", "mmrv_interval", "without"} if n > 1 else ():
        too = f"there are more than {MOST_COMPARED} checkpoints" if many else "it takes 3 checkpoints"
        undefined[name] = too if counted or name == "without" else "the counts behind the rates are not all given"
    level, reason = level_of(real, sim, settings)
    tried = [
        SimRealPoint(policy="", real=c.real[0] / c.real[1], sim=c.sim[0] / c.sim[1], real_trials=c.real[1])
        for c in cells
        if c.real[1]
    ]
    return TaskValidity.model_validate(
        {"task": task, "measure": settings.measure, "n": n, "level": level, "reason": reason, "undefined": undefined}
        | {"points": found, "cells": cells, "calibration": _calibration(tried or found), **values, **more}
    )


def level_of(real: Floats, sim: Floats, settings: CorrelationSettings, least: int | None = None) -> tuple[Level, str]:
    """Checkpoints that are at 0% in both, or at 100% in both, agree for nothing. Each such end counts as one."""
    alike = [place for end in (0.0, 1.0) for place in np.flatnonzero((real == end) & (sim == end))[1:]]
    n, once = len(real) - len(alike), ", where those at 0% in both count as one, as do those at 100%" * bool(alike)
    if n < (least or settings.least_checkpoints):
        return "unknown", f"it takes {settings.least_checkpoints} checkpoints with both results, and has {n}{once}"
    level, reason = _judge(real, sim, settings)
    if (
        level == "gate"
        and alike
        and (fewer := _judge(np.delete(real, alike), np.delete(sim, alike), settings))[0] != "gate"
    ):
        return fewer[0], fewer[1] + once
    return level, reason


def pool(tasks: Sequence[TaskValidity]) -> Validity:
    pairs = [_sides(task.points) for task in tasks if task.n > 1]
    n, pearson = sum(len(real) for real, _ in pairs), correlation.pooled_pearson(pairs)
    # Each further task's mean costs a degree of freedom.
    lower = None if pearson is None else correlation.fisher_lower_bound(pearson, n - len(pairs) + 1, CONFIDENCE)
    pooled = PooledValidity(tasks=len(pairs), n=n, pearson=pearson, pearson_lower=lower) if len(pairs) > 1 else None
    return Validity(tasks=tuple(tasks), pooled=pooled)


def _sides(found: Sequence[SimRealPoint]) -> tuple[Floats, Floats]:
    return np.array([point.real for point in found]), np.array([point.sim for point in found])


def _statistics(real: Floats, sim: Floats) -> dict[str, float | None]:
    pearson = correlation.pearson(real, sim)
    return {
        "pearson": pearson,
        "pearson_lower": None if pearson is None else correlation.fisher_lower_bound(pearson, len(real), CONFIDENCE),
        "spearman": correlation.spearman(real, sim),
        "kendall": correlation.kendall(real, sim),
        "mmrv": correlation.mmrv(real, sim),
    }


def _why_undefined(real: Floats, sim: Floats) -> str:
    if len(real) < 2:
        return f"there {'is' if len(real) else 'are'} {count(len(real), 'checkpoint')} to compare"
    if not (np.ptp(real) and np.ptp(sim)):
        return f"every checkpoint has the same rate {'in the simulator' if np.ptp(real) else 'on hardware'}"
    return "Fisher's bound takes 4 checkpoints"


def _judge(real: Floats, sim: Floats, settings: CorrelationSettings) -> tuple[Level, str]:
    values, n = _statistics(real, sim), len(real)
    bound, spearman, mmrv = values["pearson_lower"], values["spearman"], values["mmrv"]
    if bound is None or spearman is None or mmrv is None:
        return "smoke-test", _why_undefined(real, sim)
    least_bound, least_spearman, most_mmrv = (
        settings.pearson_lower_at_least,
        settings.spearman_at_least,
        settings.mmrv_at_most,
    )
    tests = (
        ("the Pearson bound", bound, bound - least_bound, f"below {least_bound:g}"),
        ("Spearman", spearman, spearman - least_spearman, f"below {least_spearman:g}"),
        ("MMRV", mmrv, most_mmrv - mmrv, f"above {most_mmrv:g}"),
    )
    # Five checkpoints can give a Spearman of exactly 0.7, which rounding must not fail.
    missed = [f"{name} is {value:.3f}, {limit}" for name, value, room, limit in tests if room < -1e-12]
    if missed:
        return "smoke-test", f"over {n} checkpoints {', and '.join(missed)}"
    return "gate", f"over {n} checkpoints {', '.join(f'{name} is {value:.3f}' for name, value, _, _ in tests)}"


def _pick(found: Sequence[SimRealPoint], measure: str) -> SelectionRegret:
    real, sim = _sides(found)
    sim_best, real_best = (
        [found[i].policy for i in np.flatnonzero(side == side.max()).tolist()] for side in (sim, real)
    )
    cost = float(real.max() - real[sim == sim.max()].min())
    size = points(cost) if measure == SUCCESS else f"{cost:.3g} of {measure}"
    if len(sim_best) > 1:
        worst = f"and the worst of them would cost {size}" if cost else "and nor can the trials, which proves nothing"
        reason = f"The simulator cannot tell {some(sim_best)} apart, {worst}."
    elif cost:
        reason = f"The simulator's best is {sim_best[0]}, and the trials' is {some(real_best)}. That pick costs {size}."
    else:
        tied = f", where it is tied with {count(len(real_best) - 1, 'other')}" * (len(real_best) > 1)
        reason = f"The simulator's best, {sim_best[0]}, is the best in the trials too{tied}."
    return SelectionRegret(sim_best=tuple(sim_best), real_best=tuple(real_best), cost=cost, reason=reason)


def _without(found: Sequence[SimRealPoint], place: int, settings: CorrelationSettings) -> LeaveOneOut:
    real, sim = (np.delete(side, place) for side in _sides(found))
    figures = {"pearson": correlation.pearson(real, sim), "mmrv": correlation.mmrv(real, sim)}
    return LeaveOneOut(policy=found[place].policy, level=level_of(real, sim, settings, least=4)[0], **figures)


def _calibration(found: Sequence[SimRealPoint]) -> list[CalibrationBin]:
    """Each point weighs as its trials do."""
    (real, sim), bins, counted = _sides(found), [], all(point.real_trials for point in found)
    weights = np.array([point.real_trials if counted else 1 for point in found], float)
    places = np.minimum(sim * _BINS, _BINS - 1).astype(int)
    for inside in (places == place for place in np.unique(places)):
        trials, (real_mean, sim_mean) = (
            weights[inside].sum(),
            np.average([real[inside], sim[inside]], 1, weights[inside]),
        )
        low, high = uncertainty.wilson(real_mean, trials)
        known = (
            {"trials": int(trials), "interval": (float(low), float(high))}
            if counted
            else {"trials": None, "interval": None}
        )
        bins.append(CalibrationBin.model_validate({"sim": sim_mean, "real": real_mean, **known}))
    return bins
