"""Newton's MuJoCo Warp solver, to which Isaac Lab 3.0 has no public way."""

from typing import Any

import numpy as np

from simgate.arrays import Bools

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
