"""What the physical faults can act on in a team's own scene. It offers only what can really be applied."""

from collections.abc import Mapping
from typing import Any

from simgate.errors import InputError, suggest
from simgate.faults.base import Structure
from simgate.faults.catalogue import FAULTS

from .faults import IsaacFaultWriter, SceneBody, geoms_of_asset
from .solver import solver

_ON_BODIES = ("payload", "added_mass", "push", "centre_of_mass")
_ON_RATED = ("actuator_saturation", "thermal_fade", "joint_friction")
_NEEDS = {
    **dict.fromkeys(FAULTS, "a MuJoCo model, or a batched task"),
    **dict.fromkeys(_ON_BODIES, "an asset or one of its bodies under `objects`, on Isaac Lab 3"),
    **dict.fromkeys(_ON_RATED, "implicit actuators with a stiffness and a limit on their effort, on Isaac Lab 3"),
    "weak_gain": "implicit actuators with a stiffness, on Isaac Lab 3",
    "friction": "a rigid object under `objects`, on Newton",
}


def open_faults(env: Any, binding: Mapping[str, Any], structure: Structure) -> tuple[IsaacFaultWriter, dict[str, Any]]:
    """Return the scene's faults, and the keys of the task's spec that tell of them."""
    if binding["robot"] not in env.scene.articulations:
        hint = suggest(binding["robot"], env.scene.articulations)
        raise InputError(f"robot: the scene has no articulation '{binding['robot']}'. {hint}")
    assets = env.scene.articulations | env.scene.rigid_objects
    robot = assets[binding["robot"]]
    bodies = {name: _find_body(assets, path) for name, path in binding["objects"].items()}
    is_isaac_lab_3 = hasattr(robot, "set_masses_index")
    bodies = bodies if is_isaac_lab_3 else {}
    groups = _servo_groups(robot) if is_isaac_lab_3 else {}
    surfaces = {
        name: body.asset
        for name, body in bodies.items()
        if len(body.asset.body_names) == 1 and solver(env) and geoms_of_asset(env, body.asset)
    }
    faults = IsaacFaultWriter(env, robot, bodies, groups, surfaces)
    faults.give_priority(name for name in surfaces if ("friction", name) in structure)
    rated = [name for name in groups if (faults.before["effort", name][0] < 1e6).all()]
    targets = {
        **{fault: list(bodies) for fault in _ON_BODIES},
        **dict.fromkeys(_ON_RATED, rated),
        "weak_gain": list(groups),
        "friction": list(surfaces),
    }
    usual = {("payload", name, "mass_kg"): faults.before["mass", name][0] for name in bodies}
    usual |= {("friction", name, "coefficient"): faults.before["friction", name].min() for name in surfaces}
    return faults, {
        "physical_faults": {fault: names for fault, names in targets.items() if names},
        "lacks": {fault: need for fault, need in _NEEDS.items() if not targets.get(fault)},
        "nominal": {key: (float(value), float(value)) for key, value in usual.items()},
        "builds": ("friction",),
    }


def _servo_groups(robot: Any) -> dict[str, list[int]]:
    """The solver limits and scales only what its own servos do, and not an effort that the task computes."""
    groups = {}
    for name, actuator in robot.actuators.items():
        joints = [robot.joint_names.index(joint) for joint in actuator.joint_names]
        if getattr(actuator, "is_implicit_model", False) and (robot.data.joint_stiffness.torch[0, joints] > 0).all():
            groups[name] = joints
    return groups


def _find_body(assets: Mapping[str, Any], path: str) -> SceneBody:
    """`path` is ASSET, for its root, or ASSET/BODY."""
    name, _, body = path.partition("/")
    if name not in assets:
        raise InputError(f"objects: the scene has no asset '{name}'. {suggest(name, assets)}")
    bodies = assets[name].body_names
    if body and body not in bodies:
        raise InputError(f"objects: {name} has no body '{body}'. {suggest(body, bodies)}")
    return SceneBody(assets[name], bodies.index(body) if body else 0)
