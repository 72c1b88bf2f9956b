"""Find what the physical faults can act on in a registered task's scene. Only what can be applied is offered."""

from collections.abc import Mapping
from typing import Any

from simgate.errors import InputError, suggest
from simgate.faults.base import Structure
from simgate.faults.catalogue import FAULTS

from .faults import IsaacFaultWriter, SceneBody
from .solver import geoms_of_asset, solver

_BODY_FAULTS = ("payload", "added_mass", "push", "centre_of_mass")
_EFFORT_FAULTS = ("actuator_saturation", "thermal_fade", "joint_friction")
"""These are stated as a share of a joint's effort limit."""
_UNLIMITED_EFFORT = 1e6
"""An effort limit that is this high is taken to mean that there is none."""
_REQUIREMENTS = {
    **dict.fromkeys(FAULTS, "a MuJoCo model, or a batched task"),
    **dict.fromkeys(_BODY_FAULTS, "an asset or one of its bodies under `objects`, on Isaac Lab 3"),
    **dict.fromkeys(_EFFORT_FAULTS, "implicit actuators with a stiffness and a limit on their effort, on Isaac Lab 3"),
    "weak_gain": "implicit actuators with a stiffness, on Isaac Lab 3",
    "friction": "a rigid object under `objects`, on Newton",
}
"""What each fault needs, to tell a user why a scene does not offer it."""


def find_fault_targets(
    env: Any, binding: Mapping[str, Any], structure: Structure
) -> tuple[IsaacFaultWriter, dict[str, Any]]:
    """Return a writer for the scene's physical faults, and the fields of `TaskSpec` that describe them."""
    robot_name = binding["robot"]
    if robot_name not in env.scene.articulations:
        hint = suggest(robot_name, env.scene.articulations)
        raise InputError(f"robot: the scene has no articulation '{robot_name}'. {hint}")
    assets = env.scene.articulations | env.scene.rigid_objects
    robot = assets[robot_name]
    bodies = {name: _find_body(assets, path) for name, path in binding["objects"].items()}

    is_isaac_lab_3 = hasattr(robot, "set_masses_index")
    if is_isaac_lab_3:
        joint_groups = _servo_groups(robot)
    else:  # Earlier releases lack the methods that the writer calls.
        bodies = {}
        joint_groups = {}
    surfaces = {name: body.asset for name, body in bodies.items() if _can_set_friction(env, body.asset)}

    writer = IsaacFaultWriter(env, robot, bodies, joint_groups, surfaces)
    writer.give_priority(name for name in surfaces if ("friction", name) in structure)
    return writer, _spec_fields(writer, list(bodies), list(joint_groups), list(surfaces))


def _spec_fields(
    writer: IsaacFaultWriter, bodies: list[str], joint_groups: list[str], surfaces: list[str]
) -> dict[str, Any]:
    """Say which faults have which targets, what the other faults lack, and the scene's nominal values."""
    base_values = writer.base_values
    limited_groups = [name for name in joint_groups if (base_values["effort", name][0] < _UNLIMITED_EFFORT).all()]
    targets = {}
    for fault in _BODY_FAULTS:
        targets[fault] = list(bodies)
    for fault in _EFFORT_FAULTS:
        targets[fault] = limited_groups
    targets["weak_gain"] = joint_groups
    targets["friction"] = surfaces

    nominal_ranges = {}
    for name in bodies:
        mass_kg = float(base_values["mass", name][0])
        nominal_ranges["payload", name, "mass_kg"] = (mass_kg, mass_kg)
    for name in surfaces:
        coefficient = float(base_values["friction", name].min())
        nominal_ranges["friction", name, "coefficient"] = (coefficient, coefficient)

    return {
        "physical_faults": {fault: names for fault, names in targets.items() if names},
        "lacks": {fault: requirement for fault, requirement in _REQUIREMENTS.items() if not targets.get(fault)},
        "nominal": nominal_ranges,
        "builds": ("friction",),  # A surface's priority is shared by all environments, so it is part of the scene.
    }


def _can_set_friction(env: Any, asset: Any) -> bool:
    """Return whether the asset is a single body that has shapes in MuJoCo Warp."""
    return bool(len(asset.body_names) == 1 and solver(env) and geoms_of_asset(env, asset))


def _servo_groups(robot: Any) -> dict[str, list[int]]:
    """Return the joints of each group of implicit actuators that has stiffness.

    The solver limits and scales only what its own servos do, and not an effort that the task computes.
    """
    groups = {}
    for name, actuator in robot.actuators.items():
        joints = [robot.joint_names.index(joint) for joint in actuator.joint_names]
        is_implicit = getattr(actuator, "is_implicit_model", False)
        if is_implicit and (robot.data.joint_stiffness.torch[0, joints] > 0).all():
            groups[name] = joints
    return groups


def _find_body(assets: Mapping[str, Any], path: str) -> SceneBody:
    """Find the body that a binding names as ASSET/BODY, or as ASSET for the asset's root."""
    asset_name, _, body_name = path.partition("/")
    if asset_name not in assets:
        raise InputError(f"objects: the scene has no asset '{asset_name}'. {suggest(asset_name, assets)}")
    asset = assets[asset_name]
    body_names = asset.body_names
    if not body_name:
        return SceneBody(asset, 0)
    if body_name not in body_names:
        raise InputError(f"objects: {asset_name} has no body '{body_name}'. {suggest(body_name, body_names)}")
    return SceneBody(asset, body_names.index(body_name))
