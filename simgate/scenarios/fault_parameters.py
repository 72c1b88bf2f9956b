"""Faults as a command line names them: FAULT[@TARGET[#N]].QUANTITY, with a value or a range."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from simgate.errors import InputError, suggest
from simgate.faults.base import label_of
from simgate.faults.parameters import PARAMETER, VALUE
from simgate.scenarios.fault_specs import PARAMETERS, FaultSpec, parse_faults
from simgate.tasks.spec import TaskSpec
from simgate.workspace.documents import KeyProblem


@dataclass(frozen=True)
class FaultParameter:
    fault: str
    target: str
    key: str
    value: object
    nth: int = 1

    @property
    def label(self) -> str:
        return (
            self.target if self.fault == PARAMETER else f"{self.fault} on {label_of(self.target, self.nth)}: {self.key}"
        )

    @property
    def name(self) -> str:
        """As a command line names it, less the target."""
        return self.target if self.fault == PARAMETER else f"{self.fault}.{self.key}"


def find_fault(text: str, present: Sequence[FaultSpec], task: TaskSpec) -> tuple[str, str, int]:
    """Return its name, its target, and which use of it is meant.

    Without a target, that is the one that the fault has already, or else its default.
    """
    name, _, label = text.strip().partition("@")
    if name in task.parameters and not label:
        return PARAMETER, name, 1
    if not task.faults.is_named(name):
        raise InputError(f"There is no fault '{name}'. {suggest(name, [*task.faults.named, *task.parameters])}")
    had = {spec.label: spec for spec in present if spec.name == name}
    if len(had) > 1 and not label:
        raise InputError(f"Say which {name} you mean: {' or '.join(f'{name}@{other}' for other in had)}.")
    label = label or next(iter([*had, *task.targets(name)]), "")
    return (name, had[label].target, had[label].nth) if label in had else (name, label, 1)


def parse_dial(text: str, present: Sequence[FaultSpec], task: TaskSpec) -> FaultParameter:
    """A parameter is named alone, as in speed_m_s=0.5, or as parameters.speed_m_s."""
    named, equals, value = (part.strip() for part in text.partition("="))
    parameter = named.removeprefix(f"{PARAMETERS}.")
    if parameter in task.parameters:
        return FaultParameter(PARAMETER, parameter, VALUE, value if equals else None)
    if parameter != named or (task.parameters and "." not in named and named not in task.faults):
        raise InputError(f"The task {task.name} has no parameter '{parameter}'. {suggest(parameter, task.parameters)}")
    if not (parts := re.fullmatch(r"([^.=]+)\.([^=]+?)\s*(?:=\s*(.*?)\s*)?", text)):
        raise InputError(
            f"Found '{text}'. Write FAULT.QUANTITY=VALUE, as in payload.mass_kg=1 or sensor_noise@tool_pos.std=0.01."
        )
    fault, target, nth = find_fault(parts[1], present, task)
    return FaultParameter(fault, target, parts[2], parts[3], nth)


def with_dials(present: Sequence[FaultSpec], dials: Sequence[FaultParameter], task: TaskSpec) -> tuple[FaultSpec, ...]:
    """Checked as a scenario's file would be."""
    entries = {(spec.name, spec.target, spec.nth): spec.written() for spec in present}
    for one in dials:
        entries.setdefault((one.fault, one.target, one.nth), {"target": one.target})[one.key] = one.value
    faults: dict[str, Any] = {}
    for (name, target, _), entry in entries.items():
        if name == PARAMETER:
            faults.setdefault(PARAMETERS, {})[target] = entry[VALUE]
        else:
            faults.setdefault(name, []).append(entry)
    try:
        return parse_faults(faults, task)
    except KeyProblem as error:
        raise InputError(f"{'.'.join(key for key in error.keys if isinstance(key, str))}: {error}") from error
