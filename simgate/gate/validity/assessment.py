"""Compute how well the simulator's results predict the real ones, and the level that it earns by that."""

from collections.abc import Sequence

import numpy as np

from simgate.arrays import Floats
from simgate.gate.validity.records import (
    CalibrationBin,
    Interval,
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
from simgate.system.text import count, percentage_points, short_list
from simgate.workspace.settings import SUCCESS, CorrelationSettings

CONFIDENCE = 0.95
"""The confidence of the one-sided bound on Pearson's r."""
_MAX_CHECKPOINTS_TO_RESAMPLE = 100
"""With more checkpoints than this, whatever recomputes the rank statistics many times is skipped."""
_FISHER_MIN_CHECKPOINTS = 4
_CALIBRATION_BINS = 5
_ROUNDING_TOLERANCE = 1e-12
"""Five checkpoints can give a Spearman of exactly 0.7, which rounding must not fail."""


def assess_task(
    task: str, results: Sequence[SimRealPoint], settings: CorrelationSettings, cells: Sequence[StratumResult] = ()
) -> TaskValidity:
    """Compute one task's statistics and the simulator's level from each checkpoint's simulated and real result.

    `cells` are the same results by stratum, if they are known. A statistic that cannot be computed is None, and
    `undefined` says why.
    """
    real, sim = _real_and_sim(results)
    n = len(results)
    has_counts = n > 0 and all(point.real_trials and point.sim_trials for point in results)
    can_resample = n <= _MAX_CHECKPOINTS_TO_RESAMPLE
    real_counts = np.array([point.real_trials or 0 for point in results], float)
    sim_counts = np.array([point.sim_trials or 0 for point in results], float)

    statistics: dict[str, object] = dict(_correlations(real, sim))
    statistics.update(gap=None, gap_interval=None, mmrv_interval=None, pick=None, without=None)
    if n > 0:
        statistics["gap"] = float(np.mean(sim - real))
    if has_counts:
        statistics["gap_interval"] = uncertainty.gap_interval(real, real_counts, sim, sim_counts)
    if has_counts and n > 1 and can_resample:
        statistics["mmrv_interval"] = uncertainty.mmrv_interval(real, real_counts, sim, sim_counts)
    if n > 1 and np.ptp(real):
        statistics["pick"] = _selection_regret(results, settings.measure)
    if n > 2 and can_resample:
        statistics["without"] = tuple(_leave_one_out(results, index, settings) for index in range(n))

    undefined = {}
    for name, value in statistics.items():
        if value is None:
            undefined[name] = _why_undefined(name, real, sim, has_counts)
    level, reason = simulator_level(real, sim, settings)
    return TaskValidity.model_validate(
        {
            "task": task,
            "measure": settings.measure,
            "n": n,
            "level": level,
            "reason": reason,
            "undefined": undefined,
            "points": results,
            "cells": cells,
            "calibration": calibration_bins(_points_with_trials(cells) or results),
            **statistics,
        }
    )


def simulator_level(
    real: Floats, sim: Floats, settings: CorrelationSettings, min_checkpoints: int | None = None
) -> tuple[Level, str]:
    """Return the simulator's level and the reason for it. `min_checkpoints` overrides `settings.least_checkpoints`.

    Checkpoints that are at 0% both in the simulator and on hardware agree trivially, and so do those at 100%. Each of
    these two groups counts as one checkpoint, and the level is `gate` only if it is so both with and without the rest.
    """
    duplicates: list[int] = []
    for extreme in (0.0, 1.0):
        at_extreme = np.flatnonzero((real == extreme) & (sim == extreme))
        duplicates += at_extreme[1:].tolist()
    note = ", where those at 0% in both count as one, as do those at 100%" if duplicates else ""

    n = len(real) - len(duplicates)
    if n < (min_checkpoints or settings.least_checkpoints):
        needed = settings.least_checkpoints
        return "unknown", f"it needs {needed} checkpoints with both episodes and trials, and has {n}{note}"
    level, reason = _level_by_thresholds(real, sim, settings)
    if level == "gate" and duplicates:
        distinct_real = np.delete(real, duplicates)
        distinct_sim = np.delete(sim, duplicates)
        distinct_level, distinct_reason = _level_by_thresholds(distinct_real, distinct_sim, settings)
        if distinct_level != "gate":
            return distinct_level, distinct_reason + note
    return level, reason


def pool_tasks(tasks: Sequence[TaskValidity]) -> Validity:
    """Collect the tasks' results. If several of them compare two checkpoints or more, pool their correlations."""
    samples = [_real_and_sim(task.points) for task in tasks if task.n > 1]
    if len(samples) < 2:
        return Validity(tasks=tuple(tasks), pooled=None)
    n = sum(len(real) for real, _ in samples)
    pearson = correlation.pooled_pearson(samples)
    effective_n = n - len(samples) + 1  # Each further task's mean costs a degree of freedom.
    lower = None if pearson is None else correlation.fisher_lower_bound(pearson, effective_n, CONFIDENCE)
    pooled = PooledValidity(tasks=len(samples), n=n, pearson=pearson, pearson_lower=lower)
    return Validity(tasks=tuple(tasks), pooled=pooled)


def _real_and_sim(results: Sequence[SimRealPoint]) -> tuple[Floats, Floats]:
    return np.array([point.real for point in results]), np.array([point.sim for point in results])


def _correlations(real: Floats, sim: Floats) -> dict[str, float | None]:
    pearson = correlation.pearson(real, sim)
    return {
        "pearson": pearson,
        "pearson_lower": None if pearson is None else correlation.fisher_lower_bound(pearson, len(real), CONFIDENCE),
        "spearman": correlation.spearman(real, sim),
        "kendall": correlation.kendall(real, sim),
        "mmrv": correlation.mmrv(real, sim),
    }


def _why_undefined(statistic: str, real: Floats, sim: Floats, has_counts: bool) -> str:
    """Return why a field of TaskValidity has no value."""
    if len(real) < 2 or statistic not in ("gap_interval", "mmrv_interval", "without"):
        return _why_no_correlation(real, sim)
    if statistic != "without" and not has_counts:
        return "the counts behind the rates are not all given"
    if len(real) > _MAX_CHECKPOINTS_TO_RESAMPLE:
        return f"there are more than {_MAX_CHECKPOINTS_TO_RESAMPLE} checkpoints"
    return "it takes 3 checkpoints"


def _why_no_correlation(real: Floats, sim: Floats) -> str:
    if len(real) < 2:
        verb = "is" if len(real) else "are"
        return f"there {verb} {count(len(real), 'checkpoint')} to compare"
    if not np.ptp(real):
        return "every checkpoint has the same rate on hardware"
    if not np.ptp(sim):
        return "every checkpoint has the same rate in the simulator"
    return f"Fisher's bound takes {_FISHER_MIN_CHECKPOINTS} checkpoints"


def _level_by_thresholds(real: Floats, sim: Floats, settings: CorrelationSettings) -> tuple[Level, str]:
    """Return `gate` if the Pearson bound, Spearman and MMRV all meet their thresholds, and `smoke-test` if not."""
    statistics = _correlations(real, sim)
    pearson_lower = statistics["pearson_lower"]
    spearman = statistics["spearman"]
    mmrv = statistics["mmrv"]
    if pearson_lower is None or spearman is None or mmrv is None:
        return "smoke-test", _why_no_correlation(real, sim)

    pearson_text = f"the Pearson bound is {pearson_lower:.3f}"
    spearman_text = f"Spearman is {spearman:.3f}"
    mmrv_text = f"MMRV is {mmrv:.3f}"
    misses = []
    if pearson_lower - settings.pearson_lower_at_least < -_ROUNDING_TOLERANCE:
        misses.append(f"{pearson_text}, below {settings.pearson_lower_at_least:g}")
    if spearman - settings.spearman_at_least < -_ROUNDING_TOLERANCE:
        misses.append(f"{spearman_text}, below {settings.spearman_at_least:g}")
    if settings.mmrv_at_most - mmrv < -_ROUNDING_TOLERANCE:
        misses.append(f"{mmrv_text}, above {settings.mmrv_at_most:g}")
    if misses:
        return "smoke-test", f"over {len(real)} checkpoints " + ", and ".join(misses)
    return "gate", f"over {len(real)} checkpoints {pearson_text}, {spearman_text}, {mmrv_text}"


def _selection_regret(results: Sequence[SimRealPoint], measure: str) -> SelectionRegret:
    real, sim = _real_and_sim(results)
    sim_best = [point.policy for point in results if point.sim == sim.max()]
    real_best = [point.policy for point in results if point.real == real.max()]
    cost = float(real.max() - real[sim == sim.max()].min())
    cost_text = percentage_points(cost) if measure == SUCCESS else f"{cost:.3g} of {measure}"
    if len(sim_best) > 1 and cost:
        reason = (
            f"The simulator cannot tell {short_list(sim_best)} apart, and the worst of them would cost {cost_text}."
        )
    elif len(sim_best) > 1:
        reason = (
            f"The simulator cannot tell {short_list(sim_best)} apart, and nor can the trials, which proves nothing."
        )
    elif cost:
        reason = (
            f"The simulator's best is {sim_best[0]}, and the trials' is "
            f"{short_list(real_best)}. That pick costs {cost_text}."
        )
    else:
        ties = len(real_best) - 1
        tied = f", where it is tied with {count(ties, 'other')}" if ties else ""
        reason = f"The simulator's best, {sim_best[0]}, is the best in the trials too{tied}."
    return SelectionRegret(sim_best=tuple(sim_best), real_best=tuple(real_best), cost=cost, reason=reason)


def _leave_one_out(results: Sequence[SimRealPoint], index: int, settings: CorrelationSettings) -> LeaveOneOut:
    real, sim = _real_and_sim(results)
    real = np.delete(real, index)
    sim = np.delete(sim, index)
    level, _ = simulator_level(real, sim, settings, min_checkpoints=_FISHER_MIN_CHECKPOINTS)
    return LeaveOneOut(
        policy=results[index].policy,
        pearson=correlation.pearson(real, sim),
        mmrv=correlation.mmrv(real, sim),
        level=level,
    )


def _points_with_trials(cells: Sequence[StratumResult]) -> list[SimRealPoint]:
    """Return a point for each checkpoint in each stratum in which it has trials."""
    results = []
    for cell in cells:
        real_total, trials = cell.real
        sim_total, episodes = cell.sim
        if trials:
            results.append(
                SimRealPoint(policy="", real=real_total / trials, sim=sim_total / episodes, real_trials=trials)
            )
    return results


def calibration_bins(results: Sequence[SimRealPoint]) -> list[CalibrationBin]:
    """Bin the points by their simulated value. Each is weighted by its trials, if all of those counts are known."""
    real, sim = _real_and_sim(results)
    has_counts = all(point.real_trials for point in results)
    weights = np.array([point.real_trials if has_counts else 1 for point in results], float)
    bin_indices = np.minimum(sim * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    bins = []
    for bin_index in np.unique(bin_indices):
        in_bin = bin_indices == bin_index
        real_mean, sim_mean = np.average([real[in_bin], sim[in_bin]], axis=1, weights=weights[in_bin])
        trials: int | None = None
        interval: Interval | None = None
        if has_counts:
            total_weight = weights[in_bin].sum()
            low, high = uncertainty.wilson_interval(real_mean, total_weight)
            trials = int(total_weight)
            interval = (float(low), float(high))
        bins.append(CalibrationBin(sim=sim_mean, real=real_mean, trials=trials, interval=interval))
    return bins
