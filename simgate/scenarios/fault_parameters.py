"""Read a fault parameter as a command line names it: FAULT[@TARGET[#N]].QUANTITY, with a value or a range."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from simgate.errors import InputError, suggest
from simgate.faults.base import fault_label
from simgate.faults.parameters import PARAMETER, VALUE
from simgate.scenarios.fault_specs import PARAMETERS, FaultSpec, parse_faults
from simgate.tasks.spec import TaskSpec
from simgate.workspace.documents import KeyProblem

_ASSIGNMENT = r"(?P<fault>[^.=]+)\.(?P<key>[^=]+?)\s*(?:=\s*(?P<value>.*?)\s*)?"


@dataclass(frozen=True)
class FaultParameter:
    """One quantity of one fault, such as a payload's `mass_kg`, with the value that the user gave it.

    A task's parameter is written as the fault PARAMETER, with the parameter's name as its target.
    """

    fault: str
    target: str
    key: str
    value: object
    """None where the user named the quantity and gave no value."""
    nth: int = 1
    """Which use of the fault on this target is meant, counting from 1."""

    @property
    def label(self) -> str:
        """The full name, for an axis or a heading."""
        if self.fault == PARAMETER:
            return self.target
        return f"{self.fault} on {fault_label(self.target, self.nth)}: {self.key}"

    @property
    def name(self) -> str:
        """The name as a command line gives it, without the target."""
        return self.target if self.fault == PARAMETER else f"{self.fault}.{self.key}"


def find_fault(text: str, present: Sequence[FaultSpec], task: TaskSpec) -> tuple[str, str, int]:
    """Read FAULT[@TARGET[#N]], and return the fault's name, its target and which use of it is meant.

    If the text names no target, take the one that the fault has among the `present` faults, or else its default.
    """
    name, _, label = text.strip().partition("@")
    if name in task.parameters and not label:
        return PARAMETER, name, 1
    if not task.faults.is_fault_name(name):
        hint = suggest(name, [*task.faults.fault_names, *task.parameters])
        raise InputError(f"There is no fault '{name}'. {hint}")

    uses = {spec.label: spec for spec in present if spec.name == name}
    if not label:
        if len(uses) > 1:
            choices = " or ".join(f"{name}@{use}" for use in uses)
            raise InputError(f"Say which {name} you mean: {choices}.")
        labels = [*uses, *task.targets(name)]
        label = labels[0] if labels else ""
    if label in uses:
        return name, uses[label].target, uses[label].nth
    return name, label, 1


def parse_fault_parameter(text: str, present: Sequence[FaultSpec], task: TaskSpec) -> FaultParameter:
    """Read FAULT.QUANTITY[=VALUE], for a scenario that already has the `present` faults.

    A task's parameter is named alone, as in speed_m_s=0.5, or as parameters.speed_m_s.
    """
    name, equals_sign, value = text.partition("=")
    name = name.strip()
    parameter = name.removeprefix(f"{PARAMETERS}.")
    if parameter in task.parameters:
        return FaultParameter(PARAMETER, parameter, VALUE, value.strip() if equals_sign else None)
    has_prefix = parameter != name
    if has_prefix or (task.parameters and "." not in name and name not in task.faults):
        raise InputError(f"The task {task.name} has no parameter '{parameter}'. {suggest(parameter, task.parameters)}")

    match = re.fullmatch(_ASSIGNMENT, text)
    if not match:
        raise InputError(
            f"Found '{text}'. Write FAULT.QUANTITY=VALUE, as in payload.mass_kg=1 or sensor_noise@tool_pos.std=0.01."
        )
    fault, target, nth = find_fault(match["fault"], present, task)
    return FaultParameter(fault, target, key=match["key"], value=match["value"], nth=nth)


def with_fault_parameters(
    present: Sequence[FaultSpec], assignments: Sequence[FaultParameter], task: TaskSpec
) -> tuple[FaultSpec, ...]:
    """Return the `present` faults with these values set, and with any fault that they lack added.

    The result is written out and parsed again, so that it is checked as a scenario's file would be.
    """
    entries = {(spec.name, spec.target, spec.nth): spec.written() for spec in present}
    for assignment in assignments:
        use = (assignment.fault, assignment.target, assignment.nth)
        entry = entries.setdefault(use, {"target": assignment.target})
        entry[assignment.key] = assignment.value

    faults: dict[str, Any] = {}
    for (name, target, _), entry in entries.items():
        if name == PARAMETER:
            faults.setdefault(PARAMETERS, {})[target] = entry[VALUE]
        else:
            faults.setdefault(name, []).append(entry)
    try:
        return parse_faults(faults, task)
    except KeyProblem as error:
        location = ".".join(key for key in error.keys if isinstance(key, str))
        raise InputError(f"{location}: {error}") from error
