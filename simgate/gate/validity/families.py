"""Give a family of tasks one level, from how well the simulator predicts its checkpoints within each task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from simgate.arrays import Floats
from simgate.gate.validity.assessment import CONFIDENCE, calibration_bins, pool_tasks
from simgate.gate.validity.records import FamilyValidity, Level, SimRealPoint, TaskGap, TaskValidity, Validity
from simgate.stats import correlation, within_tasks
from simgate.system.text import count, short_list
from simgate.workspace.settings import SUCCESS, CorrelationSettings

_LEAST_DIFFERENCE = 0.08
"""Two checkpoints count as one unless their simulated rates differ by this much, as a root mean square over the tasks.

Near copies of a checkpoint repeat its luck, so they must not narrow the bound.
"""


@dataclass(frozen=True)
class PairedRates:
    """Mean results with a row for each checkpoint and a column for each task, and the sampling variance of each."""

    real: Floats
    sim: Floats
    real_noise: Floats
    sim_noise: Floats

    def distinct_checkpoints(self) -> int:
        """Count the checkpoints that the simulator tells apart."""
        distinct: list[int] = []
        for row in np.argsort(self.sim.sum(axis=1), kind="stable"):
            squared_differences = np.square(self.sim[distinct] - self.sim[row])
            beyond_noise = squared_differences - self.sim_noise[distinct] - self.sim_noise[row]
            if (beyond_noise.mean(axis=1) >= _LEAST_DIFFERENCE**2).all():
                distinct.append(row)
        return len(distinct)

    def pearson_lower(self) -> float | None:
        """Return the lower bound on the correlation within tasks."""
        return within_tasks.lower_bound(self.real, self.sim, self.real_noise, self.distinct_checkpoints(), CONFIDENCE)

    def mmrv(self) -> float | None:
        """Return the mean maximum rank violation of the checkpoints' means over the tasks."""
        return correlation.mmrv(self.real.mean(axis=1).round(12), self.sim.mean(axis=1).round(12))


def join_families(
    tasks: Sequence[TaskValidity], families: Mapping[str, Sequence[str]], settings: CorrelationSettings
) -> Validity:
    """Collect the tasks' results, and give the members of each family its level in place of their own."""
    by_task = {validity.task: validity for validity in tasks}
    alone = dict(by_task)
    assessments = []
    for name, members in sorted(families.items()):
        family = assess_family(name, [alone.pop(task) for task in members], settings)
        assessments.append(family)
        by_task |= {task: _as_member(by_task[task], family) for task in members}
    pooled = pool_tasks(list(alone.values())).pooled
    return Validity(tasks=tuple(by_task.values()), pooled=pooled, families=tuple(assessments))


def assess_family(name: str, members: Sequence[TaskValidity], settings: CorrelationSettings) -> FamilyValidity:
    """Compute a family's statistics and level. `members` have a point for each checkpoint with any trials of theirs."""
    members = sorted(members, key=lambda member: member.task)
    checkpoints, tasks, left_out = _choose_table(members, settings)
    compared = [member for member in members if member.task in tasks]
    points = [[_point_of(member, checkpoint) for member in compared] for checkpoint in checkpoints]
    means = [_mean_point(checkpoint, row) for checkpoint, row in zip(checkpoints, points, strict=True)]
    rates = _paired_rates(compared, checkpoints, settings.measure)

    statistics = _statistics(rates)
    level, reason = family_level(rates, settings)
    task_gaps = []
    for column, member in enumerate(compared):
        mean = _mean_point("", [row[column] for row in points])
        task_gaps.append(TaskGap(task=member.task, real=mean.real, sim=mean.sim, real_trials=mean.real_trials))
    return FamilyValidity.model_validate(
        {
            "family": name,
            "tasks": [member.task for member in members],
            "measure": settings.measure,
            "n": len(checkpoints),
            "distinct": rates.distinct_checkpoints(),
            "level": level,
            "reason": reason,
            "undefined": {key: _why_undefined(rates) for key, value in statistics.items() if value is None},
            "points": means,
            "task_gaps": sorted(task_gaps, key=lambda gap: -abs(gap.sim - gap.real)),
            "calibration": calibration_bins([point for row in points for point in row]),
            "left_out": left_out,
            "in_error": sorted({checkpoint for member in members for checkpoint in member.in_error}),
            "synthetic": any(member.synthetic for member in members),
            **statistics,
        }
    )


def family_level(rates: PairedRates, settings: CorrelationSettings) -> tuple[Level, str]:
    """Return the simulator's level for a family, and the reason for it.

    Spearman's correlation has no limit here. Checkpoints with about the same mean cannot be ranked, and a simulator
    may still show well on which tasks each of them fails.
    """
    checkpoints, tasks = rates.real.shape
    distinct = rates.distinct_checkpoints()
    if distinct < settings.least_checkpoints:
        note = ", where those that it cannot tell apart count as one" if distinct < checkpoints else ""
        needed = settings.least_checkpoints
        return "unknown", f"it needs {needed} checkpoints with both episodes and trials, and has {distinct}{note}"
    pearson_lower = rates.pearson_lower()
    mmrv = rates.mmrv()
    if pearson_lower is None or mmrv is None:
        return "smoke-test", _why_undefined(rates)

    scope = f"over {checkpoints} checkpoints and {count(tasks, 'task')}"
    pearson_text = f"the Pearson bound within tasks is {pearson_lower:.3f}"
    mmrv_text = f"MMRV is {mmrv:.3f}"
    misses = []
    if pearson_lower < settings.pearson_lower_at_least:
        misses.append(f"{pearson_text}, below {settings.pearson_lower_at_least:g}")
    if round(mmrv, 12) > settings.mmrv_at_most:
        misses.append(f"{mmrv_text}, above {settings.mmrv_at_most:g}")
    if misses:
        return "smoke-test", f"{scope} " + ", and ".join(misses)
    return "gate", f"{scope} {pearson_text}, and {mmrv_text}"


def _choose_table(
    members: Sequence[TaskValidity], settings: CorrelationSettings
) -> tuple[list[str], set[str], dict[str, str]]:
    """Return the checkpoints to compare, the tasks that they all have results on, and why each other is left out.

    The most widely tried checkpoints decide the tasks, which must be at least half of the family's. A checkpoint
    beyond the needed number never takes a task away, so that trying one on chosen tasks hides nothing.
    """
    tasks_tried: dict[str, set[str]] = {}
    for member in members:
        for checkpoint in (*member.left_out, *(point.policy for point in member.points)):
            tasks_tried.setdefault(checkpoint, set())
        for point in member.points:
            tasks_tried[point.policy].add(member.task)

    least_tasks = (len(members) + 1) // 2
    shared = {member.task for member in members}
    chosen: list[str] = []
    left_out = {}
    for checkpoint in sorted(tasks_tried, key=lambda name: (-len(tasks_tried[name]), name)):
        tried = tasks_tried[checkpoint]
        remaining = shared & tried
        points = [_point_of(member, checkpoint) for member in members if member.task in remaining]
        trials = _total([point.real_trials for point in points])
        may_narrow = len(chosen) < settings.least_checkpoints and len(remaining) >= least_tasks
        if len(tried) < least_tasks:
            left_out[checkpoint] = (
                f"it has trials and episodes of {len(tried)} of the {count(len(members), 'task')}, "
                f"and needs {least_tasks}"
            )
        elif remaining != shared and not may_narrow:
            left_out[checkpoint] = f"it lacks trials or episodes of {short_list(sorted(shared - tried))}"
        elif trials is not None and trials < settings.least_trials:
            left_out[checkpoint] = f"it has {count(trials, 'trial')}, and needs {settings.least_trials}"
        else:
            chosen.append(checkpoint)
            shared = remaining
    return sorted(chosen), shared if chosen else set(), left_out


def _point_of(member: TaskValidity, checkpoint: str) -> SimRealPoint:
    return next(point for point in member.points if point.policy == checkpoint)


def _mean_point(name: str, points: Sequence[SimRealPoint]) -> SimRealPoint:
    return SimRealPoint(
        policy=name,
        real=float(np.mean([point.real for point in points])),
        sim=float(np.mean([point.sim for point in points])),
        real_trials=_total([point.real_trials for point in points]),
        sim_trials=_total([point.sim_trials for point in points]),
    )


def _total(counts: Sequence[int | None]) -> int | None:
    """Return the sum of some counts, or None if one of them is unknown."""
    return None if None in counts else sum(filter(None, counts))


def _paired_rates(members: Sequence[TaskValidity], checkpoints: Sequence[str], measure: str) -> PairedRates:
    """Lay the results out as a table. The counts do not give a score's sampling variance, so it is taken as 0."""
    table = np.zeros((4, len(checkpoints), len(members)))
    for row, checkpoint in enumerate(checkpoints):
        for column, member in enumerate(members):
            point = _point_of(member, checkpoint)
            real_noise = _real_noise(member, point) if measure == SUCCESS else 0.0
            sim_noise = within_tasks.sampling_variance(point.sim, point.sim_trials)
            table[:, row, column] = (point.real, point.sim, real_noise, sim_noise)
    return PairedRates(*table)


def _real_noise(member: TaskValidity, point: SimRealPoint) -> float:
    """Return the sampling variance of a point's real rate, stratum by stratum where the strata are known."""
    tallies = [cell.real for cell in member.compared if cell.checkpoint == point.policy]
    if not tallies:
        return within_tasks.sampling_variance(point.real, point.real_trials)
    variances = [within_tasks.sampling_variance(successes / trials, trials) for successes, trials in tallies]
    return sum(variances) / len(variances) ** 2


def _statistics(rates: PairedRates) -> dict[str, float | None]:
    if not rates.real.size:
        return dict.fromkeys(("pearson", "pearson_lower", "pearson_across_tasks", "mmrv", "gap"))
    return {
        "pearson": within_tasks.pearson(rates.real, rates.sim, rates.real_noise),
        "pearson_lower": rates.pearson_lower(),
        "pearson_across_tasks": correlation.pearson(rates.real.ravel(), rates.sim.ravel()),
        "mmrv": rates.mmrv(),
        "gap": float(np.mean(rates.sim - rates.real)),
    }


def _why_undefined(rates: PairedRates) -> str:
    if len(rates.real) < 2:
        verb = "is" if len(rates.real) else "are"
        return f"there {verb} {count(len(rates.real), 'checkpoint')} to compare"
    if not np.ptp(rates.real, axis=0).any():
        return "on each task, every checkpoint has the same rate on hardware"
    if not np.ptp(rates.sim, axis=0).any():
        return "on each task, every checkpoint has the same rate in the simulator"
    return f"the bound takes {within_tasks.LEAST_CHECKPOINTS} checkpoints that the simulator tells apart"


def _as_member(validity: TaskValidity, family: FamilyValidity) -> TaskValidity:
    """Return a task's results with its family's level. Leaving a checkpoint out of one task says nothing of that."""
    return validity.model_copy(
        update={
            "family": family.family,
            "level": family.level,
            "reason": f"in the family {family.family}, {family.reason}",
            "synthetic": family.synthetic,
            "without": None,
            "undefined": validity.undefined | {"without": "the level is that of its family"},
        }
    )
