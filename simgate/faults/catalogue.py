"""Every fault by name, and the order in which an episode's faults apply."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, cast

import numpy as np

from simgate.faults import (
    actuation,
    appearance,
    camera,
    content,
    instruction,
    parameters,
    physical,
    sensing,
    terrain,
    timing,
)
from simgate.faults.base import CAMERA, Draw, Fault, FaultDraw, PhysicalFault, Structure
from simgate.faults.scene_setup import Setup
from simgate.faults.variants import SOLVER, TIMESTEP, VARIANT
from simgate.system.hashing import random_stream
from simgate.workspace.registration import registered_in

_MODULES = (physical, content, terrain, actuation, appearance, camera, sensing, timing, instruction, parameters)
_ORDER = (
    # Contacts, forces and bodies
    *("friction", "slip", "contact_stiffness", "restitution", "push"),
    *("payload", "added_mass", "part_size", "centre_of_mass", "joint_offset"),
    # Content and terrain
    *("part_shape", "part_pose", "obstacle", "clutter", "person", "walker"),
    *("slope", "stairs", "rough_ground", "friction_patch"),
    # Actuation
    *("actuator_saturation", "thermal_fade", "weak_gain", "backlash", "deadband", "joint_friction"),
    # Images
    *("camera_pose", "colour", "texture", "shadow", "dim_light", "motion_blur", "rolling_shutter"),
    *("camera_intrinsics", "lens_distortion", "glare", "occlusion", "pixel_noise", "depth_noise", "depth_holes"),
    # Signals
    *("sensor_bias", "calibration_drift", "sensor_noise", "quantisation", "sensor_frozen", "sensor_dropout"),
    *("observation_latency", "lost_commands", "jitter", "command_latency", "gripper_delay"),
    # The instruction is worded, then spoken or typed
    *("instruction_wording", "instruction_swapped", "instruction_empty", "instruction_misheard", "instruction_typos"),
    parameters.PARAMETER,
)
"""Faults on the same signal, image or value apply in this order. Plug-ins come last."""
_POSITIONS = {name: position for position, name in enumerate(_ORDER)}


def _position_of(fault: type[Fault]) -> int:
    if fault.name not in _POSITIONS:
        raise LookupError(f"Add the built-in fault '{fault.name}' to _ORDER in {__name__}.")
    return _POSITIONS[fault.name]


_BUILT_IN = sorted(registered_in(_MODULES, "fault"), key=_position_of)

FAULTS: dict[str, type[Fault]] = {fault.name: fault for fault in _BUILT_IN}
"""The built-in faults by name, in the order in which they apply."""
STRUCTURAL_FAULTS = frozenset(name for name, fault in FAULTS.items() if fault.builds)
"""The names of the faults for which every task must build another scene."""


class Catalogue(Mapping[str, type[Fault]]):
    """The built-in faults and a workspace's plug-ins, by name.

    The plug-ins are loaded only when a name is not built in, or when all faults are listed.
    """

    def __init__(self, load_plugins: Callable[[], Mapping[str, type[Fault]]] = dict) -> None:
        self._load_plugins = load_plugins

    @cached_property
    def _plugins(self) -> Mapping[str, type[Fault]]:
        return self._load_plugins()

    def __getitem__(self, name: str) -> type[Fault]:
        return FAULTS.get(name) or self._plugins[name]

    def __iter__(self) -> Iterator[str]:
        return iter([*FAULTS, *self._plugins])

    def __len__(self) -> int:
        return len(FAULTS) + len(self._plugins)

    def is_fault_name(self, name: object) -> bool:
        """Return whether a scenario may list the name under `faults`. Task parameters have a key of their own."""
        return name != parameters.PARAMETER and name in self

    @property
    def fault_names(self) -> list[str]:
        """The names that a scenario may list under `faults`."""
        return [name for name in self if self.is_fault_name(name)]


def is_built_in(fault: type[Fault]) -> bool:
    """Return whether the fault is simgate's own, and not a plug-in."""
    return FAULTS.get(fault.name) is fault


def stream_for(fault: type[Fault], seed: int, purpose: str) -> np.random.Generator:
    """Return an episode's random stream for a fault. A built-in fault's is made only if the fault draws from it.

    Making a stream takes longer than all the rest of an episode's reset.
    """
    if is_built_in(fault):
        return cast(np.random.Generator, _LazyStream(seed, purpose))
    return random_stream(seed, purpose)


class _LazyStream:
    def __init__(self, seed: int, purpose: str) -> None:
        self._seed = seed
        self._purpose = purpose

    @cached_property
    def _stream(self) -> np.random.Generator:
        return random_stream(self._seed, self._purpose)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def application_order(name: str, nth: int = 1) -> tuple[int, str, int]:
    """Return a key that sorts faults into the order in which they apply."""
    return _POSITIONS.get(name, len(_POSITIONS)), name, nth


def in_application_order(faults: Iterable[FaultDraw]) -> list[FaultDraw]:
    """Return the faults in the order in which they apply."""
    return sorted(faults, key=lambda drawn: application_order(drawn.name, drawn.nth))


def apply_physical(setup: Setup, draw: Draw, catalogue: Mapping[str, type[Fault]] = FAULTS) -> Setup:
    """Apply an episode's physical faults to `setup` in place, and return it."""
    # The sort is stable. So if a fault is given twice, a use that is not in force goes first and cannot undo the other.
    waiting_first = in_application_order(draw.waiting) + in_application_order(draw.faults)
    for drawn in sorted(waiting_first, key=lambda drawn: application_order(drawn.name)):
        fault = catalogue[drawn.name]
        if not issubclass(fault, PhysicalFault):
            continue
        values = fault.filled(drawn.values)
        if drawn in draw.waiting:
            fault.wait(setup, drawn.target, values)
        else:
            rng = stream_for(fault, draw.seed, f"scene/{drawn.name}/{drawn.label}")
            fault.apply(setup, drawn.target, values, rng)
    return setup


def structure_of(draw: Draw, uses_images: bool, builds: Collection[str] = ()) -> Structure:
    """Return what must be added to the task's plain scene for an episode.

    A policy that uses images needs the camera. `builds` is the task's `TaskSpec.builds`.
    """
    additions = set()
    for drawn in draw.faults:
        if drawn.name in STRUCTURAL_FAULTS:
            additions.add((drawn.name, drawn.option))
        if drawn.name in builds:
            additions.add((drawn.name, drawn.target))
    if draw.variant in (TIMESTEP, SOLVER):
        additions.add((VARIANT, draw.variant))
    if uses_images:
        additions.add((CAMERA, ""))
    return tuple(sorted(additions))
