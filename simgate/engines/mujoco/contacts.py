"""Measure the forces of a MuJoCo model's contacts. Each side of a contact comes from `contact_side`."""

from collections import defaultdict

import mujoco
import numpy as np

from simgate.arrays import Bools, Ints


def contact_side(geoms: Bools, includes_flexes: bool = False) -> Bools:
    """Return a mask over the geoms, with a last entry for cables and cloth. MuJoCo gives those the geom -1."""
    return np.append(geoms, includes_flexes)


def contacts_between(data: mujoco.MjData, one_side: Bools, other_side: Bools) -> Ints:
    """Return the index of each contact that has a geom of either side, in either order."""
    pairs = data.contact.geom
    return np.flatnonzero((one_side[pairs] & other_side[pairs[:, ::-1]]).any(axis=1))


def total_force_n(model: mujoco.MjModel, data: mujoco.MjData, one_side: Bools, other_side: Bools) -> float:
    """Return the sum of the normal forces between the two sides."""
    contacts = contacts_between(data, one_side, other_side).tolist()
    return sum((normal_force_n(model, data, contact) for contact in contacts), 0.0)


def strongest_force_n(model: mujoco.MjModel, data: mujoco.MjData, one_side: Bools, other_side: Bools) -> float:
    """Return the highest sum of the normal forces between a body of one side and a body of the other."""
    by_bodies: dict[frozenset[int], float] = defaultdict(float)
    for contact in contacts_between(data, one_side, other_side).tolist():
        bodies = frozenset(model.geom_bodyid[data.contact.geom[contact]].tolist())
        by_bodies[bodies] += normal_force_n(model, data, contact)
    return max(by_bodies.values(), default=0.0)


def normal_force_n(model: mujoco.MjModel, data: mujoco.MjData, contact: int) -> float:
    """Return the size of one contact's normal force."""
    force = np.zeros(6)
    mujoco.mj_contactForce(model, data, contact, force)
    return float(abs(force[0]))
