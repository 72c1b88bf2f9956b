"""Make a task's Gymnasium environments, and reset them so that the seed alone decides how an episode starts."""

import random
import time
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np

from simgate.engines.global_generators import BUILD_SEED, seed_globals, seeded_globals
from simgate.engines.gymnasium.compiled_models import CompiledModels
from simgate.engines.task_code import describe_user_error
from simgate.errors import InputError
from simgate.system.hashing import derive_seed

_INNER_ATTRIBUTES = ("env", "_env")
"""Where a wrapper keeps what it wraps. Those around robosuite and dm_control are not Gymnasium's own kind."""
_GENERATOR_TYPES = (np.random.Generator, np.random.RandomState, random.Random)


class EnvMaker:
    """Makes a binding's environments. What one draws while it is built is the same in every slot and worker."""

    def __init__(self, binding: Mapping[str, Any]) -> None:
        self._binding = binding
        self._models = CompiledModels()
        self.make_s = 0.0
        """The CPU time that a further environment is expected to cost."""

    def make(self, **overrides: Any) -> Any:
        """Return a new environment. `overrides` go before the binding's arguments."""
        env_id = self._binding["id"]
        arguments = self._binding["arguments"] | overrides
        started_s = time.process_time() - self._models.compile_s
        try:
            with seeded_globals(BUILD_SEED), self._models.sharing():
                env = gymnasium.make(env_id, disable_env_checker=True, **arguments)
        except Exception as error:
            raise InputError(f"id: {env_id} cannot be made: {describe_user_error(error)}") from error
        self.make_s = time.process_time() - self._models.compile_s - started_s
        return env


def layers_of(env: Any) -> Iterator[Any]:
    """Yield the environment and all that it wraps, from the outside in."""
    visited: set[int] = set()
    while hasattr(env, "__dict__") and id(env) not in visited:
        visited.add(id(env))
        yield env
        env = next((vars(env)[name] for name in _INNER_ATTRIBUTES if name in vars(env)), None)


def reset_with_seed(env: Any, seed: int, options: Mapping[str, float]) -> tuple[Any, dict[str, Any]]:
    """Reset the environment, and return its observation and its info. `options` are passed only if there are any.

    Some environments ignore `reset(seed=)`, and some wrappers draw before they pass it on. So the global generators
    are seeded first, as is each generator that the environment or a wrapper has as an attribute.
    """
    seed_globals(seed)
    for depth, layer in enumerate(reversed(list(layers_of(env)))):
        for name, value in vars(layer).items():
            if isinstance(value, _GENERATOR_TYPES) and name != "_np_random":
                _seed_in_place(value, derive_seed(seed, f"generator/{depth}/{name}"))
    env.unwrapped.np_random = np.random.default_rng(seed)
    arguments = {"options": options} if options else {}
    observation, info = env.reset(seed=seed, **arguments)
    return observation, info


def _seed_in_place(generator: np.random.Generator | np.random.RandomState | random.Random, seed: int) -> None:
    """Seed the very object, since other parts of the environment may share it."""
    if isinstance(generator, np.random.Generator):
        bit_generator = generator.bit_generator
        bit_generator.state = type(bit_generator)(seed).state
    else:
        generator.seed(seed % 2**32)
