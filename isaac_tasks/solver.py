"""Reach into Newton's MuJoCo Warp solver, for which Isaac Lab 3.0 has no public interface."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np

_BUFFER_OVERFLOW_FLAGS = 0b1111
"""The solver's flags for a full constraint or contact buffer, after which bodies pass through each other."""
_FORCE_SPACE_SPRING = 0
"""The `solref_mode` of a shape whose contacts Newton works out from its own gains."""


def solver(env: Any) -> Any:
    """Return the environment's MuJoCo Warp solver, or None on any other back end."""
    physics_manager = getattr(env.sim, "physics_manager", None)
    active_solver: Any = getattr(physics_manager, "_solver", None)
    if getattr(active_solver, "mjw_data", None) is None or active_solver.use_mujoco_cpu:
        return None
    return active_solver


def runs_on_newton(env: Any) -> bool:
    """Return whether the environment's physics is Newton's, with any of its solvers."""
    return hasattr(getattr(env.sim, "physics_manager", None), "add_model_change")


def record_graph_again(env: Any) -> None:
    """Have Newton record its step anew. On a GPU it replays a recording, which lacks any kernel that is added later."""
    env.sim.physics_manager._invalidate_graph()


def as_view(warp_array: Any) -> Any:
    """Return a tensor that shares a Warp array's memory, so that writing to it changes the array."""
    import warp

    return warp.to_torch(warp_array)


class OverflowFlags:
    """The solver's record of the environments in which it has dropped contacts. Other back ends keep none."""

    def __init__(self, env: Any) -> None:
        import torch

        mujoco_solver = solver(env)
        self._flags = torch.zeros(env.num_envs, dtype=torch.int32, device=env.device)
        if mujoco_solver:
            self._flags = as_view(mujoco_solver.mjw_data.overflow)

    def lost_contacts(self) -> Any:
        """Return, as a tensor, whether each environment has lost contacts since its flags were cleared."""
        return (self._flags & _BUFFER_OVERFLOW_FLAGS).bool()

    def clear(self, slots: list[int] | slice) -> None:
        """Clear the flags of slots that start a new episode."""
        self._flags[slots] = 0


def shape_values(env: Any, asset: Any, attribute: str) -> Any:
    """Return one of Newton's attributes for an asset's shapes, as a writable view of shape (envs, shapes, ...)."""
    model = env.sim.physics_manager.get_model()
    return as_view(asset.root_view.get_attribute(attribute, model)[:, 0])


def mujoco_bodies(env: Any, asset: Any, body_names: Collection[str]) -> list[int]:
    """Return MuJoCo Warp's ids of some bodies of an asset."""
    newton_bodies = [_newton_body(env, asset, name) for name in body_names]
    return _indices(np.isin(solver(env).mjc_body_to_newton.numpy()[0], newton_bodies))


def geoms_of_bodies(env: Any, asset: Any, body_names: Collection[str]) -> list[int]:
    """Return MuJoCo Warp's ids of the geoms of some bodies of an asset. It has only those that collide."""
    return _indices(np.isin(solver(env).mj_model.geom_bodyid, mujoco_bodies(env, asset, body_names)))


def static_geoms(env: Any, prim_pattern: str) -> list[int]:
    """Return the geoms that belong to no body, and lie at or below the prims that a regular expression matches."""
    labels = solver(env).model.shape_label
    return [geom for geom, shape in _static_shapes(env).items() if re.match(f"(?:{prim_pattern})(/|$)", labels[shape])]


def ground_geoms(env: Any) -> list[int]:
    """Return the geoms that all environments share, and any plane."""
    import mujoco

    mujoco_solver = solver(env)
    is_shared = mujoco_solver.model.shape_world.numpy() < 0
    is_plane = mujoco_solver.mj_model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE
    return [geom for geom, shape in _static_shapes(env).items() if is_shared[shape] or is_plane[geom]]


def is_held_in_place(env: Any, asset: Any, body_name: str) -> bool:
    """Return whether a body is welded to the world or is kinematic, so that no force moves it."""
    from newton import BodyFlags

    mujoco_solver = solver(env)
    model = mujoco_solver.mj_model
    [body] = mujoco_bodies(env, asset, [body_name])
    is_welded = model.body_dofnum[model.body_weldid[body]] == 0
    flags = mujoco_solver.model.body_flags.numpy()[_newton_body(env, asset, body_name)]
    return bool(is_welded or flags & BodyFlags.KINEMATIC)


def has_plain_springs(env: Any, geoms: list[int]) -> bool:
    """Return whether these geoms' contacts follow a time constant and a damping ratio, which is what faults change."""
    mujoco_solver = solver(env)
    shapes = mujoco_solver.mjc_geom_to_newton_shape.numpy()[0, geoms]
    modes = mujoco_solver.model.mujoco.solref_mode.numpy()[shapes]
    time_constants_s = mujoco_solver.mjw_model.geom_solref.numpy()[0, geoms, 0]
    return bool((modes != _FORCE_SPACE_SPRING).all() and (time_constants_s > 0).all())


def _newton_body(env: Any, asset: Any, body_name: str) -> int:
    """Return Newton's id of an asset's body in the first environment."""
    view = asset.root_view
    return int(solver(env).model.body_label.index(view.link_labels[view.link_names.index(body_name)]))


def _static_shapes(env: Any) -> dict[int, int]:
    """Return Newton's shape in the first environment, for each geom that belongs to no body."""
    mujoco_solver = solver(env)
    shapes = mujoco_solver.mjc_geom_to_newton_shape.numpy()[0]
    return {geom: int(shapes[geom]) for geom in _indices((mujoco_solver.mj_model.geom_bodyid == 0) & (shapes >= 0))}


def _indices(flags: Any) -> list[int]:
    indices: list[int] = np.flatnonzero(flags).tolist()
    return indices


def current_extremes(env: Any) -> Any:
    """Return each environment's deepest overlap in m and the top speed of a body in m/s, as a tensor of (envs, 2).

    It is read once a tick, so a brief overlap can be missed. It needs MuJoCo Warp.
    """
    import torch

    data = solver(env).mjw_data
    depths_m = -as_view(data.contact.dist)
    is_in_use = torch.arange(len(depths_m), device=env.device) < as_view(data.nacon)
    contact_slots = torch.where(is_in_use, as_view(data.contact.worldid), 0).long()
    deepest_m = depths_m.new_zeros(env.num_envs)
    deepest_m.scatter_reduce_(0, contact_slots, torch.where(is_in_use, depths_m, 0.0), "amax")

    assets = (*env.scene.articulations.values(), *env.scene.rigid_objects.values())
    body_speeds_m_s = torch.cat([asset.data.body_com_lin_vel_w.torch.norm(dim=-1) for asset in assets], dim=1)
    return torch.stack([deepest_m, body_speeds_m_s.amax(dim=1)], dim=1)
