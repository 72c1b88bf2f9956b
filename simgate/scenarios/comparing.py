"""Compare two suites by what they test, whatever their scenarios are called and however they are written.

Every helper looks in one direction only: for the ways in which `new` tests less than `old`. A strengthening is found
by swapping the two. The kind, code and facts of each difference make a waiver's id, so their spellings never change.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import get_args

from simgate.faults.base import DURATION, ONSET, FaultKey, Harsher
from simgate.faults.instruction import WITH_WORDINGS, InstructionMisheard, InstructionWording
from simgate.faults.parameters import PARAMETER, VALUE
from simgate.scenarios.changes.change import Change, as_strengthening, as_weakening
from simgate.scenarios.changes.difference import Difference
from simgate.scenarios.fault_specs import FaultSpec
from simgate.scenarios.ranges import how_easier, is_looser, only_helps
from simgate.scenarios.suite import MetricCriterion, Role, SuiteEntry
from simgate.scenarios.values import Choice, Distribution
from simgate.tasks.registry import Specs
from simgate.tasks.spec import TaskSpec

_ROLES_STRICTEST_FIRST = get_args(Role)
_DEFAULT_ONSET = Choice((0.0,))
_REWORDINGS = (InstructionWording.name, InstructionMisheard.name)
"""These may make an instruction easier. A wording may give the answer away, and a transcript has no capitals."""


def weakenings(
    old: Sequence[SuiteEntry], new: Sequence[SuiteEntry], specs: Specs, settled: Collection[str] = ()
) -> list[Change]:
    """Return each way in which the new suite tests less than the old one.

    `settled` are the incidents that a person has closed or triaged anew. They no longer need their old scenario.
    """
    reproduced = {incident for entry in new if entry.covered_incidents for incident in entry.confirmed}
    resolved = reproduced.union(settled)
    protected = [entry for entry in old if _is_protected(entry, resolved)]
    return [as_weakening(difference) for difference in _suite_differences(protected, new, specs, settled)]


def strengthenings(old: Sequence[SuiteEntry], new: Sequence[SuiteEntry], specs: Specs) -> list[Change]:
    """Return each change that would be a weakening if it were undone."""
    return [as_strengthening(difference) for difference in _suite_differences(new, old, specs, settled=())]


def _is_protected(entry: SuiteEntry, resolved_incidents: set[str]) -> bool:
    """Return whether easing or removing this scenario can count as a weakening."""
    if entry.origin == "library":
        return True
    if entry.origin == "provisional":
        # It only waits for a confirmed scenario, unless it has earned its thresholds.
        has_earned_thresholds = entry.role == "thresholds" and not entry.must_fix
        return has_earned_thresholds or not resolved_incidents.issuperset(entry.incidents)
    return entry.role == "thresholds"  # A watched proposal was never accepted.


def _suite_differences(
    old: Sequence[SuiteEntry], new: Sequence[SuiteEntry], specs: Specs, settled: Collection[str]
) -> Iterator[Difference]:
    """Compare each old scenario that no new one covers with the one that it became."""
    new_by_id = {entry.scenario.id: entry for entry in new}
    old_ids = {entry.scenario.id for entry in old}
    added = [entry for entry in new if entry.scenario.id not in old_ids]
    for entry in old:
        scenario_id = entry.scenario.id
        namesake = new_by_id.get(scenario_id)
        if namesake and _tests_as_much(entry, namesake, specs):
            continue

        newcomers = _possible_substitutes(entry, added)
        substitutes = _with_same_faults(entry, _possible_substitutes(entry, new))
        # An added scenario with more faults may be what this one became. One that was there before tests
        # something else.
        substitutes += _with_more_faults(entry, newcomers)
        if any(_tests_as_much(entry, substitute, specs) for substitute in substitutes):
            continue
        if entry.origin != "library" and not namesake and _has_served_its_purpose(entry, settled):
            continue

        successor = namesake or _closest_renamed(entry, newcomers, specs)
        if successor is None:
            yield Difference("scenario", "scenario_removed", scenario_id, {"conditions": entry.scenario.conditions})
            continue
        for difference in _scenario_differences(entry, successor, specs):
            yield replace(difference, subject=scenario_id)


def _possible_substitutes(entry: SuiteEntry, others: Sequence[SuiteEntry]) -> Sequence[SuiteEntry]:
    """Leave out, for a scenario of the library, the provisional ones with no fault. They end with their incidents."""
    if entry.origin != "library":
        return others
    return [other for other in others if other.origin != "provisional" or other.scenario.fault_specs]


def _has_served_its_purpose(entry: SuiteEntry, settled: Collection[str]) -> bool:
    """Return whether a scenario that was made from incidents may go, because a person has settled all of them."""
    if not entry.incidents:  # It is a neighbour, and so has no incident whose closing could retire it.
        return entry.role != "thresholds"
    return set(entry.incidents) <= set(settled)


def _faults_by_key(entry: SuiteEntry) -> dict[FaultKey, FaultSpec]:
    return {spec.key: spec for spec in entry.scenario.faults}


def _with_same_faults(entry: SuiteEntry, others: Sequence[SuiteEntry]) -> list[SuiteEntry]:
    keys = _faults_by_key(entry).keys()
    return [other for other in others if keys == _faults_by_key(other).keys()]


def _with_more_faults(entry: SuiteEntry, others: Sequence[SuiteEntry]) -> list[SuiteEntry]:
    keys = _faults_by_key(entry).keys()
    return [other for other in others if keys < _faults_by_key(other).keys()]


def _tests_as_much(old: SuiteEntry, new: SuiteEntry, specs: Specs) -> bool:
    return not any(_scenario_differences(old, new, specs))


def _closest_renamed(entry: SuiteEntry, added: Sequence[SuiteEntry], specs: Specs) -> SuiteEntry | None:
    """Return the added scenario with the same faults that differs from this one in the fewest ways."""

    def count_differences(other: SuiteEntry) -> int:
        return len(list(_scenario_differences(entry, other, specs)))

    scenario = entry.scenario
    if scenario.shared_id != scenario.id:  # Its copy for another task is no renaming of it.
        added = [other for other in added if other.scenario.task == scenario.task]
    return min(_with_same_faults(entry, added), key=count_differences, default=None)


def _scenario_differences(old: SuiteEntry, new: SuiteEntry, specs: Specs) -> Iterator[Difference]:
    """Yield each way in which the scenario `new` tests less than `old`."""
    if old.scenario.task != new.scenario.task:
        yield _difference("task", "scenario_task", before=old.scenario.task, after=new.scenario.task)
    elif old.role != "inform":
        yield from _criteria_differences(old, new)
        yield from _metric_differences(old, new)
        yield from _dropped_links(old, new)
        yield from _parameter_differences(old, new, specs)
        yield from _fault_list_differences(old, new, specs)


def _criteria_differences(old: SuiteEntry, new: SuiteEntry) -> Iterator[Difference]:
    if _ROLES_STRICTEST_FIRST.index(new.role) > _ROLES_STRICTEST_FIRST.index(old.role):
        yield _difference("role", "role", before=old.role, after=new.role)
    if old.must_fix and not new.must_fix:
        yield _difference("role", "must_fix_dropped")
    if old.scenario.purpose == "safety" and new.scenario.purpose != "safety":
        yield _difference("purpose", "purpose", before=old.scenario.purpose, after=new.scenario.purpose)
    if new.success_at_least < old.success_at_least:
        yield _limit_difference("threshold", "success_at_least", old.success_at_least, new.success_at_least)
    if new.violations_at_most > old.violations_at_most:
        yield _limit_difference("threshold", "violations_at_most", old.violations_at_most, new.violations_at_most)
    if new.episodes < old.episodes:
        yield _difference("episodes", "episodes", before=old.episodes, after=new.episodes)
    if old.scenario.condition != new.scenario.condition:
        yield _difference("condition", "condition", before=old.scenario.condition, after=new.scenario.condition)
    # Where success is judged at the end, the task is to last that long, so a shorter limit may be the easier one.
    if new.time_limit_s > old.time_limit_s or (new.time_limit_s < old.time_limit_s and old.judged_at_end):
        yield _limit_difference("time_limit", "time_limit_s", old.time_limit_s, new.time_limit_s)


def _metric_differences(old: SuiteEntry, new: SuiteEntry) -> Iterator[Difference]:
    new_metrics = {metric.name: metric for metric in new.metrics}
    for metric in old.metrics:
        new_limits = _metric_limits(new_metrics.get(metric.name))
        for key, before in _metric_limits(metric).items():
            after = new_limits.get(key)
            if is_looser(before, after, is_minimum=key == "at_least"):
                yield _difference("threshold", "metric_limit", metric=metric.name, key=key, before=before, after=after)


def _metric_limits(metric: MetricCriterion | None) -> dict[str, float]:
    """Return a metric's thresholds by key. One that has any threshold also has a margin against the baseline."""
    if not (metric and metric.accept):
        return {}
    return metric.accept.model_dump(exclude_none=True) | {"worse_by_at_most": metric.margin}


def _dropped_links(old: SuiteEntry, new: SuiteEntry) -> Iterator[Difference]:
    """Yield each hazard, incident or stratum that the scenario no longer names."""
    for hazard in sorted(set(old.scenario.hazards) - set(new.scenario.hazards)):
        yield _difference("hazard", "link_dropped", name=hazard)
    if old.origin != "provisional":
        still_linked = {*new.scenario.incidents, *new.incidents}
        for incident in sorted(set(old.scenario.incidents) - still_linked):
            yield _difference("incident", "link_dropped", name=incident)
    if old.scenario.mirrors and old.scenario.mirrors != new.scenario.mirrors:
        yield _difference("stratum", "link_dropped", name=old.scenario.mirrors)


def _parameter_differences(old: SuiteEntry, new: SuiteEntry, specs: Specs) -> Iterator[Difference]:
    """Compare the values of the task's parameters. One that a scenario leaves out has its default."""
    old_values = {spec.target: spec.values[VALUE] for spec in old.scenario.parameters}
    new_values = {spec.target: spec.values[VALUE] for spec in new.scenario.parameters}
    if not old_values and not new_values:
        return
    task_name = old.scenario.task
    declared = specs[task_name].parameters if task_name in specs else {}
    for name in sorted(old_values.keys() | new_values.keys()):
        if name not in declared:
            if old_values.get(name) != new_values.get(name):
                yield _difference("range", "fault_removed", fault=PARAMETER, target=name)
            continue
        default = Choice((declared[name].default,))
        before = old_values.get(name, default)
        after = new_values.get(name, default)
        easing = how_easier(before, after, declared[name].harder)
        if easing:
            yield _difference("range", f"parameter_{easing}", name=name, before=before.written(), after=after.written())


def _fault_list_differences(old: SuiteEntry, new: SuiteEntry, specs: Specs) -> Iterator[Difference]:
    """Yield the faults that were removed or eased, and the added ones that can make an episode easier."""
    old_faults = _faults_by_key(old)
    new_faults = _faults_by_key(new)
    for name, target in sorted(old_faults.keys() - new_faults.keys()):
        yield _difference("fault", "fault_removed", fault=name, target=target)
    if old.scenario.task not in specs:
        return
    task = specs[old.scenario.task]
    for key, spec in new_faults.items():
        if spec.name not in task.faults:  # A record may name a fault that this installation lacks.
            continue
        yield from _value_differences(old_faults.get(key), spec, task)
        if key in old_faults:
            yield from _shape_and_timing_differences(old_faults[key], spec)
            continue
        if spec.nth > 1:  # A repeat may override the first, or push the other way.
            yield _fault_difference("fault", "fault_repeated", spec)
        if spec.name in _REWORDINGS:
            yield _fault_difference("fault", "wording_added", spec, after=spec.options)
        if spec.name == "slip" and _can_raise_friction(spec, new_faults):
            yield _fault_difference("fault", "slip_added", spec)


def _can_raise_friction(slip: FaultSpec, faults: Mapping[FaultKey, FaultSpec]) -> bool:
    """Return whether a slip can give its target more friction than the scenario's friction fault leaves it."""
    friction = faults.get(("friction", slip.target))
    if friction is None:
        return False
    return slip.values["coefficient"].bounds[1] > friction.values["coefficient"].bounds[0]


def _value_differences(old: FaultSpec | None, new: FaultSpec, task: TaskSpec) -> Iterator[Difference]:
    """Compare the quantities of a fault. `old` is None for a fault that was added."""
    for key in task.faults[new.name].quantities:
        nominal = task.nominal.get((new.name, new.target, key))
        quantity = task.quantity(new.name, key)
        if old is None:
            before = None
            after = new.values.get(key)
        else:
            default = None if quantity.default is None else Choice((quantity.default,))
            before = old.values.get(key, default)
            after = new.values.get(key, default)

        if before and not after:
            yield _fault_difference("range", "quantity_removed", new, key=key)
        elif before and after:
            yield from _range_differences(new, key, before, after, quantity.harsher)
        elif old and after and not nominal and quantity.harsher == "either":
            # It could take any value before, such as any direction, and is now restricted.
            yield _fault_difference("range", "range_pinned", new, key=key, after=after.written())
        elif key in new.values and nominal and only_helps(nominal, new.values[key], quantity.harsher):
            yield _fault_difference("range", "range_helps", new, key=key, after=new.values[key].written())


def _shape_and_timing_differences(old: FaultSpec, new: FaultSpec) -> Iterator[Difference]:
    if new.name in WITH_WORDINGS:
        # Each wording is as likely, so one that is added makes the hard ones rarer.
        if old.options != new.options:
            yield _fault_difference("range", "wordings", new, before=old.options, after=new.options)
    elif not set(old.options) <= set(new.options):
        yield _fault_difference("range", "shapes", new, before=old.options, after=new.options)

    if new.name in _REWORDINGS:  # It may help, so a longer one is not known to be harsher.
        if old.after != new.after or any(old.values.get(key) != new.values.get(key) for key in (ONSET, DURATION)):
            yield _fault_difference("timing", "wording_retimed", new, before=old.written(), after=new.written())
        return

    # A fault that never ends covers all that starts after it, so an earlier start cannot make it easier.
    has_end = DURATION in new.values
    if old.after != new.after and (new.after or has_end):
        yield _fault_difference("timing", "event", new, before=old.after, after=new.after)

    old_onset = old.values.get(ONSET, _DEFAULT_ONSET)
    new_onset = new.values.get(ONSET, _DEFAULT_ONSET)
    may_end_sooner = has_end and not _outlasts(new.values, old.values)
    if may_end_sooner or new_onset.bounds[1] > old_onset.bounds[0]:
        harsher: Harsher = "either" if has_end else "lower"
        yield from _range_differences(new, ONSET, old_onset, new_onset, harsher)

    if has_end and DURATION not in old.values:
        yield _fault_difference("timing", "end_added", new, key=DURATION, after=new.values[DURATION].written())
    elif has_end:
        yield from _range_differences(new, DURATION, old.values[DURATION], new.values[DURATION], "higher")


def _outlasts(new: Mapping[str, Distribution], old: Mapping[str, Distribution]) -> bool:
    """Return whether the earliest end of the new fault is no sooner than the latest end of the old one."""
    earliest_new_end_s = sum(new[key].bounds[0] for key in (ONSET, DURATION) if key in new)
    latest_old_end_s = sum(old[key].bounds[1] for key in (ONSET, DURATION) if key in old)
    return earliest_new_end_s >= latest_old_end_s


def _range_differences(
    fault: FaultSpec, key: str, old: Distribution, new: Distribution, harsher: Harsher
) -> Iterator[Difference]:
    easing = how_easier(old, new, harsher)
    if easing:
        yield _fault_difference("range", f"range_{easing}", fault, key=key, before=old.written(), after=new.written())


def _difference(kind: str, code: str, **facts: object) -> Difference:
    """Make a difference inside a scenario. `_suite_differences` fills in which scenario."""
    return Difference(kind, code, subject="", facts=facts)


def _limit_difference(kind: str, key: str, before: float, after: float) -> Difference:
    return _difference(kind, "scenario_limit", key=key, before=before, after=after)


def _fault_difference(kind: str, code: str, fault: FaultSpec, **facts: object) -> Difference:
    return _difference(kind, code, fault=fault.name, target=fault.label, **facts)
