"""Decide which faults a learner can be given on a task that a team has registered with Isaac Lab."""

from collections.abc import Iterable

from simgate.errors import InputError, suggest
from simgate.faults.base import PhysicalFault, SignalFault
from simgate.faults.images import ImageFault
from simgate.faults.instruction import InstructionFault
from simgate.faults.parameters import PARAMETER
from simgate.rollout.randomisation import FaultUse
from simgate.tasks.spec import TaskSpec


def check_trainable(spec: TaskSpec, uses: Iterable[FaultUse]) -> None:
    """Refuse the first fault that would not act in training."""
    for use in uses:
        obstacle = _find_obstacle(spec, use)
        if obstacle:
            raise InputError(
                f"The scenario {use.scenario_id} cannot be trained on: {obstacle} "
                "To leave it out, name the others with `simgate dataset randomise --scenario`."
            )


def _find_obstacle(spec: TaskSpec, use: FaultUse) -> str:
    """Return a sentence that says why the fault cannot act in training, or an empty string if it can."""
    name = use.name
    target = use.target
    if name not in spec.faults:
        return f"there is no fault {name}. Has its plug-in been removed?"
    fault = spec.faults[name]
    if issubclass(fault, ImageFault) or (issubclass(fault, SignalFault) and target in spec.images):
        return f"its fault {name} acts on an image, and a learner on Isaac Lab gets the task's images unchanged."
    if issubclass(fault, InstructionFault):
        return f"its fault {name} acts on the instruction, and a learner on Isaac Lab gets no text."
    event = use.after or (fault.after if issubclass(fault, PhysicalFault) else "")
    if event:
        return f"its fault {name} waits for the event `{event}`, which simgate does not watch for in training."
    targets = spec.targets(name)
    if target in targets:
        return ""
    if name == PARAMETER:
        return f"the task has no parameter '{target}'."
    if not targets:
        return f"its fault {name} needs {spec.needs(name)}."
    return f"its fault {name} has no target '{target}' in this environment. {suggest(target, targets)}"
