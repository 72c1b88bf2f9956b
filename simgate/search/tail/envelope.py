"""Read the envelope off a search's history: how much of each fault, alone, a checkpoint takes."""

from collections import defaultdict

from simgate.faults.parameters import PARAMETER
from simgate.scenarios.values import LogUniform
from simgate.search.tail.history import History
from simgate.search.tail.jobs import AttemptResult
from simgate.search.tail.records import EnvelopeRow, FaultLimit, TriedStrength
from simgate.search.tail.space import HARSHEST, LEVELS, FaultSpace, Stress


def weakest_axes(space: FaultSpace, history: History) -> list[int]:
    """Return, for each kind of fault that was tried, the axis that did most harm. The most harmful comes first."""

    def harm(axis: int) -> tuple[float, ...]:
        mildest_failure = min((stress.level for stress in history.failures_alone(axis)), default=LEVELS)
        nearest = max(history.nearness((stress,)) for stress in history.alone(axis))
        levels_tried = len(history.alone(axis)) if mildest_failure < LEVELS else 0
        return -mildest_failure, levels_tried, nearest

    weakest = []
    for axes in space.axes_by_kind.values():
        tried = [axis for axis in axes if history.alone(axis)]
        if tried:
            weakest.append(max(tried, key=harm))
    return sorted(weakest, key=harm, reverse=True)


def envelope_rows(space: FaultSpace, candidate: History, baseline: History) -> list[EnvelopeRow]:
    """Return a row for each axis that was tried alone, the weakest of each kind first."""
    weakest = weakest_axes(space, candidate)
    others = [axis for axis in range(len(space.causes)) if axis not in weakest and candidate.alone(axis)]
    rows = []
    for axis in weakest + others:
        cause = space.causes[axis]
        spec = cause.spec
        distribution = spec.values[cause.strength_key]
        rows.append(
            EnvelopeRow(
                fault=spec.name,
                target=spec.target,
                quantity=cause.strength_key,
                label=spec.target if spec.name == PARAMETER else f"{cause.name}: {cause.strength_key}",
                mildest=space.strength(Stress(axis, 0)),
                harshest=space.strength(Stress(axis, HARSHEST)),
                is_logarithmic=isinstance(distribution, LogUniform),
                is_weakest=axis in weakest,
                candidate=_limit(space, candidate, axis),
                baseline=_limit(space, baseline, axis) if baseline.alone(axis) else None,
            )
        )
    return rows


def _limit(space: FaultSpace, history: History, axis: int) -> FaultLimit:
    """Pool each level's episodes over the variants, and leave out those that ended in an error."""
    by_level: defaultdict[int, list[AttemptResult]] = defaultdict(list)
    for stress, results in history.alone(axis).items():
        by_level[stress.level] += [result for result in results if not result.error]

    takes = None
    for level, results in sorted(by_level.items()):
        failed = sum(result.failed for result in results)
        tried = TriedStrength(strength=space.strength(Stress(axis, level)), failed=failed, episodes=len(results))
        if failed:
            return FaultLimit(takes=takes, fails=tried)
        if results:
            takes = tried
    return FaultLimit(takes=takes)
