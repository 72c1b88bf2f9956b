"""Compare two suites by what they test, whatever their scenarios are called and however they are written."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import get_args

from simgate.faults.base import DURATION, ONSET, Harsher
from simgate.faults.parameters import PARAMETER, VALUE
from simgate.scenarios.changes.change import Change, as_strengthening, as_weakening
from simgate.scenarios.changes.difference import Difference
from simgate.scenarios.fault_specs import FaultSpec
from simgate.scenarios.ranges import easier, only_helps
from simgate.scenarios.suite import MetricCriterion, Role, SuiteEntry
from simgate.scenarios.values import Choice, Distribution
from simgate.tasks.registry import Specs
from simgate.tasks.spec import TaskSpec


def weakenings(
    old: Sequence[SuiteEntry], new: Sequence[SuiteEntry], specs: Specs, settled: Collection[str] = ()
) -> list[Change]:
    """`settled` are the incidents that a person has closed or triaged anew, which need their old scenario no more."""
    reproduced = {incident for entry in new if entry.stands_for for incident in entry.confirmed}
    # A watched proposal was never accepted. A provisional scenario only waits for a confirmed one, unless it has earned
    # its thresholds.
    kept = [
        entry
        for entry in old
        if (entry.role == "thresholds" and not (entry.origin == "provisional" and entry.must_fix))
        or entry.origin == "library"
        or (entry.origin == "provisional" and not set(entry.incidents) <= {*reproduced, *settled})
    ]
    return [as_weakening(difference) for difference in _suite_differences(kept, new, specs, settled)]


def strengthenings(old: Sequence[SuiteEntry], new: Sequence[SuiteEntry], specs: Specs) -> list[Change]:
    """Return what would be a weakening if it were undone."""
    return [as_strengthening(difference) for difference in _suite_differences(new, old, specs, ())]


def _suite_differences(
    old: Sequence[SuiteEntry], new: Sequence[SuiteEntry], specs: Specs, settled: Collection[str]
) -> Iterator[Difference]:
    """Compare each old scenario that no new one covers with the one that it became."""
    by_name = {entry.scenario.id: entry for entry in new}
    old_names = {entry.scenario.id for entry in old}
    renamed = [entry for entry in new if entry.scenario.id not in old_names]
    for entry in old:
        name = entry.scenario.id
        same = by_name.get(name)
        # One with more faults may be what this became. If it was there before, it tests something else.
        alike = [other for other in new if _faults(entry).keys() == _faults(other).keys()]
        alike += [other for other in renamed if _faults(entry).keys() < _faults(other).keys()]
        if any(not any(_differences(entry, other, specs)) for other in ([same] if same else []) + alike):
            continue
        if entry.origin != "library" and not same and set(entry.incidents) <= set(settled):
            continue
        twins = [other for other in renamed if _faults(other).keys() == _faults(entry).keys()]
        successor = same or min(twins, key=lambda other: len(list(_differences(entry, other, specs))), default=None)
        if successor is None:
            yield Difference("scenario", "scenario_removed", name, {"conditions": entry.scenario.conditions})
        else:
            yield from (replace(difference, subject=name) for difference in _differences(entry, successor, specs))


def _found(kind: str, code: str, **facts: object) -> Difference:
    """Make a difference inside a scenario. The caller names the scenario."""
    return Difference(kind, code, "", facts)


def _differences(old: SuiteEntry, new: SuiteEntry, specs: Specs) -> Iterator[Difference]:
    """Yield each way in which `new` tests less."""
    if old.scenario.task != new.scenario.task:
        yield _found("task", "scenario_task", before=old.scenario.task, after=new.scenario.task)
    elif old.role != "inform":
        yield from _criteria_differences(old, new)
        yield from _metric_differences(old, new)
        yield from _dropped_links(old, new)
        yield from _parameter_differences(old, new, specs)
        yield from _fault_list_differences(old, new, specs)


def _criteria_differences(old: SuiteEntry, new: SuiteEntry) -> Iterator[Difference]:
    if get_args(Role).index(new.role) > get_args(Role).index(old.role):
        yield _found("role", "role", before=old.role, after=new.role)
    if old.must_fix and not new.must_fix:
        yield _found("role", "must_fix_dropped")
    if old.scenario.purpose == "safety" and new.scenario.purpose != "safety":
        yield _found("purpose", "purpose", before=old.scenario.purpose, after=new.scenario.purpose)
    if new.success_at_least < old.success_at_least:
        yield _limit("threshold", "success_at_least", old.success_at_least, new.success_at_least)
    if new.violations_at_most > old.violations_at_most:
        yield _limit("threshold", "violations_at_most", old.violations_at_most, new.violations_at_most)
    if new.episodes < old.episodes:
        yield _found("episodes", "episodes", before=old.episodes, after=new.episodes)
    if old.scenario.condition != new.scenario.condition:
        yield _found("condition", "condition", before=old.scenario.condition, after=new.scenario.condition)
    # Where success is judged at the end, to last is the task, and a shorter limit may be the easier one.
    if new.time_limit_s > old.time_limit_s or (new.time_limit_s < old.time_limit_s and old.judged_at_end):
        yield _limit("time_limit", "time_limit_s", old.time_limit_s, new.time_limit_s)


def _limit(kind: str, key: str, before: float, after: float) -> Difference:
    return _found(kind, "scenario_limit", key=key, before=before, after=after)


def _metric_differences(old: SuiteEntry, new: SuiteEntry) -> Iterator[Difference]:
    now = {metric.name: metric for metric in new.metrics}
    for metric in old.metrics:
        after = _metric_limits(now.get(metric.name))
        for key, was in _metric_limits(metric).items():
            sign = -1 if key == "at_least" else 1
            if key not in after or sign * after[key] > sign * was:
                yield _found("threshold", "metric_limit", metric=metric.name, key=key, before=was, after=after.get(key))


def _metric_limits(metric: MetricCriterion | None) -> dict[str, float]:
    if not (metric and metric.accept):
        return {}
    return metric.accept.model_dump(exclude_none=True) | {"worse_by_at_most": metric.margin}


def _parameter_differences(old: SuiteEntry, new: SuiteEntry, specs: Specs) -> Iterator[Difference]:
    """A parameter that a scenario leaves out has its default."""
    before = {spec.target: spec.values[VALUE] for spec in old.scenario.parameters}
    after = {spec.target: spec.values[VALUE] for spec in new.scenario.parameters}
    declared = specs[old.scenario.task].parameters if (before or after) and old.scenario.task in specs else {}
    for name in sorted(before.keys() | after.keys()):
        if name not in declared:
            if before.get(name) != after.get(name):
                yield _found("range", "fault_removed", fault=PARAMETER, target=name)
            continue
        default = Choice((declared[name].default,))
        was = before.get(name, default)
        now = after.get(name, default)
        easing = easier(was, now, declared[name].harder)
        if easing:
            yield _found("range", f"parameter_{easing}", name=name, before=was.written(), after=now.written())


def _dropped_links(old: SuiteEntry, new: SuiteEntry) -> Iterator[Difference]:
    was = old.scenario
    now = new.scenario
    dropped = {
        "hazard": set(was.hazards) - set(now.hazards),
        "incident": set() if old.origin == "provisional" else set(was.incidents) - {*now.incidents, *new.incidents},
        "stratum": {was.mirrors} if was.mirrors and was.mirrors != now.mirrors else set(),
    }
    for kind, names in dropped.items():
        yield from (_found(kind, "link_dropped", name=name) for name in sorted(names))


def _fault_list_differences(old: SuiteEntry, new: SuiteEntry, specs: Specs) -> Iterator[Difference]:
    before = _faults(old)
    after = _faults(new)
    for name, target in sorted(before.keys() - after.keys()):
        yield _found("fault", "fault_removed", fault=name, target=target)
    if old.scenario.task not in specs:
        return
    task = specs[old.scenario.task]
    for key, spec in after.items():
        if spec.name not in task.faults:  # A record may name a fault that this installation lacks.
            continue
        yield from _value_differences(before.get(key), spec, task)
        if key in before:
            yield from _shape_and_timing_differences(before[key], spec)
        elif spec.nth > 1:  # It may override the first, or push the other way.
            yield _of_fault("fault", "fault_repeated", spec)
        friction = after.get(("friction", spec.target)) if spec.name == "slip" and key not in before else None
        if friction and spec.values["coefficient"].bounds[1] > friction.values["coefficient"].bounds[0]:
            yield _of_fault("fault", "slip_added", spec)


def _of_fault(kind: str, code: str, fault: FaultSpec, **facts: object) -> Difference:
    return _found(kind, code, fault=fault.name, target=fault.label, **facts)


def _value_differences(old: FaultSpec | None, new: FaultSpec, task: TaskSpec) -> Iterator[Difference]:
    """`old` is None for a fault that was added."""
    for key in task.faults[new.name].quantities:
        nominal = task.nominal.get((new.name, new.target, key))
        quantity = task.quantity(new.name, key)
        default = None if quantity.default is None or old is None else Choice((quantity.default,))
        before = old.values.get(key, default) if old else None
        after = new.values.get(key, default)
        if before and not after:
            yield _of_fault("range", "quantity_removed", new, key=key)
        elif before and after:
            yield from _range(new, key, before, after, quantity.harsher)
        elif old and after and not nominal and quantity.harsher == "either":
            yield _of_fault("range", "range_pinned", new, key=key, after=after.written())
        elif key in new.values and nominal and only_helps(nominal, new.values[key], quantity.harsher):
            yield _of_fault("range", "range_helps", new, key=key, after=new.values[key].written())


def _shape_and_timing_differences(old: FaultSpec, new: FaultSpec) -> Iterator[Difference]:
    if not set(old.options) <= set(new.options):
        yield _of_fault("range", "shapes", new, before=old.options, after=new.options)
    ends = DURATION in new.values  # A fault that never ends covers all that starts after it.
    if old.after != new.after and (new.after or ends):
        yield _of_fault("timing", "event", new, before=old.after, after=new.after)
    began = old.values.get(ONSET, Choice((0.0,)))
    begins = new.values.get(ONSET, Choice((0.0,)))
    if (ends and not _outlasts(new.values, old.values)) or begins.bounds[1] > began.bounds[0]:
        yield from _range(new, ONSET, began, begins, "either" if ends else "lower")
    if ends and DURATION not in old.values:
        yield _of_fault("timing", "end_added", new, key=DURATION, after=new.values[DURATION].written())
    elif ends:
        yield from _range(new, DURATION, old.values[DURATION], new.values[DURATION], "higher")


def _outlasts(new: Mapping[str, Distribution], old: Mapping[str, Distribution]) -> bool:
    """Say whether the earliest end of a fault is no sooner than the latest was."""
    earliest_end_s = sum(new[key].bounds[0] for key in (ONSET, DURATION) if key in new)
    latest_old_end_s = sum(old[key].bounds[1] for key in (ONSET, DURATION) if key in old)
    return earliest_end_s >= latest_old_end_s


def _range(fault: FaultSpec, key: str, old: Distribution, new: Distribution, harsher: Harsher) -> Iterator[Difference]:
    easing = easier(old, new, harsher)
    if easing:
        yield _of_fault("range", f"range_{easing}", fault, key=key, before=old.written(), after=new.written())


def _faults(entry: SuiteEntry) -> dict[tuple[str, str], FaultSpec]:
    return {spec.key: spec for spec in entry.scenario.faults}
