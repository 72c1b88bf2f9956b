"""Find what the physical faults can act on in a registered task's scene. Only what has an effect is offered."""

from collections.abc import Mapping, Sequence
from typing import Any

from simgate.faults.base import Structure

from ..solver import has_plain_springs, solver
from .commands import CommandFaults
from .joint_targets import EFFORT_FAULTS, JointTargets
from .scene_parts import GROUND, SceneParts
from .starts import LooseAsset, Slopes, has_gravity
from .surfaces import SurfaceFaults
from .waves import SceneWriters
from .writer import IsaacFaultWriter, SceneBody

_BODY_FAULTS = ("payload", "added_mass", "push", "centre_of_mass")
_FRICTION_FAULTS = ("friction", "slip")
_SPRING_FAULTS = ("contact_stiffness", "restitution")
_SURFACE_FAULTS = (*_FRICTION_FAULTS, *_SPRING_FAULTS)

_REQUIREMENTS = {
    **dict.fromkeys(_BODY_FAULTS, "a body that moves and has mass, under `objects`"),
    **dict.fromkeys(_FRICTION_FAULTS, "a ground, or something that collides under `objects`"),
    **dict.fromkeys(_SPRING_FAULTS, "a ground, or something that collides under `objects`, with MuJoCo's usual spring"),
    **dict.fromkeys(EFFORT_FAULTS, "driven joints with a limit on their effort, on MuJoCo Warp or PhysX"),
    "weak_gain": "a joint that an actuator drives",
    "deadband": "joints that follow a position",
    "part_pose": "a loose asset under `objects`",
    "slope": "a ground, gravity and a loose asset",
    **dict.fromkeys(
        ("stairs", "rough_ground", "friction_patch"),
        "a ground of its own for each episode (kind: mujoco), where Isaac Lab's environments share one",
    ),
    **dict.fromkeys(
        ("part_size", "part_shape", "obstacle", "clutter", "person", "walker"),
        "a scene that simgate builds (kind: mujoco or batched), where Isaac Lab fixes its shapes as it starts",
    ),
    **dict.fromkeys(
        ("joint_offset", "backlash"),
        "a class that observes and judges apart (kind: mujoco), where Isaac Lab's terms all read the same joints",
    ),
    "camera_pose": "a camera that simgate places (kind: mujoco or batched)",
}
"""What each fault needs, to tell a user why a scene does not offer it."""
_REQUIREMENTS_OFF_MUJOCO_WARP = {
    **dict.fromkeys(_SURFACE_FAULTS, "Newton's MuJoCo Warp solver, where one side of a contact can decide it alone"),
    "slope": "Newton's MuJoCo Warp solver, where each environment has its own gravity",
}


def find_fault_targets(
    env: Any, binding: Mapping[str, Any], structure: Structure
) -> tuple[SceneWriters, dict[str, Any]]:
    """Return the writers of the scene's physical faults, and the fields of `TaskSpec` that describe them."""
    parts = SceneParts(env, binding)
    if not hasattr(parts.robot, "set_masses_index"):  # Earlier releases lack the methods that the writers call.
        no_writers = SceneWriters(env, IsaacFaultWriter(env, {}, None, None), None, None, {})
        return no_writers, {"lacks": dict.fromkeys(_REQUIREMENTS, "Isaac Lab 3")}

    bodies = _find_bodies(parts)
    joints = JointTargets(env, parts.robot, binding["actuators"])
    surfaces = _find_surfaces(parts)
    floors = _find_floors(parts, surfaces) if surfaces and parts.has_loose_asset and has_gravity(env) else []
    loose_names = [name for name, part in parts.objects.items() if parts.is_loose(part)]

    surface_writer = SurfaceFaults(env, surfaces) if surfaces else None
    writers = SceneWriters(
        env,
        IsaacFaultWriter(env, bodies, joints.writer, surface_writer),
        CommandFaults(parts.robot, joints.writer),
        Slopes(env) if floors else None,
        {name: LooseAsset(env, name, parts.objects[name].asset) for name in loose_names},
    )
    if surface_writer:
        faulty_surfaces = {target for fault, target in structure if fault in _SURFACE_FAULTS}
        surface_writer.give_priority(faulty_surfaces & set(surfaces))

    springy = tuple(name for name, geoms in surfaces.items() if has_plain_springs(env, geoms))
    targets: dict[str, Sequence[str]] = {
        **dict.fromkeys(_BODY_FAULTS, tuple(bodies)),
        **dict.fromkeys(_FRICTION_FAULTS, tuple(surfaces)),
        **dict.fromkeys(_SPRING_FAULTS, springy),
        **joints.by_fault(),
        "part_pose": loose_names,
        "slope": floors,
    }
    requirements = _REQUIREMENTS if solver(env) else _REQUIREMENTS | _REQUIREMENTS_OFF_MUJOCO_WARP
    return writers, {
        "physical_faults": {fault: list(names) for fault, names in targets.items() if names},
        "lacks": {fault: requirement for fault, requirement in requirements.items() if not targets.get(fault)},
        "nominal": _nominal_ranges(writers.values, list(surfaces)),
        "single_joints": joints.single_joints,
        "builds": _SURFACE_FAULTS,  # A surface's priority is shared by all environments, so it is part of the scene.
    }


def _find_bodies(parts: SceneParts) -> dict[str, SceneBody]:
    """Return those of `objects` that are one body, which moves and has mass."""
    bodies = {}
    for name, part in parts.objects.items():
        if len(part.bodies) == 1 and parts.moves(part) and part.asset.data.body_mass.torch[:, part.bodies].min() > 0:
            bodies[name] = SceneBody(part.asset, part.bodies[0])
    return bodies


def _find_surfaces(parts: SceneParts) -> dict[str, list[int]]:
    """Return the geoms of each of `objects` that collides, and of the ground if none of those is the ground."""

    def is_rigid_object(name: str) -> bool:
        asset = parts.objects[name].asset
        return asset is not None and len(asset.body_names) == 1

    # A fault with no target acts on the first. Rigid objects have always come first.
    names = sorted(parts.objects, key=is_rigid_object, reverse=True)
    surfaces = {name: parts.objects[name].geoms for name in names}
    if parts.ground.geoms not in surfaces.values():
        surfaces.setdefault(GROUND, parts.ground.geoms)
    return {name: geoms for name, geoms in surfaces.items() if geoms}


def _find_floors(parts: SceneParts, surfaces: Mapping[str, list[int]]) -> list[str]:
    """Return the fixed surfaces but the robot's. A slope tilts the whole scene, whichever of them is its target."""
    candidates = {name: parts.objects.get(name, parts.ground) for name in surfaces}
    return [name for name, part in candidates.items() if part.asset is not parts.robot and not parts.moves(part)]


def _nominal_ranges(writer: IsaacFaultWriter, surfaces: list[str]) -> dict[tuple[str, str, str], tuple[float, float]]:
    """Return the scene's own value, as a range of no width, by fault, target and fault parameter."""
    values = {}
    for asset in writer.assets:
        for name, [column] in asset.columns.items():
            values["payload", name, "mass_kg"] = float(asset.masses_kg.base()[0, column])
    if writer.surfaces:
        for name in surfaces:
            for fault in _FRICTION_FAULTS:
                values[fault, name, "coefficient"] = writer.surfaces.nominal_friction(name)
    return {key: (value, value) for key, value in values.items()}
