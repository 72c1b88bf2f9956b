"""Make a task's Gymnasium environments, and reset them so that the seed alone decides how an episode starts."""

import random
import time
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from simgate.engines.global_generators import BUILD_SEED, seed_globals, seeded_globals
from simgate.engines.gymnasium.compiled_models import CompiledModels
from simgate.engines.gymnasium.physics import find_physics, layers_of
from simgate.engines.task_code import describe_user_error
from simgate.errors import InputError
from simgate.system.hashing import derive_seed

_GENERATOR_TYPES = (np.random.Generator, np.random.RandomState, random.Random)
_FORGOTTEN_ARRAYS = ("qacc_warmstart", "ctrl", "act", "qfrc_applied", "xfrc_applied")
"""The parts of MuJoCo's state that stay from the last episode, where a reset writes only positions and velocities."""


class EnvMaker:
    """Makes and resets a binding's environments. What one draws as it is built is the same in every slot."""

    def __init__(self, binding: Mapping[str, Any]) -> None:
        self._id = binding["id"]
        self.arguments = dict(binding["arguments"])
        """What the next environment is made with."""
        self._models = CompiledModels()
        self._arrays_as_built: dict[str, Any] = {}
        self.make_s = 0.0
        """The CPU time that a further environment is expected to cost."""

    def make(self) -> Any:
        """Return a new environment."""
        started_s = time.process_time() - self._models.compile_s
        try:
            with seeded_globals(BUILD_SEED), self._models.sharing():
                env = gymnasium.make(self._id, disable_env_checker=True, **self.arguments)
        except Exception as error:
            raise InputError(f"id: {self._id} cannot be made: {describe_user_error(error)}") from error
        self.make_s = time.process_time() - self._models.compile_s - started_s
        physics = find_physics(env)
        if physics:
            self._arrays_as_built = {name: getattr(physics.data, name).copy() for name in _FORGOTTEN_ARRAYS}
        return env

    def reset(self, env: Any, seed: int, options: Mapping[str, float]) -> tuple[Any, dict[str, Any]]:
        """Reset one of its environments, and return the observation and the info. Empty `options` are not passed."""
        physics = find_physics(env) if self._arrays_as_built else None
        for name, values in self._arrays_as_built.items():
            if physics and getattr(physics.data, name).shape == values.shape:  # A reset may build another model.
                getattr(physics.data, name)[:] = values
        _seed_generators(env, seed)
        arguments = {"options": options} if options else {}
        observation, info = env.reset(seed=seed, **arguments)
        return observation, info


def _seed_generators(env: Any, seed: int) -> None:
    """Seed the global generators, and each one that the environment or a wrapper has as an attribute.

    Some environments ignore `reset(seed=)`, and some wrappers draw before they pass it on.
    """
    seed_globals(seed)
    for depth, layer in enumerate(reversed(list(layers_of(env)))):
        for name, value in vars(layer).items():
            if isinstance(value, _GENERATOR_TYPES) and name != "_np_random":
                _seed_in_place(value, derive_seed(seed, f"generator/{depth}/{name}"))
    env.unwrapped.np_random = np.random.default_rng(seed)


def _seed_in_place(generator: np.random.Generator | np.random.RandomState | random.Random, seed: int) -> None:
    """Seed the very object, since other parts of the environment may share it."""
    if isinstance(generator, np.random.Generator):
        bit_generator = generator.bit_generator
        bit_generator.state = type(bit_generator)(seed).state
    else:
        generator.seed(seed % 2**32)
