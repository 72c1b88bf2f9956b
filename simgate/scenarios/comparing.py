"""Compare two suites by what they test, whatever their scenarios are called and however they are written."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import get_args

from simgate.faults.base import DURATION, ONSET, Harsher
from simgate.faults.catalogue import FAULTS
from simgate.hashing import hash_value
from simgate.scenarios.ranges import easier, only_helps
from simgate.scenarios.schema import FaultSpec
from simgate.scenarios.shapes import describe_shapes
from simgate.scenarios.suite import Entry, Role
from simgate.scenarios.values import Choice, Value
from simgate.storage import Part
from simgate.tasks.registry import TASKS

_ROLES = {"thresholds": "having thresholds", "watch": "being watched", "inform": "only informing"}


class Change(Part):
    id: str
    """A hash of all that changed, by which a waiver names this change and no other."""
    kind: str
    subject: str
    """A scenario, a setting, a task or a file of trials."""
    text: str

    @classmethod
    def of(cls, kind: str, subject: str, text: str, *detail: object) -> "Change":
        return cls(id=f"chg-{hash_value([kind, subject, text, *detail])[:12]}", kind=kind, subject=subject, text=text)


def weakenings(old: Sequence[Entry], new: Sequence[Entry], settled: Collection[str] = ()) -> list[Change]:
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
    return [change for _, _, changes in _matched(kept, new, settled) for change in changes]


def strengthenings(old: Sequence[Entry], new: Sequence[Entry]) -> list[Change]:
    """What would be a weakening if it were undone."""
    found = []
    for entry, before, changes in _matched(new, old, ()):
        name = entry.scenario.id
        if before is None:
            found.append(Change.of("scenario", name, f"the scenario {name} is added"))
        elif changes:
            found += (Change.of(kind, name, f"in {name}, {text}") for kind, _, text in _differences(entry, before))
    return found


def _matched(
    old: Sequence[Entry], new: Sequence[Entry], settled: Collection[str]
) -> Iterator[tuple[Entry, Entry | None, list[Change]]]:
    """Each old scenario that no new one covers, with the one that it became."""
    by_name, names = {entry.scenario.id: entry for entry in new}, {entry.scenario.id for entry in old}
    renamed = [entry for entry in new if entry.scenario.id not in names]
    for entry in old:
        name, same = entry.scenario.id, by_name.get(entry.scenario.id)
        # One with more faults may be what this became. If it was there before, it tests something else.
        alike = [other for other in new if _faults(entry).keys() == _faults(other).keys()]
        alike += [other for other in renamed if _faults(entry).keys() < _faults(other).keys()]
        if any(not any(_differences(entry, other)) for other in ([same] if same else []) + alike):
            continue
        if entry.origin != "library" and not same and set(entry.incidents) <= set(settled):
            continue
        twins = [other for other in renamed if _faults(other).keys() == _faults(entry).keys()]
        after = same or min(twins, key=lambda other: len(list(_differences(entry, other))), default=None)
        if after is None:
            text = f"the scenario {name} is removed"
            yield entry, None, [Change.of("scenario", name, text, entry.scenario.conditions)]
        else:
            yield (
                entry,
                after,
                [Change.of(kind, name, f"in {name}, {text}") for kind, text, _ in _differences(entry, after)],
            )


def _differences(old: Entry, new: Entry) -> Iterator[tuple[str, str, str]]:
    """Each way in which `new` tests less: its kind, how it reads, and how it reads from `new` to `old`."""
    was, now = old.scenario, new.scenario
    if was.task != now.task:
        yield _went("task", "the task", was.task, now.task)
        return
    if old.role == "inform":
        return
    if get_args(Role).index(new.role) > get_args(Role).index(old.role):
        yield _went("role", "its part in the gate", _ROLES[old.role], _ROLES[new.role])
    if old.must_fix and not new.must_fix:
        yield "role", "it no longer stands for a must-fix incident", "it now stands for a must-fix incident"
    if was.purpose == "safety" and now.purpose != "safety":
        yield _went("purpose", "the purpose", was.purpose, now.purpose)
    if new.success_at_least < old.success_at_least:
        yield _went("threshold", "success_at_least", old.success_at_least, new.success_at_least)
    if new.violations_at_most > old.violations_at_most:
        yield _went("threshold", "violations_at_most", old.violations_at_most, new.violations_at_most)
    if new.episodes < old.episodes:
        yield _went("episodes", "the count of episodes", old.episodes, new.episodes)
    if was.condition != now.condition:
        yield _went("condition", "the condition", was.condition, now.condition)
    # Where success is judged at the end, to last is the task, and a shorter limit may be the easier one.
    if new.time_limit_s > old.time_limit_s or (new.time_limit_s < old.time_limit_s and old.judged_at_end):
        yield _went("time_limit", "time_limit_s", old.time_limit_s, new.time_limit_s)
    links = {
        "hazard": (was.hazards, now.hazards),
        "incident": ((), ()) if old.origin == "provisional" else (was.incidents, (*now.incidents, *new.incidents)),
        "stratum": ((was.mirrors,) if was.mirrors else (), (now.mirrors,)),
    }
    for kind, (before, after) in links.items():
        for name in sorted(set(before) - set(after)):
            yield kind, f"the link to the {kind} {name} is dropped", f"a link to the {kind} {name} is added"
    ours, theirs = _faults(old), _faults(new)
    for name, target in sorted(ours.keys() - theirs.keys()):
        yield "fault", f"the fault {name} on {target} is removed", f"the fault {name} on {target} is added"
    for key, spec in theirs.items() if was.task in TASKS else ():
        yield from _fault_differences(ours.get(key), spec, was.task)
        under = theirs.get(("friction", spec.target)) if spec.name == "slip" and key not in ours else None
        if under and spec.values["coefficient"].bounds[1] > under.values["coefficient"].bounds[0]:
            slip = f"a slip on {spec.target} that can raise its friction"
            yield "fault", f"{slip} is added", f"{slip} is removed"


def _fault_differences(old: FaultSpec | None, new: FaultSpec, task: str) -> Iterator[tuple[str, str, str]]:
    where, before = f"of {new.name} on {new.target}", old.values if old else {}
    for key in FAULTS[new.name].quantities:
        usual, quantity = (
            TASKS[task].spec.nominal.get((new.name, new.target, key)),
            TASKS[task].spec.quantity(new.name, key),
        )
        default = None if quantity.default is None or old is None else Choice((quantity.default,))
        was, now = before.get(key, default), new.values.get(key, default)
        if was and not now:
            yield "range", f"{key} {where} is removed", f"{key} {where} is added"
        elif was and now:
            yield from _range(f"{key} {where}", was, now, quantity.harsher)
        elif old and now and not usual and quantity.harsher == "either":
            yield _went("range", f"{key} {where}", "any", _written(now))
        elif key in new.values and usual and only_helps(usual, new.values[key], quantity.harsher):
            added = f"{key} {where}, {_written(new.values[key])},"
            yield (
                "range",
                f"{added} is added, and is milder than no fault",
                f"{added} which was milder than no fault, is removed",
            )
    if old is None:
        return
    if not set(old.options) <= set(new.options):
        texts = (f"{describe_shapes(one.options)} ({hash_value(one.options)[:6]})" for one in (old, new))
        yield _went("range", f"the shape {where}", *texts)
    ends = DURATION in new.values  # A fault that never ends covers all that starts after it.
    if old.after != new.after and (new.after or ends):
        yield _went("timing", f"the event {where}", old.after or "none", new.after or "none")
    began, begins = (values.get(ONSET, Choice((0.0,))) for values in (before, new.values))
    if (ends and not _outlasts(new.values, before)) or begins.bounds[1] > began.bounds[0]:
        yield from _range(f"{ONSET} {where}", began, begins, "either" if ends else "lower")
    if ends and DURATION not in before:
        yield _went("timing", f"{DURATION} {where}", "no end", _written(new.values[DURATION]))
    elif ends:
        yield from _range(f"{DURATION} {where}", before[DURATION], new.values[DURATION], "higher")


def _outlasts(new: Mapping[str, Value], old: Mapping[str, Value]) -> bool:
    """Whether the earliest end of a fault is no sooner than the latest was."""
    ends = [sum(one[key].bounds[side] for key in (ONSET, DURATION) if key in one) for one, side in ((new, 0), (old, 1))]
    return ends[0] >= ends[1]


def _range(what: str, old: Value, new: Value, harsher: Harsher) -> Iterator[tuple[str, str, str]]:
    if how := easier(old, new, harsher):
        kind, forwards, backwards = _went("range", what, _written(old), _written(new))
        yield kind, f"{forwards}, which is {how}", backwards


def _went(kind: str, what: str, before: object, after: object) -> tuple[str, str, str]:
    return kind, f"{what} went from {before} to {after}", f"{what} went from {after} to {before}"


def _written(value: Value) -> str:
    return json.dumps(value.written()).replace('"', "")


def _faults(entry: Entry) -> dict[tuple[str, str], FaultSpec]:
    return {(spec.name, spec.target): spec for spec in entry.scenario.fault_specs}
