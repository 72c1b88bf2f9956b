"""Every fault by name. Faults on one signal, one image or one value apply in this order, and plug-ins' come last."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property

from simgate.faults import actuation, appearance, camera, content, parameters, physical, sensing, terrain, timing
from simgate.faults.base import CAMERA, Draw, Fault, FaultDraw, PhysicalFault, Setup, Structure
from simgate.faults.variants import SOLVER, TIMESTEP, VARIANT
from simgate.system.hashing import stream
from simgate.workspace.registration import registered_in

_MODULES = (physical, content, terrain, actuation, appearance, camera, sensing, timing, parameters)
_ORDER = (
    *("friction", "slip", "contact_stiffness", "restitution", "push"),
    *("payload", "added_mass", "part_size", "centre_of_mass", "joint_offset"),
    *("part_shape", "part_pose", "obstacle", "clutter", "person", "walker"),
    *("slope", "stairs", "rough_ground", "friction_patch"),
    *("actuator_saturation", "thermal_fade", "weak_gain", "backlash", "deadband", "joint_friction"),
    *("camera_pose", "colour", "texture", "shadow", "dim_light", "motion_blur", "rolling_shutter"),
    *("camera_intrinsics", "lens_distortion", "glare", "occlusion", "pixel_noise", "depth_noise", "depth_holes"),
    *("sensor_bias", "calibration_drift", "sensor_noise", "quantisation", "sensor_frozen", "sensor_dropout"),
    *("observation_latency", "lost_commands", "jitter", "command_latency", "gripper_delay"),
    parameters.PARAMETER,
)
_PLACES = {name: place for place, name in enumerate(_ORDER)}
FAULTS: dict[str, type[Fault]] = {
    fault.name: fault for fault in sorted(registered_in(_MODULES, "fault"), key=lambda fault: _PLACES[fault.name])
}
"""simgate's own."""
STRUCTURAL = frozenset(name for name, fault in FAULTS.items() if fault.builds)


class Catalogue(Mapping[str, type[Fault]]):
    """simgate's own faults and a workspace's plug-ins. Those are looked for only once one of them may be meant."""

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

    def is_named(self, name: object) -> bool:
        """Say whether people can write it under `faults`."""
        return name != parameters.PARAMETER and name in self

    @property
    def named(self) -> list[str]:
        return list(filter(self.is_named, self))


def place_of(name: str, nth: int = 1) -> tuple[int, str, int]:
    """Return a key that sorts faults into the order in which they apply."""
    return _PLACES.get(name, len(_PLACES)), name, nth


def in_order(faults: Iterable[FaultDraw]) -> list[FaultDraw]:
    return sorted(faults, key=lambda drawn: place_of(drawn.name, drawn.nth))


def apply_physical(setup: Setup, draw: Draw, catalogue: Mapping[str, type[Fault]] = FAULTS) -> Setup:
    """Of a fault that is given twice, one that waits goes first, so that it does not undo the other."""
    for drawn in sorted((*in_order(draw.waiting), *in_order(draw.faults)), key=lambda drawn: place_of(drawn.name)):
        fault = catalogue[drawn.name]
        if not issubclass(fault, PhysicalFault):
            continue
        values = fault.filled(drawn.values)
        if drawn in draw.waiting:
            fault.wait(setup, drawn.target, values)
        else:
            fault.apply(setup, drawn.target, values, stream(draw.seed, f"scene/{drawn.name}/{drawn.label}"))
    return setup


def structure_of(draw: Draw, looks: bool, builds: Collection[str] = ()) -> Structure:
    """`looks` says that the policy takes an image, and `builds` is as a task's spec has it."""
    built = {(drawn.name, drawn.option) for drawn in draw.faults if drawn.name in STRUCTURAL}
    built |= {(drawn.name, drawn.target) for drawn in draw.faults if drawn.name in builds}
    built |= {(VARIANT, draw.variant)} if draw.variant in (TIMESTEP, SOLVER) else set()
    return tuple(sorted(built | {(CAMERA, "")} if looks else built))
