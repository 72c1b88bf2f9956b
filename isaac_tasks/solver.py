"""Reach into Newton's MuJoCo Warp solver, for which Isaac Lab 3.0 has no public interface."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from simgate.arrays import Bools
from simgate.engines.probing import ProbeExtremes

_BUFFER_OVERFLOW_FLAGS = 0b1111
"""The solver's flags for a full constraint or contact buffer, after which bodies pass through each other."""


def solver(env: Any) -> Any:
    """Return the environment's MuJoCo Warp solver, or None on any other back end."""
    physics_manager = getattr(env.sim, "physics_manager", None)
    active_solver = getattr(physics_manager, "_solver", None)
    if getattr(active_solver, "mjw_data", None) is None:
        return None
    return active_solver


def as_view(warp_array: Any) -> Any:
    """Return a tensor that shares a Warp array's memory, so that writing to it changes the array."""
    import warp

    return warp.to_torch(warp_array)


def lost_contacts(env: Any) -> Bools:
    """Return, for each environment, whether the solver has dropped contacts since its flags were cleared."""
    mujoco_solver = solver(env)
    if not mujoco_solver:
        return np.zeros(env.num_envs, dtype=bool)
    flags = mujoco_solver.mjw_data.overflow.numpy()
    return np.asarray((flags & _BUFFER_OVERFLOW_FLAGS) != 0)


def clear_overflow_flags(env: Any, slots: list[int]) -> None:
    """Clear the flags that `lost_contacts` reads, for slots that start a new episode."""
    mujoco_solver = solver(env)
    if mujoco_solver:
        as_view(mujoco_solver.mjw_data.overflow)[slots] = 0


def shape_values(env: Any, asset: Any, attribute: str) -> Any:
    """Return one of Newton's attributes for an asset's shapes, as a writable view of shape (envs, shapes, ...)."""
    model = env.sim.physics_manager.get_model()
    return as_view(asset.root_view.get_attribute(attribute, model)[:, 0])


def geoms_of_asset(env: Any, asset: Any) -> list[int]:
    """Return MuJoCo Warp's ids of an asset's geoms: those of the bodies with its prim's name in their path."""
    prim_name = asset.cfg.prim_path.rpartition("/")[2]
    model = env.sim.physics_manager.get_model()
    shape_of_geom = solver(env).mjc_geom_to_newton_shape.numpy()[0]
    body_of_geom = model.shape_body.numpy()[shape_of_geom]
    geoms = []
    for geom, body in enumerate(body_of_geom):
        if body >= 0 and prim_name in model.body_label[body].split("/"):
            geoms.append(geom)
    return geoms


def record_extremes(env: Any, extremes: ProbeExtremes, slots: Sequence[int]) -> None:
    """Record the deepest overlap and the top speed of a body, in the slots that `extremes` watches.

    This runs once a tick, so a brief overlap can be missed. On another back end, nothing is measured.
    """
    if not extremes:
        return
    mujoco_solver = solver(env)
    if not mujoco_solver:
        extremes.clear()
        return

    data = mujoco_solver.mjw_data
    contact_count = int(data.nacon.numpy()[0])
    contact_slots = data.contact.worldid.numpy()[:contact_count]
    contact_depths_m = -data.contact.dist.numpy()[:contact_count]
    depths_m = np.zeros(env.num_envs)
    np.maximum.at(depths_m, contact_slots, contact_depths_m)

    assets = (*env.scene.articulations.values(), *env.scene.rigid_objects.values())
    speeds_m_s = np.max([_top_speeds_m_s(asset) for asset in assets], axis=0)
    for slot in extremes.keys() & set(slots):
        extremes.record(slot, depths_m[slot], speeds_m_s[slot])


def _top_speeds_m_s(asset: Any) -> Any:
    """Return the speed of the asset's fastest body in each environment."""
    body_speeds_m_s = asset.data.body_com_lin_vel_w.torch.norm(dim=-1)
    return body_speeds_m_s.amax(dim=1).cpu().numpy()
