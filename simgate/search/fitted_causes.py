"""Turn the values that were fitted to logs into the ranges of a scenario."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from simgate.diagnosis.findings import FittedCause, LogDiagnosis
from simgate.faults.base import DURATION, ONSET, FaultDraw
from simgate.faults.parameters import PARAMETER, VALUE
from simgate.faults.sensing import AXIS
from simgate.scenarios.fault_specs import FaultSpec
from simgate.scenarios.values import Choice, Distribution
from simgate.search.candidate_causes import CandidateCause, as_cause, merge_faults, rounded_range
from simgate.search.confirmation import made_harsher
from simgate.search.runner import Faults
from simgate.tasks.spec import ACTION, TaskSpec

_STRENGTH_MARGIN = 0.1
"""The range of a fault's strength reaches this share beyond the fitted values."""
_ONSET_MARGIN = 0.03
"""The range of its onset reaches this share of the time limit beyond them, which is about a step of a gait."""
_LATEST_ONSET = 0.7
"""A later onset, as a share of the time limit, would leave an episode little time to fail."""
_LIKE_VALUES = 1 / 3
"""Two fitted values are alike if they differ by no more than this share of the greater."""
_LIKE_HEADINGS_RAD = 0.8
_HEADING = "heading_rad"
_DISCRETE_KEYS = (AXIS, "sign")


@dataclass(frozen=True)
class FittedRanges:
    """A fitted cause as ranges from which a scenario can draw."""

    causal: Faults
    """The faults that the log shows. The first is the cause."""
    circumstances: Faults
    """What is so with the cause and without it, such as the task's parameters as the logs show them."""
    scalable: tuple[CandidateCause, ...]
    """The first fault on each of its targets, if it has a strength."""

    @classmethod
    def of(cls, causal: Faults, circumstances: Faults, task: TaskSpec) -> "FittedRanges":
        """Make the ranges, and find the strength of the cause."""
        scalable = []
        for spec in causal:
            strength_key = _strength_key(spec.name, spec.values, task)
            if strength_key and spec.name == causal[0].name:
                scalable.append(replace(as_cause(spec, [strength_key], task), spec=spec))
        return cls(causal, circumstances, tuple(scalable))

    @property
    def faults(self) -> Faults:
        """All that a scenario of them has."""
        return merge_faults(self.causal, self.circumstances)

    def keeping(self, needed: Faults, task: TaskSpec) -> "FittedRanges":
        """Return the ranges with only these of the causal faults."""
        return self.of(tuple(spec for spec in self.causal if spec in needed), self.circumstances, task)

    def harsher(self, task: TaskSpec, least_factor: float, greatest_factor: float) -> "FittedRanges":
        """Return the ranges with the cause's strength between these multiples of its fitted harshness."""
        moved = {}
        for cause in self.scalable:
            key = cause.strength_key
            ends = [
                end
                for factor in (least_factor, greatest_factor)
                for end in made_harsher(task, cause, factor).values[key].bounds
            ]
            moved[cause.spec.key] = cause.spec.with_value(key, rounded_range(min(ends), max(ends)))
        return self.of(tuple(moved.get(spec.key, spec) for spec in self.causal), self.circumstances, task)

    def with_everyday_delay(self, task: TaskSpec) -> "FittedRanges":
        """Add a latency of up to one tick to the circumstances, unless there is one or an action cannot be blended."""
        latency = FaultSpec("command_latency", ACTION, {"seconds": rounded_range(0.0, task.period_s)})
        if task.actions.discrete or any(spec.key == latency.key for spec in self.causal):
            return self
        return replace(self, circumstances=merge_faults(self.circumstances, [latency]))


def show_the_same(first: LogDiagnosis, second: LogDiagnosis) -> bool:
    """Return whether two logs have the same finding, cause and target, at like values. Their onsets may differ."""
    if not first.best or not second.best or first.finding != second.finding:
        return False
    return are_alike(first.best, second.best) and _have_like_values(first.parameters, second.parameters)


def are_alike(first: FittedCause, second: FittedCause) -> bool:
    """Return whether two fits have the same faults on the same targets, at like values."""
    if [fault.key for fault in first.faults] != [fault.key for fault in second.faults]:
        return False
    pairs = zip(first.faults, second.faults, strict=True)
    return all(_have_like_values(fault.values, other.values) for fault, other in pairs)


def _have_like_values(first: Mapping[str, float], second: Mapping[str, float]) -> bool:
    keys = first.keys() - {ONSET}
    if keys != second.keys() - {ONSET}:
        return False
    for key in keys:
        if key in _DISCRETE_KEYS:
            is_alike = first[key] == second[key]
        elif key == _HEADING:
            is_alike = abs(first[key] - second[key]) <= _LIKE_HEADINGS_RAD
        else:
            is_alike = math.isclose(first[key], second[key], rel_tol=_LIKE_VALUES)
        if not is_alike:
            return False
    return True


def ranges_around(
    fits: Sequence[FittedCause], parameters: Sequence[Mapping[str, float]], task: TaskSpec
) -> FittedRanges:
    """Return ranges that contain the values of like fits. `parameters` are those of each fit's log."""
    specs = [_spec_around(draws, task) for draws in zip(*(fit.faults for fit in fits), strict=True)]
    circumstances = []
    for name in parameters[0]:
        if all(spec.key != (PARAMETER, name) for spec in specs):
            values = [of_log[name] for of_log in parameters]
            value_range = _valid_range(task, FaultDraw(PARAMETER, name, {}), VALUE, min(values), max(values))
            circumstances.append(FaultSpec(PARAMETER, name, {VALUE: value_range}))
    return FittedRanges.of(tuple(specs), merge_faults(circumstances), task)


def _strength_key(fault: str, given_keys: Collection[str], task: TaskSpec) -> str | None:
    """Return the first quantity that has a harsher side, or else its first, or else its duration if it has one."""
    quantities = task.faults[fault].quantities
    keys = [key for key in quantities if key in given_keys]
    directed_keys = [key for key in keys if quantities[key].harsher != "either"]
    timing_keys = [DURATION] if DURATION in given_keys else []
    return next(iter([*directed_keys, *keys, *timing_keys]), None)


def _spec_around(draws: Sequence[FaultDraw], task: TaskSpec) -> FaultSpec:
    """Return the fault over the values of these draws of it, with a margin on its strength and on its onset."""
    fault = draws[0]
    strength_key = _strength_key(fault.name, fault.values, task)
    values: dict[str, Distribution] = {}
    for key in task.faults[fault.name].all_quantities():
        if key == ONSET:
            onset_range = _onset_range([draw.values.get(ONSET, 0.0) for draw in draws], task)
            if onset_range:
                values[key] = onset_range
        elif key in _DISCRETE_KEYS and key in fault.values:
            values[key] = Choice((float(fault.values[key]),))
        elif key in fault.values:
            low = min(draw.values[key] for draw in draws)
            high = max(draw.values[key] for draw in draws)
            margin = _STRENGTH_MARGIN if key == strength_key else 0.0
            values[key] = _valid_range(task, fault, key, low - margin * abs(low), high + margin * abs(high))
    after = fault.after or task.faults[fault.name].after
    return FaultSpec(fault.name, fault.target, values, after=after, nth=fault.nth)


def _onset_range(onsets_s: Sequence[float], task: TaskSpec) -> Distribution | None:
    """Return a range around the onsets, or None if the fault was always there from the start."""
    if max(onsets_s) < task.period_s:
        return None
    margin_s = _ONSET_MARGIN * task.time_limit_s
    latest_s = _LATEST_ONSET * task.time_limit_s
    return rounded_range(max(min(*onsets_s, latest_s) - margin_s, 0.0), min(max(onsets_s), latest_s) + margin_s)


def _valid_range(task: TaskSpec, fault: FaultDraw, key: str, low: float, high: float) -> Distribution:
    valid = task.quantity(fault.name, key, fault.target)
    return rounded_range(min(max(low, valid.low), valid.high), max(min(high, valid.high), valid.low))
