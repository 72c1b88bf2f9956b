"""Convert between Gymnasium's spaces, which may be nested, and simgate's named arrays and flat actions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from simgate.engines.layout import declared_actions
from simgate.errors import InputError
from simgate.tasks.source import TaskSource
from simgate.tasks.spec import Actions


def in_space_order(observation: Any, space: Any) -> object:
    """Return the observation with its keys in its space's order, which is how Gymnasium flattens it for training."""
    if not (isinstance(observation, Mapping) and isinstance(space, spaces.Dict)):
        return observation
    keys = [key for key in space.spaces if key in observation]
    keys += [key for key in observation if key not in space.spaces]
    return {key: in_space_order(observation[key], space.spaces.get(key)) for key in keys}


def named_arrays(observation: object, name: str = "") -> dict[str, NDArray[Any]]:
    """Return the arrays in an observation, each as a batch of one. Nested keys are joined by dots. Text is left out."""
    if isinstance(observation, str):
        return {}
    if isinstance(observation, np.ndarray) or not isinstance(
        observation, Mapping | tuple
    ):  # The first test is quicker.
        return {name or "observation": np.asarray(observation)[None]}
    parts = observation.items() if isinstance(observation, Mapping) else enumerate(observation)
    arrays: dict[str, NDArray[Any]] = {}
    for key, part in parts:
        part_name = f"{name}.{key}" if name else str(key)
        arrays |= named_arrays(part, part_name)
    return arrays


def describe_actions(source: TaskSource, space: Any) -> Actions:
    """Describe an action space as one flat vector."""
    if isinstance(space, spaces.Discrete):
        return declared_actions(source, size=1, discrete=True, low=space.start, high=space.start + space.n - 1)
    if isinstance(space, spaces.MultiDiscrete):
        highest = space.start + space.nvec - 1
        return declared_actions(
            source, size=space.nvec.size, discrete=True, low=space.start.ravel(), high=highest.ravel()
        )
    if isinstance(space, spaces.MultiBinary):
        return declared_actions(source, size=int(np.prod(space.shape)), discrete=True, low=0, high=1)
    if not all(isinstance(part, spaces.Box) for part in _parts(space)):
        raise InputError(f"its actions are {space}. Wrap it so that they are discrete, or boxes of numbers.")
    flat: Any = spaces.flatten_space(space)
    return declared_actions(source, size=flat.low.size, low=flat.low, high=flat.high)


def _parts(space: Any) -> list[Any]:
    if isinstance(space, spaces.Dict):
        return list(space.values())
    if isinstance(space, spaces.Tuple):
        return list(space)
    return [space]


def unflatten_actions(space: Any, actions: NDArray[Any]) -> list[Any]:
    """Return a copy of each flat action, in the form that the environment's `step` takes."""
    if isinstance(space, spaces.Discrete):
        return [int(action[0]) for action in actions]
    if space.shape is None:  # A Dict or a Tuple.
        return [spaces.unflatten(space, action) for action in actions.copy()]
    shaped = actions.astype(space.dtype).reshape(len(actions), *space.shape)
    return [shaped[row, ...] for row in range(len(shaped))]
