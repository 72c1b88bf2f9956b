"""Find the MuJoCo model and data inside a Gymnasium environment, without importing MuJoCo for one that has none."""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

_INNER_ATTRIBUTES = ("env", "_env")
"""Where a wrapper keeps what it wraps. Those around robosuite and dm_control are not Gymnasium's own kind."""


class EnvPhysics(NamedTuple):
    """An environment's own `MjModel` and `MjData`. It may replace them in a reset."""

    model: Any
    data: Any


def layers_of(env: Any) -> Iterator[Any]:
    """Yield the environment and all that it wraps, from the outside in."""
    visited: set[int] = set()
    while hasattr(env, "__dict__") and id(env) not in visited:
        visited.add(id(env))
        yield env
        env = next((vars(env)[name] for name in _INNER_ATTRIBUTES if name in vars(env)), None)


def find_physics(env: Any) -> EnvPhysics | None:
    """Return the model and the data of an environment that is built on MuJoCo.

    Gymnasium's own keep them as `model` and `data`. robosuite keeps wrappers of them under `sim`, and dm_control under
    `physics`.
    """
    mujoco = sys.modules.get("mujoco")
    if not mujoco:
        return None
    for layer in layers_of(env.unwrapped):
        for owner in (layer, getattr(layer, "sim", None), getattr(layer, "physics", None)):
            model = _unwrap(getattr(owner, "model", None), ("ptr", "_model"))
            data = _unwrap(getattr(owner, "data", None), ("ptr", "_data"))
            if isinstance(model, mujoco.MjModel) and isinstance(data, mujoco.MjData):
                return EnvPhysics(model, data)
    return None


def _unwrap(wrapper: object, attributes: tuple[str, ...]) -> object:
    """Return the first of the attributes that the wrapper has, or else the wrapper itself."""
    return next((getattr(wrapper, name) for name in attributes if hasattr(wrapper, name)), wrapper)
