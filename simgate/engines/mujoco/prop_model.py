"""Add to a user's model the props that faults need: a wall, clutter and people.

A prop has no joint, so `qpos` and `qvel` stay as the task's own code knows them. Nothing can push it away.
"""

import math
from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from simgate.arrays import Bools
from simgate.engines.mujoco.names import COLLIDES_WITH_ALL, find_body_and_geoms
from simgate.engines.mujoco.targets import FaultTargets
from simgate.faults.base import Structure
from simgate.faults.content import ARM_RADIUS_M, PIECES, TALLEST_WALL_M

PROP_FAULT_NEEDS = {
    "centre_of_mass": "a body that moves and has mass, under `objects`",
    "obstacle": "the wall's place, under `obstacle`",
    "clutter": "a loose object named as `part`",
    "part_shape": "a batched task that builds each shape",
    "person": "`people: true` and a `tool`",
    "walker": "`people: true` and a `tool`",
}
"""What a task must have for each fault, in the words of the message to a user whose task lacks it."""
MAY_NEED_ANOTHER_MODEL = ("obstacle", "walker", "centre_of_mass")
"""The faults for which some tasks must be compiled anew. Clutter and a person's arm need that in every task."""
PROP_PREFIX = "simgate_"
"""The prefix of the name of each prop's body and geom."""
PIECE_HALVES_M = np.array([0.015, 0.015, 0.025])

_PROP_FAULTS = {"obstacle", "clutter", "person", "walker"}
_ARM_LENGTH_M = 0.4
_WALKER_RADIUS_M = 0.25
_PARKED_AT = (0.0, 0.0, 100.0)
_SKIN_RGBA = [0.8, 0.62, 0.5, 1.0]


def objects_in(binding: Mapping[str, Any]) -> dict[str, str]:
    """Return the body or the geom behind each name that a fault can have as its target."""
    objects = dict(binding["objects"])
    for name in (*binding["parts"], *binding["scenery"]):
        objects[name] = name
    return objects


def faults_needing_another_model(binding: Mapping[str, Any], plain: mujoco.MjModel) -> list[str]:
    """Return those of `MAY_NEED_ANOTHER_MODEL` that do need one in this task. `plain` is its model with no props."""
    bodies = (find_body_and_geoms(plain, name, "objects")[0] for name in objects_in(binding).values())
    is_needed = {
        "obstacle": binding.get("obstacle"),
        "walker": binding.get("people") is not None,
        "centre_of_mass": any(plain.body_simple[body] and plain.body_weldid[body] for body in bodies),
    }
    return [fault for fault in MAY_NEED_ANOTHER_MODEL if is_needed[fault]]


def prop_fault_targets(binding: Mapping[str, Any], targets: FaultTargets) -> dict[str, list[str]]:
    """Return the targets of each fault that this module can build a model for."""
    people = [] if binding.get("people") is None else ["person"]
    return {
        "centre_of_mass": list(targets.bodies),
        "obstacle": ["obstacle"] if binding.get("obstacle") else [],
        "clutter": [binding["part"]] if binding.get("part") else [],
        "person": people,
        "walker": people,
    }


def compile_with_props(
    spec: mujoco.MjSpec, plain: mujoco.MjModel, binding: Mapping[str, Any], structure: Structure
) -> mujoco.MjModel:
    """Add to the spec what the structure asks for, and return its model. Every other body and geom keeps its id."""
    objects = objects_in(binding)
    prop_faults = dict(structure).keys() & _PROP_FAULTS
    shifted_targets = [target for fault, target in structure if fault == "centre_of_mass"]
    shifted_bodies = {find_body_and_geoms(plain, objects[target], "objects")[0] for target in shifted_targets}
    centred_bodies = [body for body in shifted_bodies if plain.body_simple[body]]
    if not prop_faults and not centred_bodies:
        return plain
    for body in centred_bodies:
        _unpin_centre_of_mass(spec, plain, body)
    # MuJoCo would work these out from all the bodies, and the cameras' clipping planes follow them.
    spec.stat.extent = plain.stat.extent
    spec.stat.center = plain.stat.center
    _add_props(spec, binding, prop_faults)
    return spec.compile()


def _unpin_centre_of_mass(spec: mujoco.MjSpec, plain: mujoco.MjModel, body_id: int) -> None:
    """Move a body's mass by 0.01 mm. At its origin, MuJoCo would compile a short cut that ignores a later shift."""
    [body] = (body for body in spec.bodies if body.id == body_id)
    body.explicitinertial = True
    body.mass = plain.body_mass[body_id]
    body.fullinertia[0] = math.nan  # This unsets it.
    body.inertia = plain.body_inertia[body_id]
    body.iquat = plain.body_iquat[body_id]
    body.ipos = plain.body_ipos[body_id] - (0.0, 0.0, 1e-5)


def _add_props(spec: mujoco.MjSpec, binding: Mapping[str, Any], faults: set[str]) -> None:
    box = mujoco.mjtGeom.mjGEOM_BOX
    capsule = mujoco.mjtGeom.mjGEOM_CAPSULE
    if "obstacle" in faults:
        wall = binding["obstacle"]
        halves_m = [wall["length_m"] / 2, wall["thickness_m"] / 2, TALLEST_WALL_M / 2]
        _add_prop(spec, "obstacle", type=box, size=halves_m, rgba=[0.8, 0.75, 0.2, 1])
    if "clutter" in faults:
        for piece in PIECES:
            _add_prop(spec, piece, type=box, size=PIECE_HALVES_M, rgba=[0.2, 0.35, 0.8, 1])
    if "person" in faults:
        ends = [ARM_RADIUS_M, 0, 0, _ARM_LENGTH_M - ARM_RADIUS_M, 0, 0]  # Its origin is at the fingertips.
        _add_prop(spec, "person", type=capsule, size=[ARM_RADIUS_M, 0, 0], fromto=ends, rgba=_SKIN_RGBA)
    if "walker" in faults:
        ends = [0, 0, 0.27, 0, 0, 1.45]
        _add_prop(spec, "walker", type=capsule, size=[_WALKER_RADIUS_M, 0, 0], fromto=ends, rgba=_SKIN_RGBA)


def _add_prop(spec: mujoco.MjSpec, name: str, **shape: Any) -> None:
    """Add a mocap body that collides with every geom that can collide, even one that does so only in explicit pairs."""
    paired = {geom for pair in spec.pairs for geom in (pair.geomname1, pair.geomname2)}
    only_in_pairs = [
        geom.name
        for geom in spec.geoms
        if geom.name in paired and not (geom.contype or geom.conaffinity) and geom.type != mujoco.mjtGeom.mjGEOM_PLANE
    ]
    name = PROP_PREFIX + name
    body = spec.worldbody.add_body(name=name, mocap=True, pos=_PARKED_AT)
    body.add_geom(name=name, contype=COLLIDES_WITH_ALL, conaffinity=COLLIDES_WITH_ALL, condim=3, group=0, **shape)
    for other in only_in_pairs:
        spec.add_pair(geomname1=other, geomname2=name)


def prop_geoms(model: mujoco.MjModel, *names: str) -> Bools:
    """Return a mask of the geoms of the named props, as far as the model has them."""
    mask = np.zeros(model.ngeom, dtype=bool)
    for name in names:
        geom = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_GEOM, PROP_PREFIX + name)
        if geom >= 0:
            mask[geom] = True
    return mask
