"""The faults that may have caused a group of incidents, each with the values that are plausible."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from simgate.errors import InputError, suggest
from simgate.rollout.failure_modes import CAUSES, NEAR, TOUCH
from simgate.scenarios.fault_specs import FaultSpec, parse_faults
from simgate.scenarios.growth import MEASURED
from simgate.scenarios.values import Choice, Distribution, Identified, LogUniform, Uniform
from simgate.search.groups import IncidentGroup
from simgate.tasks.registry import Task, TaskRegistry
from simgate.tasks.spec import TaskSpec
from simgate.workspace.settings import ExpandSettings

_MEASURED_WITHIN = 0.1
"""A measure is taken to be right within this share."""
_MEASURED_PRIOR = 20.0
_ALWAYS_THERE = ("payload_kg", "friction", "latency_s", "obstacle_height_m")
"""These say how the cell was. The other measures say how large a fault was, and not on which signal."""


@dataclass(frozen=True)
class CandidateCause:
    spec: FaultSpec
    strength: str
    """The quantity that says how strong it is."""
    rising: bool
    """Whether that is harsher when higher."""
    prior: float = 1.0

    @property
    def name(self) -> str:
        return name_of(self.spec)

    def at(self, shares: Mapping[str, float]) -> FaultSpec:
        """With one value of each quantity, given by where it lies in its range."""
        values = {key: Choice((value.quantile(shares[key]),)) for key, value in self.spec.values.items()}
        return replace(self.spec, values=values)

    def severity(self, shares: Mapping[str, float]) -> float:
        return shares[self.strength] if self.rising else 1 - shares[self.strength]


def name_of(spec: FaultSpec) -> str:
    return f"{spec.name} on {spec.label}"


def joined(*sets: Iterable[FaultSpec]) -> tuple[FaultSpec, ...]:
    """Of two that are the same fault on the same target, the later one counts."""
    specs = {spec.key: spec for specs in sets for spec in specs}
    return tuple(specs[key] for key in sorted(specs))


def spread(low: float, high: float) -> Distribution:
    """To three figures."""
    low, high = (float(f"{end:.3g}") for end in sorted((low, high)))
    return Choice((low,)) if low == high else Uniform((low, high))


def check_plausible_tasks(tasks: TaskRegistry, settings: ExpandSettings) -> None:
    for name in settings.plausible:
        if name not in tasks:
            raise InputError(f"params.yaml: expand.plausible: there is no task '{name}'. {suggest(name, tasks)}")


def plausible(of_task: Task, settings: ExpandSettings) -> list[CandidateCause]:
    task = of_task.name
    spec = of_task.spec
    try:
        own = parse_faults(settings.plausible.get(task) or {}, spec)
    except ValueError as error:
        keys = ".".join(map(str, [task, *getattr(error, "keys", ())]))
        raise InputError(f"params.yaml: expand.plausible.{keys}: {error}") from error
    if odd := [one.name for one in own if one.options or any(isinstance(v, Identified) for v in one.values.values())]:
        raise InputError(f"params.yaml: expand.plausible.{task}.{odd[0]}: it takes ranges of numbers.")
    found = [_suspect(one, list(one.values), spec) for one in own]
    for faults in of_task.causes.plausible:
        [one], [entry] = parse_faults(faults, spec), faults.values()
        if name_of(one) not in map(name_of, own):
            assert isinstance(entry, dict)
            found.append(_suspect(one, [key for key in entry if key in one.values], spec))
    return found


def rises(task: TaskSpec, fault: str, target: str, key: str, ends: tuple[float, float]) -> bool:
    """Whether the higher end is the harsher. Where either may be, it is the one further from nominal."""
    harsher, [nominal, *_] = task.quantity(fault, key, target).harsher, task.nominal.get((fault, target, key), [0.0])
    return harsher == "higher" or (harsher != "lower" and abs(ends[1] - nominal) >= abs(ends[0] - nominal))


def _suspect(spec: FaultSpec, keys: Sequence[str], task: TaskSpec) -> CandidateCause:
    strength = next((key for key in keys if len(set(spec.values[key].bounds)) > 1), keys[0])
    low, high = spec.values[strength].bounds
    rising = rises(task, spec.name, spec.target, strength, (low, high))
    if isinstance(spec.values[strength], Uniform) and high > 5 * low > 0:
        spec = replace(spec, values={**spec.values, strength: LogUniform((low, high))})
    return CandidateCause(spec, strength, rising)


def suspects_of(group: IncidentGroup, settings: ExpandSettings) -> tuple[list[CandidateCause], tuple[FaultSpec, ...]]:
    """The suspects, and the faults that were measured, which are there whichever of them is guilty."""
    task, first, manifest = group.task.spec, group.cases[0], group.checkpoint.manifest
    found = [
        one for one in plausible(group.task, settings) if task.reaches(one.spec.name, one.spec.target, manifest.takes)
    ]
    found = [one for one in found if one.spec.name not in (MEASURED[name].fault for name in first.usual)]
    if first.mode in CAUSES:
        found = [one for one in found if one.spec.name in CAUSES[first.mode]]
    if task.targets("person"):  # Elsewhere a person is always there, or never.
        found = [one for one in found if (one.spec.name == "person") == (first.way in (TOUCH, NEAR))]
    found = [replace(one, prior=4.0 if task.faults[one.spec.name].category == first.category else 1.0) for one in found]
    measured = []
    for name in first.measures:
        cause, values = MEASURED[name], [case.measures[name] for case in group.cases]
        valid = task.quantity(cause.fault, cause.quantity)
        ends = (
            max(min(values) * (1 - _MEASURED_WITHIN), valid.low),
            min(max(values) * (1 + _MEASURED_WITHIN), valid.high),
        )
        pinned, alike = spread(*ends), [cause.fault]
        if name in _ALWAYS_THERE:
            measured.append(FaultSpec(cause.fault, task.targets(cause.fault)[0], {cause.quantity: pinned}))
            found = [one for one in found if one.spec.name != cause.fault]
            if name == "latency_s" and first.mode == "latency":  # Whichever signal was late, that is how late.
                found = [_pinned(one, cause.quantity, pinned) for one in found]
            found += (
                []
                if first.way in (TOUCH, NEAR)
                else [replace(_suspect(measured[-1], [cause.quantity], task), prior=_MEASURED_PRIOR)]
            )
        else:
            alike += ("lost_commands", "sensor_frozen") if name == "dropout_s" else ()
            found = [_pinned(one, cause.quantity, pinned) if one.spec.name in alike else one for one in found]
    return found, joined(measured)


def _pinned(suspect: CandidateCause, quantity: str, value: Distribution) -> CandidateCause:
    key = quantity if quantity in suspect.spec.values else suspect.strength
    return replace(
        suspect, spec=replace(suspect.spec, values={**suspect.spec.values, key: value}), prior=_MEASURED_PRIOR
    )
