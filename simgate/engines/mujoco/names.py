"""Find what a task's file names in its MuJoCo model."""

import fnmatch
from collections.abc import Iterable

import mujoco
import numpy as np

from simgate.arrays import Bools, Ints
from simgate.errors import InputError, suggest


def find_geoms(model: mujoco.MjModel, name: str, key: str) -> tuple[int, Ints]:
    """Return a body and its geoms, or a geom of that name and its body. `key` is where the file names it."""
    body = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_BODY, name)
    if body >= 0:
        return body, np.flatnonzero(model.geom_bodyid == body)
    geom = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_GEOM, name)
    if geom >= 0:
        return int(model.geom_bodyid[geom]), np.array([geom])
    names = [*(model.body(i).name for i in range(model.nbody)), *(model.geom(i).name for i in range(model.ngeom))]
    raise InputError(f"{key}: the model has no body or geom '{name}'. {suggest(name, filter(None, names))[:400]}")


def geoms_below(model: mujoco.MjModel, names: Iterable[str], key: str) -> Bools:
    """Mark each named geom, and the geoms of each named body and of all the bodies below it."""
    marked = np.zeros(model.ngeom, dtype=bool)
    for name in names:
        body, geoms = find_geoms(model, name, key)
        if body and model.body(body).name == name:
            below = {body}
            below.update(child for child in range(body + 1, model.nbody) if model.body_parentid[child] in below)
            geoms = np.flatnonzero(np.isin(model.geom_bodyid, list(below)))
        if not colliding(model)[geoms].any():
            raise InputError(f"{key}: '{name}' has no geom that collides, so a touch would go unseen.")
        marked[geoms] = True
    return marked


def colliding(model: mujoco.MjModel) -> Bools:
    """Mark each geom that can touch another."""
    collides: Bools = (model.geom_contype | model.geom_conaffinity) != 0
    collides[np.concatenate([model.pair_geom1, model.pair_geom2])] = True
    return collides


def find_actuators(model: mujoco.MjModel, group: str, patterns: list[str]) -> Ints:
    names = [model.actuator(index).name for index in range(model.nu)]
    for pattern in patterns:
        if not fnmatch.filter(names, pattern):
            hint = suggest(pattern, names)[:400]
            raise InputError(f"actuators.{group}: no actuator is named like '{pattern}'. {hint}")
    return np.flatnonzero([any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns) for name in names])


def single_actuators(model: mujoco.MjModel) -> dict[str, Ints]:
    """Return each actuator as a group of one, by the name of its joint or else by its own."""
    groups: dict[str, list[int]] = {}
    for index in range(model.nu):
        joint = model.joint(model.actuator_trnid[index, 0]).name if on_joints(model)[index] else ""
        groups.setdefault(joint or model.actuator(index).name, []).append(index)
    return {name: np.array(indices) for name, indices in groups.items() if name}


def on_joints(model: mujoco.MjModel) -> Bools:
    """Mark each actuator that drives one joint."""
    is_on_joint: Bools = model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT
    return is_on_joint
