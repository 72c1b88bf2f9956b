"""The forces between the robot and its surroundings, in any MuJoCo model."""

from collections import defaultdict
from collections.abc import Iterable

import mujoco
import numpy as np

from simgate.arrays import Ints
from simgate.errors import InputError
from simgate.rollout.monitors import CONTACT_N
from simgate.rollout.own.model_faults import colliding, find_geoms


class RobotContacts:
    """The robot is each tree of bodies that has a hinge, a slide or a ball. What is loose may rest on anything."""

    def __init__(self, model: mujoco.MjModel, avoid: Iterable[str]) -> None:
        self._is_avoided = np.zeros(model.ngeom, dtype=bool)
        for name in avoid:
            self._is_avoided[_to_avoid(model, name)] = True
        self.avoids = bool(self._is_avoided.any())
        driven = model.body_rootid[model.jnt_bodyid[model.jnt_type != mujoco.mjtJoint.mjJNT_FREE]]
        self._is_robot = np.isin(model.body_rootid[model.geom_bodyid], driven) if len(driven) else ~self._is_avoided
        is_floor = model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE
        self._is_surroundings = ~self._is_robot & (~is_floor | self._is_avoided)

    def unwanted_n(self, model: mujoco.MjModel, data: mujoco.MjData) -> float:
        """Return the sum of the normal forces between the robot and what it must avoid."""
        pairs = data.contact.geom
        indices = np.flatnonzero((self._is_avoided[pairs] & self._is_robot[pairs[:, ::-1]]).any(axis=1))
        total_n = sum((_normal_force_n(model, data, index) for index in indices.tolist()), 0.0)
        return total_n if total_n > CONTACT_N else 0.0

    def strongest_n(self, model: mujoco.MjModel, data: mujoco.MjData) -> float:
        """Return the highest force between a link of the robot and any one other body. The floor bears its weight, and
        counts only where it must be avoided.
        """
        pairs = data.contact.geom
        by_bodies: dict[frozenset[int], float] = defaultdict(float)
        for index in np.flatnonzero((self._is_surroundings[pairs] & self._is_robot[pairs[:, ::-1]]).any(axis=1)):
            by_bodies[frozenset(model.geom_bodyid[pairs[index]].tolist())] += _normal_force_n(model, data, int(index))
        return max(by_bodies.values(), default=0.0)


def _normal_force_n(model: mujoco.MjModel, data: mujoco.MjData, contact: int) -> float:
    force = np.zeros(6)
    mujoco.mj_contactForce(model, data, contact, force)
    return float(abs(force[0]))


def _to_avoid(model: mujoco.MjModel, name: str) -> Ints:
    """Return a geom, or those of a body and of all the bodies below it."""
    body, geoms = find_geoms(model, name, "avoid")
    if body and model.body(body).name == name:
        below = {body}
        below.update(child for child in range(body + 1, model.nbody) if model.body_parentid[child] in below)
        geoms = np.flatnonzero(np.isin(model.geom_bodyid, list(below)))
    if not colliding(model)[geoms].any():
        raise InputError(f"avoid: '{name}' has no geom that collides, so a touch would go unseen.")
    return geoms
