"""Find the bodies, geoms and actuators that a task.yaml names in its MuJoCo model."""

import fnmatch
from collections.abc import Iterable

import mujoco
import numpy as np

from simgate.arrays import Bools, Ints
from simgate.errors import InputError, suggest

COLLIDES_WITH_ALL = 2**31 - 1
"""The `contype` and the `conaffinity` with every bit set."""
_MAX_HINT_CHARS = 400


def find_body_and_geoms(model: mujoco.MjModel, name: str, key: str) -> tuple[int, Ints]:
    """Return the named body with its geoms, or else the named geom with its body. `key` is where task.yaml names it."""
    body = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_BODY, name)
    if body >= 0:
        return body, np.flatnonzero(model.geom_bodyid == body)
    geom = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_GEOM, name)
    if geom >= 0:
        return int(model.geom_bodyid[geom]), np.array([geom])
    names = [model.body(index).name for index in range(model.nbody)]
    names += [model.geom(index).name for index in range(model.ngeom)]
    hint = suggest(name, filter(None, names))[:_MAX_HINT_CHARS]
    raise InputError(f"{key}: the model has no body or geom '{name}'. {hint}")


def geoms_below(model: mujoco.MjModel, names: Iterable[str], key: str) -> Bools:
    """Return a mask of each named geom, and of the geoms of each named body and of all the bodies below it."""
    mask = np.zeros(model.ngeom, dtype=bool)
    for name in names:
        body, geoms = find_body_and_geoms(model, name, key)
        if body and model.body(body).name == name:  # Body 0 is the world, below which lies everything.
            geoms = np.flatnonzero(np.isin(model.geom_bodyid, _subtree(model, body)))
        if not colliding(model)[geoms].any():
            raise InputError(f"{key}: '{name}' has no geom that collides, so a touch would go unseen.")
        mask[geoms] = True
    return mask


def _subtree(model: mujoco.MjModel, root: int) -> list[int]:
    bodies = {root}
    for body in range(root + 1, model.nbody):  # A child always comes after its parent.
        if model.body_parentid[body] in bodies:
            bodies.add(body)
    return list(bodies)


def colliding(model: mujoco.MjModel) -> Bools:
    """Return a mask of the geoms that can touch another."""
    collides: Bools = (model.geom_contype | model.geom_conaffinity) != 0
    collides[np.concatenate([model.pair_geom1, model.pair_geom2])] = True
    return collides


def find_actuators(model: mujoco.MjModel, group: str, patterns: list[str]) -> Ints:
    """Return the actuators whose names match any of a group's shell-style patterns. Each pattern must match some."""
    names = [model.actuator(index).name for index in range(model.nu)]
    for pattern in patterns:
        if not fnmatch.filter(names, pattern):
            hint = suggest(pattern, names)[:_MAX_HINT_CHARS]
            raise InputError(f"actuators.{group}: no actuator is named like '{pattern}'. {hint}")
    matches = [any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns) for name in names]
    return np.flatnonzero(matches)


def single_actuators(model: mujoco.MjModel) -> dict[str, Ints]:
    """Return each actuator as a group of one, by the name of its joint or else by its own."""
    is_on_joint = drives_a_joint(model)
    groups: dict[str, list[int]] = {}
    for index in range(model.nu):
        joint_name = model.joint(model.actuator_trnid[index, 0]).name if is_on_joint[index] else ""
        groups.setdefault(joint_name or model.actuator(index).name, []).append(index)
    return {name: np.array(indices) for name, indices in groups.items() if name}


def drives_a_joint(model: mujoco.MjModel) -> Bools:
    """Return a mask of the actuators that drive one joint, and not a tendon or a site."""
    is_on_joint: Bools = model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT
    return is_on_joint
