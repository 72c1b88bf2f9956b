"""Build the scenarios of a sweep, which measures success against the strength of one fault or of two."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from simgate.errors import InputError, suggest
from simgate.faults.parameters import PARAMETER
from simgate.scenarios.fault_parameters import FaultParameter, with_fault_parameters
from simgate.scenarios.fault_specs import write_faults
from simgate.scenarios.schema import Scenario
from simgate.scenarios.values import parse_number
from simgate.search.candidate_causes import CandidateCause, is_higher_end_harsher
from simgate.tasks.spec import TaskSpec

FAMILY = "sweep"
"""The seed family of a sweep, which keeps its seeds apart from the gate's."""


@dataclass(frozen=True)
class SweepAxis:
    """A fault parameter, and the values at which it is run."""

    parameter: FaultParameter
    levels: tuple[float, ...]
    """Mildest first."""


def sweep_axis(parameter: FaultParameter, steps: int, task: TaskSpec, causes: Sequence[CandidateCause]) -> SweepAxis:
    """Return an axis of `steps` evenly spaced levels.

    The parameter's value gives the range, as LOW:HIGH. If it has no value, the range is the plausible one in `causes`.
    """
    quantities = task.faults[parameter.fault].all_quantities()
    if parameter.key not in quantities:
        raise InputError(f"{parameter.fault} has no quantity '{parameter.key}'. {suggest(parameter.key, quantities)}")
    try:
        low, high = _sweep_range(parameter, task, causes)
        if low == high:
            raise ValueError("the range is empty")
    except ValueError as error:
        raise InputError(f"Give {parameter.name} a range of two numbers, as in {parameter.name}=0.1:0.5.") from error
    levels = [float(f"{level:.6g}") for level in np.linspace(low, high, steps)]
    if not is_higher_end_harsher(task, parameter.fault, parameter.target, parameter.key, (low, high)):
        levels.reverse()
    return SweepAxis(parameter, tuple(levels))


def _sweep_range(parameter: FaultParameter, task: TaskSpec, causes: Sequence[CandidateCause]) -> tuple[float, float]:
    """Return the range to sweep. Raise ValueError if the user gave no valid one and there is no default."""
    if parameter.value is None:
        if parameter.fault == PARAMETER:
            declared = task.parameters[parameter.target]
            return declared.low, declared.high
        specs_by_fault = {(cause.spec.name, cause.spec.target): cause.spec for cause in causes}
        spec = specs_by_fault.get((parameter.fault, parameter.target))
        if spec and parameter.key in spec.values:
            return spec.values[parameter.key].bounds
    low, high = sorted(parse_number(end) for end in str(parameter.value).split(":"))
    return low, high


def sweep_grid(
    base: Scenario, task: TaskSpec, fixed: Sequence[FaultParameter], axes: Sequence[SweepAxis]
) -> dict[tuple[float, ...], Scenario]:
    """Return a scenario for each combination of the axes' levels. Each has the base's faults and the `fixed` values."""
    swept_labels = {axis.parameter.label for axis in axes}
    if len(swept_labels) < len(axes):
        raise InputError("Name two different quantities.")
    swept_and_fixed = swept_labels.intersection(parameter.label for parameter in fixed)
    if swept_and_fixed:
        raise InputError(f"--set fixes {swept_and_fixed.pop()}, which is swept. Leave one of them out.")

    scenarios = {}
    combinations = itertools.product(*(axis.levels for axis in axes))
    for number, levels in enumerate(combinations):
        swept = [replace(axis.parameter, value=level) for axis, level in zip(axes, levels, strict=True)]
        faults = write_faults(with_fault_parameters(base.fault_specs, [*fixed, *swept], task))
        scenarios[levels] = Scenario.of(task, id=f"level-{number}", faults=faults, time_limit_s=base.time_limit_s)
    return scenarios
