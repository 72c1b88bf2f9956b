"""Run a new environment for a few steps, to learn how long a step is and whether the environment can be reused."""

import copy
import hashlib
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from simgate.engines.gymnasium.environments import EnvMaker
from simgate.engines.gymnasium.physics import find_physics
from simgate.engines.gymnasium.spaces import named_arrays

_STEPS = 4


@dataclass(frozen=True)
class Rehearsal:
    """The start of one episode under random actions."""

    observation: Any
    """What the reset returned."""
    step_durations_s: list[float]
    """How far each step advanced MuJoCo's clock. It is empty for an environment on other physics."""
    digest: str
    """A hash of all that was observed, of the rewards, and of MuJoCo's state."""


def rehearse(maker: EnvMaker, env: Any, seed: int, options: Mapping[str, float]) -> Rehearsal:
    """Reset the environment, and take a few random steps. A step that raises ends the rehearsal."""
    first_observation, _ = maker.reset(env, seed, options)
    first_observation = copy.deepcopy(first_observation)
    physics = find_physics(env)
    action_space = copy.deepcopy(env.action_space)
    action_space.seed(seed)

    digest = hashlib.sha256(_as_bytes(first_observation))
    durations_s = []
    with suppress(Exception):  # A random action may be one that no policy would send.
        for _ in range(_STEPS):
            started_s = physics.data.time if physics else 0.0
            observation, reward, terminated, truncated, _ = env.step(action_space.sample())
            digest.update(_as_bytes((observation, reward)))
            if terminated or truncated:
                break  # The last step may be cut short, so it is not timed.
            if physics:
                digest.update(_as_bytes((physics.data.qpos, physics.data.qvel)))
                timestep_s = physics.model.opt.timestep
                durations_s.append(round((physics.data.time - started_s) / timestep_s) * timestep_s)
    return Rehearsal(first_observation, durations_s, digest.hexdigest())


def remembers_episodes(maker: EnvMaker, env: Any, first: Rehearsal, options: Mapping[str, float]) -> bool:
    """Return whether an episode depends on what the environment ran before. `first` is its rehearsal of seed 0.

    If even a new environment does not repeat that, the cause is another, and new environments would not help.
    """
    rehearse(maker, env, 1, options)
    if rehearse(maker, env, 0, options).digest == first.digest:
        return False
    with closing(maker.make()) as new_env:
        return rehearse(maker, new_env, 0, options).digest == first.digest


def _as_bytes(values: object) -> bytes:
    arrays = named_arrays(values).values()
    return b"".join(array.tobytes() for array in arrays if array.dtype != np.object_)
