"""List the faults that may have caused a group of incidents, each with its plausible range of values."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from simgate.errors import InputError, suggest
from simgate.faults.base import ONSET
from simgate.faults.instruction import InstructionFault
from simgate.faults.parameters import PARAMETER
from simgate.rollout.failure_modes import ACTED_IN_VAIN, CAUSES
from simgate.scenarios.fault_specs import FaultSpec, parse_faults
from simgate.scenarios.mild_faults import parse_plausible_setting
from simgate.scenarios.provisional import MEASURED_QUANTITIES
from simgate.scenarios.values import Choice, Distribution, LogUniform, Uniform
from simgate.search.default_causes import default_faults, faults_of_any_task
from simgate.search.groups import IncidentGroup
from simgate.tasks.causes import Faults
from simgate.tasks.registry import Task, TaskRegistry
from simgate.tasks.spec import TaskSpec
from simgate.workspace.settings import ExpandSettings

_MEASUREMENT_TOLERANCE = 0.1
"""A measurement is taken to be right within this share."""
_MEASURED_PRIOR = 20.0
_SAME_CATEGORY_PRIOR = 4.0
_LOG_SCALE_RATIO = 5
"""A range whose ends are further apart than this factor is searched on a log scale."""
_MEASURES_OF_THE_CELL = ("payload_kg", "friction", "latency_s", "obstacle_height_m")
"""These say how the cell was. The other measures say how large a fault was, but not which signal had it."""
_SAME_EFFECT = {"added_mass": "payload"}
_LATEST_ONSET = 0.8
"""The latest that a fault is taken to begin, as a share of the time limit."""


@dataclass(frozen=True)
class _AnyOnset:
    """An onset that is at the start in half of the draws, and at any time within `bounds` in the others."""

    bounds: tuple[float, float]

    def quantile(self, share: float) -> float:
        return Uniform(self.bounds).quantile(max(2 * share - 1, 0.0))

    def written(self) -> object:
        return Uniform(self.bounds).written()


@dataclass(frozen=True)
class CandidateCause:
    """A fault that may have caused the incidents, with the ranges within which a search may vary it."""

    spec: FaultSpec
    strength_key: str
    """The quantity that says how strong the fault is."""
    higher_is_harsher: bool
    prior: float = 1.0
    """Its weight before any episode has run. The single joints of a robot share the weight of one cause."""
    onset_s: tuple[float, float] | None = None
    """The earliest and the latest time at which it may begin. None if it only sets how an episode starts."""

    @property
    def name(self) -> str:
        return fault_name(self.spec)

    def at(self, shares: Mapping[str, float]) -> FaultSpec:
        """Return the fault with each quantity fixed at a quantile of its range. `shares` are from 0 to 1, by key."""
        values = {key: Choice((value.quantile(shares[key]),)) for key, value in self.spec.values.items()}
        return replace(self.spec, values=values)

    def beginning_at_any_time(self) -> "CandidateCause":
        """Return the cause as one that is there from the start as often as it begins in mid-episode."""
        if self.onset_s is None or ONSET in self.spec.values:
            return self
        return replace(self, spec=self.spec.with_value(ONSET, _AnyOnset(self.onset_s)))

    def severity(self, shares: Mapping[str, float]) -> float:
        """Return how harsh the fault is at these quantiles, from 0 at its mildest to 1 at its harshest."""
        share = shares[self.strength_key]
        return share if self.higher_is_harsher else 1 - share


def fault_name(spec: FaultSpec) -> str:
    """Return a name such as "payload on part". A search's seeds derive from it, so its spelling must not change."""
    return f"{spec.name} on {spec.label}"


def merge_faults(*fault_sets: Iterable[FaultSpec]) -> tuple[FaultSpec, ...]:
    """Merge sets of faults, and sort them. Where two are the same fault on the same target, the later one wins."""
    specs = {spec.key: spec for faults in fault_sets for spec in faults}
    return tuple(specs[key] for key in sorted(specs))


def rounded_range(first_end: float, second_end: float) -> Distribution:
    """Return the uniform range between two ends, rounded to three figures. If they round alike, return a constant."""
    low, high = (float(f"{end:.3g}") for end in sorted((first_end, second_end)))
    return Choice((low,)) if low == high else Uniform((low, high))


def is_higher_end_harsher(task: TaskSpec, fault: str, target: str, key: str, ends: tuple[float, float]) -> bool:
    """Return whether a range's higher end is the harsher. If either may be, it is the end further from nominal."""
    harsher = task.quantity(fault, key, target).harsher
    if harsher == "higher":
        return True
    if harsher == "lower":
        return False
    nominal = task.nominal.get((fault, target, key), [0.0])[0]
    low, high = ends
    return abs(high - nominal) >= abs(low - nominal)


def check_plausible_tasks(tasks: TaskRegistry, settings: ExpandSettings) -> None:
    """Refuse an `expand.plausible` setting that names an unknown task."""
    for name in settings.plausible:
        if name not in tasks:
            raise InputError(f"params.yaml: expand.plausible: there is no task '{name}'. {suggest(name, tasks)}")


def plausible_causes(
    task: Task, settings: ExpandSettings, largest_errors: Mapping[str, float] | None = None
) -> list[CandidateCause]:
    """Return a task's plausible faults: those in `expand.plausible`, then the task's own that these do not replace.

    A task that declares none gets every fault that it offers, with its sensors' errors scaled by `largest_errors`.
    A fault that can err either way is listed once for each side, under one name.
    """
    causes = [as_cause(spec, list(spec.values), task.spec) for spec in parse_plausible_setting(task, settings)]
    if task.causes.plausible:
        causes += _causes_not_among(causes, task.causes.plausible, task.spec)
        listed_faults = {cause.spec.name for cause in causes} - {PARAMETER}
        others = _causes_not_among(causes, faults_of_any_task(task.spec), task.spec)
        return causes + [cause for cause in others if cause.spec.name not in listed_faults]
    defaults = _causes_not_among(causes, default_faults(task.spec, largest_errors or {}), task.spec)
    return causes + _share_weight_among_joints(defaults, task.spec)


def distinct_causes(causes: Sequence[CandidateCause], task: TaskSpec) -> list[CandidateCause]:
    """Drop one of `payload` and `added_mass` where a target has both, since no episode could tell them apart.

    A robot that can fall keeps `added_mass`, and any other task keeps `payload`.
    """
    kept = "added_mass" if "fall" in task.monitors else "payload"
    dropped = "payload" if kept == "added_mass" else "added_mass"
    targets = {cause.spec.target for cause in causes if cause.spec.name == kept}
    return [cause for cause in causes if cause.spec.name != dropped or cause.spec.target not in targets]


def affordable_causes(causes: Sequence[CandidateCause], limit: int) -> list[CandidateCause]:
    """Return at most `limit` causes, in their order: those of the highest prior, spread over the faults."""
    uses: Counter[str] = Counter()
    weights = []
    for cause in causes:
        uses[cause.spec.name] += 1
        weights.append(cause.prior / uses[cause.spec.name])
    heaviest_first = sorted(range(len(causes)), key=lambda index: -weights[index])
    return [causes[index] for index in sorted(heaviest_first[:limit])]


def _causes_not_among(
    listed: Sequence[CandidateCause], faults: Iterable[Faults], task: TaskSpec
) -> list[CandidateCause]:
    """Read faults that are written one to an entry, and leave out those whose name is listed already."""
    listed_names = {cause.name for cause in listed}
    causes = []
    for written in faults:
        [spec] = parse_faults(written, task)
        [entry] = written.values()
        if fault_name(spec) not in listed_names:
            assert isinstance(entry, dict)
            keys_as_written = [key for key in entry if key in spec.values]
            causes.append(as_cause(spec, keys_as_written or list(spec.values), task))
    return causes


def _share_weight_among_joints(causes: Sequence[CandidateCause], task: TaskSpec) -> list[CandidateCause]:
    joint_prior = 1 / max(len(task.single_joints), 1)
    return [replace(cause, prior=joint_prior) if cause.spec.target in task.single_joints else cause for cause in causes]


def as_cause(spec: FaultSpec, keys: Sequence[str], task: TaskSpec) -> CandidateCause:
    """Make a candidate cause whose strength is the first of `keys` that has a range, or else the first of them."""
    ranged_keys = (key for key in keys if len(set(spec.values[key].bounds)) > 1)
    strength_key = next(ranged_keys, keys[0])
    strength = spec.values[strength_key]
    low, high = strength.bounds
    higher_is_harsher = is_higher_end_harsher(task, spec.name, spec.target, strength_key, (low, high))
    if spec.name == PARAMETER and task.parameters[spec.target].harder == "either":
        higher_is_harsher = low + high >= 2 * task.parameters[spec.target].default
    if isinstance(strength, Uniform) and low > 0 and high > _LOG_SCALE_RATIO * low:
        spec = spec.with_value(strength_key, LogUniform((low, high)))
    onset_s = None if task.faults[spec.name].sets_start else (0.0, _LATEST_ONSET * task.time_limit_s)
    return CandidateCause(spec, strength_key, higher_is_harsher, onset_s=onset_s)


def causes_of_group(
    group: IncidentGroup, settings: ExpandSettings, largest_errors: Mapping[str, float]
) -> tuple[list[CandidateCause], tuple[FaultSpec, ...]]:
    """Return a group's candidate causes, and the measured faults, which are present whichever cause is the true one."""
    task = group.task.spec
    first = group.incidents[0]  # The incidents of a group have the same measures.
    causes = _possible_causes(group, settings, largest_errors)
    measured_faults = []
    for measure in first.measures:
        fault = MEASURED_QUANTITIES[measure].fault
        key = MEASURED_QUANTITIES[measure].quantity
        measured_range = _measured_range(group, measure)
        if measure in _MEASURES_OF_THE_CELL:
            spec = FaultSpec(fault, task.targets(fault)[0], {key: measured_range})
            measured_faults.append(spec)
            causes = [cause for cause in causes if _SAME_EFFECT.get(cause.spec.name, cause.spec.name) != fault]
            if measure == "latency_s" and first.mode == "latency":  # Whichever signal was late, it was this late.
                causes = [_pin(cause, key, measured_range) for cause in causes]
            if not first.involves_person:
                causes.append(replace(as_cause(spec, [key], task), prior=_MEASURED_PRIOR))
        else:
            explaining_faults = [fault]
            if measure == "dropout_s":
                explaining_faults += ["lost_commands", "sensor_frozen"]
            for index, cause in enumerate(causes):
                if cause.spec.name in explaining_faults:
                    causes[index] = _pin(cause, key, measured_range)
    return causes, merge_faults(measured_faults)


def reachable_causes(
    group: IncidentGroup, settings: ExpandSettings, largest_errors: Mapping[str, float]
) -> list[CandidateCause]:
    """Return the task's distinct plausible faults that can affect the group's checkpoint."""
    task = group.task.spec
    taken = group.checkpoint.manifest.observation_names
    causes = distinct_causes(plausible_causes(group.task, settings, largest_errors), task)
    return [cause for cause in causes if task.reaches(cause.spec.name, cause.spec.target, taken)]


def _possible_causes(
    group: IncidentGroup, settings: ExpandSettings, largest_errors: Mapping[str, float]
) -> list[CandidateCause]:
    """Return the reachable faults, without those that the incidents' modes and measurements rule out.

    Where logs can show an onset, a fault that nobody has given ranges to may begin in mid-episode.
    """
    task = group.task.spec
    first = group.incidents[0]
    measured_as_nominal = {MEASURED_QUANTITIES[measure].fault for measure in first.nominal_measures}
    custom_names = {fault_name(spec) for spec in parse_plausible_setting(group.task, settings)}
    causes = []
    for cause in reachable_causes(group, settings, largest_errors):
        fault = cause.spec.name
        if first.mode_test is ACTED_IN_VAIN and not issubclass(task.faults[fault], InstructionFault):
            continue
        if _SAME_EFFECT.get(fault, fault) in measured_as_nominal:
            continue
        if first.mode in CAUSES and _SAME_EFFECT.get(fault, fault) not in CAUSES[first.mode]:
            continue
        # Where a fault brings the person in, that fault is the cause if and only if the incident involved a person.
        # In other tasks a person is always there, or never.
        if task.targets("person") and (fault == "person") != first.involves_person:
            continue
        prior = _SAME_CATEGORY_PRIOR if task.faults[fault].category == first.category else 1.0
        has_default_ranges = not group.task.causes.plausible and cause.name not in custom_names
        timed_cause = cause.beginning_at_any_time() if group.has_logs and has_default_ranges else cause
        causes.append(replace(timed_cause, prior=prior * cause.prior))
    return causes


def _measured_range(group: IncidentGroup, measure: str) -> Distribution:
    """Return the range of the group's measurements, widened by their tolerance as far as the fault can go."""
    values = [incident.measures[measure] for incident in group.incidents]
    valid = group.task.spec.quantity(MEASURED_QUANTITIES[measure].fault, MEASURED_QUANTITIES[measure].quantity)
    low = max(min(values) * (1 - _MEASUREMENT_TOLERANCE), valid.low)
    high = min(max(values) * (1 + _MEASUREMENT_TOLERANCE), valid.high)
    return rounded_range(low, high)


def _pin(cause: CandidateCause, key: str, measured_range: Distribution) -> CandidateCause:
    """Restrict a quantity to what was measured. If the cause has no such quantity, restrict its strength."""
    if key not in cause.spec.values:
        key = cause.strength_key
    return replace(cause, spec=cause.spec.with_value(key, measured_range), prior=_MEASURED_PRIOR)
