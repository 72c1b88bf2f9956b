"""Load and check faults from plug-ins.

Only a worker imports a plug-in's code. It describes each fault as JSON, from which other processes build a stand-in.
"""

from collections.abc import Mapping
from typing import Any, get_args

from simgate.errors import InputError, suggest
from simgate.faults.base import TIMING_QUANTITIES, Category, Fault, PhysicalFault, Quantity, SignalFault
from simgate.faults.catalogue import FAULTS, Catalogue
from simgate.faults.images import ImageFault
from simgate.faults.instruction import InstructionFault
from simgate.faults.on_mujoco import MujocoFault
from simgate.workspace.registration import Plugin, find_plugins
from simgate.workspace.versions import Version

_BASES: dict[str, type[Fault]] = {
    "mujoco": MujocoFault,
    "physical": PhysicalFault,
    "signal": SignalFault,
    "image": ImageFault,
    "instruction": InstructionFault,
}
_DECLARED = ("name", "category", "sets_start", "after", "targets_as", "grows", "acts_on", "ages", "on_prop", "flat")
"""The class attributes that a description copies as they are."""
_RESERVED_KEYS = ("target", "after", "shape", "corners", "wordings", "since_s", *TIMING_QUANTITIES)
_ON_EVERY_ENGINE = (
    *("friction", "contact_stiffness", "restitution", "push", "payload", "added_mass", "centre_of_mass"),
    *("actuator_saturation", "weak_gain", "joint_friction"),
)
"""The faults that a plug-in may name in `targets_as`: those whose values every engine applies."""


def find_fault_plugins(folder: str) -> dict[str, Plugin]:
    """Import the fault plug-ins and return them by name. Raise an InputError for one that is declared wrongly."""
    reserved_names = [*FAULTS, "parameters", "all"]
    plugins = find_plugins(folder, "fault", reserved_names)
    for plugin in plugins.values():
        problem = _problem_with(plugin.registered)
        if problem:
            raise InputError(f"{plugin.origin}: the fault {plugin.name} {problem}")
    return plugins


def load_catalogue(folder: str) -> Catalogue:
    """Return a catalogue that imports the plug-ins when one is first needed. Only a worker may use it."""

    def load_plugins() -> dict[str, type[Fault]]:
        return {name: plugin.registered for name, plugin in find_fault_plugins(folder).items()}

    return Catalogue(load_plugins)


def _problem_with(fault: Any) -> str | None:
    """Return what is wrong with a plug-in's class, as the end of a sentence about it, or None."""
    if not issubclass(fault, tuple(_BASES.values())):
        return "must derive from MujocoFault, PhysicalFault, SignalFault, ImageFault or InstructionFault."
    if fault.__abstractmethods__:
        missing_method = min(fault.__abstractmethods__)
        return f"has no method `{missing_method}`."
    category = getattr(fault, "category", "")
    if category not in get_args(Category):
        hint = suggest(str(category), get_args(Category))
        return f"needs a `category`. {hint}"
    problem = _problem_with_quantities(getattr(fault, "quantities", None))
    if problem:
        return problem
    if fault.builds:
        return "cannot add to the scene's structure."
    if issubclass(fault, PhysicalFault) and fault.targets_as not in _ON_EVERY_ENGINE:
        hint = suggest(fault.targets_as, _ON_EVERY_ENGINE)
        return f"needs `targets_as`: the fault whose targets it takes. {hint}"
    return None


def _problem_with_quantities(quantities: object) -> str | None:
    if not isinstance(quantities, Mapping) or not all(isinstance(value, Quantity) for value in quantities.values()):
        return "needs `quantities`: a dict with a Quantity for each number that it takes."
    for key, quantity in quantities.items():
        if key in _RESERVED_KEYS or not str(key).isidentifier():
            return f"cannot have a quantity '{key}'. Give that another name."
        if not quantity.low < quantity.high:
            return f"has no range for {key}: its low end must lie below its high end."
    return None


def describe_fault(fault: Any) -> dict[str, Any]:
    """Return all that a fault's class declares, in a form that JSON can store."""
    return {
        "base": next(name for name, base in _BASES.items() if issubclass(fault, base)),
        "summary": fault.summary(),
        "declared": {key: getattr(fault, key) for key in _DECLARED if hasattr(fault, key)},
        "reaches": fault.reaches,
        "quantities": {key: vars(quantity) for key, quantity in fault.quantities.items()},
    }


def stand_in_fault(description: Mapping[str, Any]) -> type[Fault]:
    """Build a stand-in from the result of `describe_fault`: a class with the plug-in's declarations and no code."""
    attributes = description["declared"] | {
        "__doc__": description["summary"],
        "version": Version(1),
        "reaches": tuple(description["reaches"]),
        "quantities": {key: Quantity(**fields) for key, fields in description["quantities"].items()},
    }
    base = _BASES[description["base"]]
    return type(attributes["name"], (base,), attributes)
