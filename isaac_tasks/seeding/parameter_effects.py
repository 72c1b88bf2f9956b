"""Refuse a parameter that would be recorded with each episode, and change none of them.

Many terms read their configuration once, as they are constructed. The stock `randomize_rigid_body_material` is one.
"""

from typing import TYPE_CHECKING

import numpy as np
import torch

from simgate.errors import InputError
from simgate.faults.base import Draw, FaultDraw
from simgate.faults.parameters import PARAMETER, VALUE

from .habits import per_slot_tensors, step_idly
from .parameters import SlotParameters
from .start_up import physical_values

if TYPE_CHECKING:
    from ..registered.env import RegisteredEnv

_MIN_EPISODES = 64
"""A value may be a chance, which shows in only a few episodes."""


def check_parameters_have_effect(wave_env: "RegisteredEnv", parameters: SlotParameters) -> None:
    """Raise unless each path under a parameter's `set` changes some episode, between the two ends of its range."""
    first_seeds = range(0, _MIN_EPISODES, wave_env.size)
    for name, path in parameters.paths():
        parameter = wave_env.spec.parameters[name]
        with parameters.only(path):
            has_effect = parameter.low == parameter.high or any(
                _ends_differ(wave_env, name, first_seed) for first_seed in first_seeds
            )
        if not has_effect:
            raise InputError(
                f"parameters.{name}.set: '{path}' gave the same episodes at {parameter.low:g} and at "
                f"{parameter.high:g}. Its term may read that value only when it is constructed. Have the term read "
                "env.simgate_parameters, or use a fault, such as `friction`."
            )


def _ends_differ(wave_env: "RegisteredEnv", name: str, first_seed: int) -> bool:
    parameter = wave_env.spec.parameters[name]
    at_low, at_high = (_first_ticks(wave_env, name, value, first_seed) for value in (parameter.low, parameter.high))
    return not all(
        torch.allclose(low.double(), high.double(), rtol=1e-4, atol=1e-6, equal_nan=True)
        for low, high in zip(at_low, at_high, strict=True)
    )


def _first_ticks(wave_env: "RegisteredEnv", name: str, value: float, first_seed: int) -> list[torch.Tensor]:
    """Return all that can be read of a wave with this value, after its reset and after a few steps."""
    env = wave_env.env
    drawn = (FaultDraw(PARAMETER, name, {VALUE: value}),)
    wave_env.reset(np.arange(wave_env.size), [Draw(first_seed + slot, drawn) for slot in range(wave_env.size)])
    at_reset = list(physical_values(env).values())
    observations = step_idly(wave_env)
    return [*at_reset, observations, *(values.clone() for values in per_slot_tensors(env))]
