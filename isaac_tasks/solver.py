"""Newton's MuJoCo Warp solver, to which Isaac Lab 3.0 has no public way."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from simgate.arrays import Bools
from simgate.engines.probing import Extremes

_LOST_CONTACTS = 0b1111
"""Its flags for a full constraint or contact buffer, after which bodies pass through each other."""


def solver(env: Any) -> Any:
    """None on any other back end."""
    found = getattr(getattr(env.sim, "physics_manager", None), "_solver", None)
    return found if getattr(found, "mjw_data", None) is not None else None


def as_view(array: Any) -> Any:
    """One of Warp's, as a tensor that can be written."""
    import warp

    return warp.to_torch(array)


def lost_contacts(env: Any) -> Bools:
    if not (found := solver(env)):
        return np.zeros(env.num_envs, dtype=bool)
    return np.asarray((found.mjw_data.overflow.numpy() & _LOST_CONTACTS) != 0)


def clear_flags(env: Any, slots: list[int]) -> None:
    if found := solver(env):
        as_view(found.mjw_data.overflow)[slots] = 0


def shape_values(env: Any, asset: Any, attribute: str) -> Any:
    """Newton's, (envs, shapes, ...), as a view."""
    return as_view(asset.root_view.get_attribute(attribute, env.sim.physics_manager.get_model())[:, 0])


def geoms_of(env: Any, name: str) -> list[int]:
    """Those of the bodies that have this name in their path."""
    model = env.sim.physics_manager.get_model()
    owners = model.shape_body.numpy()[solver(env).mjc_geom_to_newton_shape.numpy()[0]]
    return [geom for geom, body in enumerate(owners) if body >= 0 and name in model.body_label[body].split("/")]


def note_extremes(env: Any, extremes: Extremes, slots: Sequence[int]) -> None:
    """Once a tick, so a brief overlap can be missed. On another back end, nothing is measured."""
    if not extremes or not (found := solver(env)):
        extremes.clear()
        return
    data, depths_m = found.mjw_data, np.zeros(env.num_envs)
    touching = slice(int(data.nacon.numpy()[0]))
    np.maximum.at(depths_m, data.contact.worldid.numpy()[touching], -data.contact.dist.numpy()[touching])
    assets = (*env.scene.articulations.values(), *env.scene.rigid_objects.values())
    speeds_m_s = np.max(
        [one.data.body_com_lin_vel_w.torch.norm(dim=-1).amax(dim=1).cpu().numpy() for one in assets], axis=0
    )
    for slot in extremes.keys() & set(slots):
        extremes.note(slot, depths_m[slot], speeds_m_s[slot])
