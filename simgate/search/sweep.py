"""Success against the strength of one fault, or of two."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from simgate.errors import InputError, suggest
from simgate.faults.parameters import PARAMETER
from simgate.scenarios.fault_parameters import FaultParameter, with_dials
from simgate.scenarios.fault_specs import write_faults
from simgate.scenarios.schema import Scenario
from simgate.scenarios.values import parse_number
from simgate.search.candidate_causes import CandidateCause, rises
from simgate.tasks.spec import TaskSpec

FAMILY = "sweep"
"""Its seeds are not the gate's."""


@dataclass(frozen=True)
class SweepAxis:
    dial: FaultParameter
    levels: tuple[float, ...]
    """The mildest first."""


def axis_of(dial: FaultParameter, steps: int, task: TaskSpec, plausible: Sequence[CandidateCause]) -> SweepAxis:
    """The dial's value is LOW:HIGH. Without one, the range is what the task holds to be plausible."""
    if dial.key not in (quantities := task.faults[dial.fault].all_quantities()):
        raise InputError(f"{dial.fault} has no quantity '{dial.key}'. {suggest(dial.key, quantities)}")
    known = [one.spec for one in plausible if (one.spec.name, one.spec.target) == (dial.fault, dial.target)]
    try:
        if dial.value is None and dial.fault == PARAMETER:
            parameter = task.parameters[dial.target]
            low, high = parameter.low, parameter.high
        elif dial.value is None and known and dial.key in known[-1].values:
            low, high = known[-1].values[dial.key].bounds
        else:
            low, high = sorted(map(parse_number, str(dial.value).split(":")))
        if low == high:
            raise ValueError
    except ValueError as error:
        raise InputError(f"Give {dial.name} a range of two numbers, as in {dial.name}=0.1:0.5.") from error
    levels = [float(f"{level:.6g}") for level in np.linspace(low, high, steps)]
    rising = rises(task, dial.fault, dial.target, dial.key, (low, high))
    return SweepAxis(dial, tuple(levels if rising else levels[::-1]))


def grid(
    base: Scenario, task: TaskSpec, dials: Sequence[FaultParameter], axes: Sequence[SweepAxis]
) -> dict[tuple[float, ...], Scenario]:
    """A scenario for each combination of levels."""
    if len({axis.dial.label for axis in axes}) < len(axes):
        raise InputError("Name two different quantities.")
    if both := {axis.dial.label for axis in axes}.intersection(dial.label for dial in dials):
        raise InputError(f"--set fixes {both.pop()}, which is swept. Leave one of them out.")
    found = {}
    for number, levels in enumerate(itertools.product(*(axis.levels for axis in axes))):
        turned = [replace(axis.dial, value=level) for axis, level in zip(axes, levels, strict=True)]
        faults = write_faults(with_dials(base.fault_specs, [*dials, *turned], task))
        found[levels] = Scenario.of(task, id=f"level-{number}", faults=faults, time_limit_s=base.time_limit_s)
    return found
