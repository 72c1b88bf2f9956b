"""Try a registered task's own code out as it opens, to learn what of it can follow an episode's seed."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from simgate.arrays import Ints
from simgate.errors import InputError
from simgate.faults.base import Draw
from simgate.system.devices import ALL_SLOTS
from simgate.tasks.wave_env import resting_actions

from ..configuration.tree import fields_of
from .calls import GlobalStreams, SeededCalls

if TYPE_CHECKING:
    from ..registered.env import RegisteredEnv
    from .resets import SeededResets

_TRIAL_TICKS = 3
_TOLERANCE = 1e-3
_MAX_SHARE_DIFFERING = 0.25
"""A contact can amplify the rounding that comes with a slot's place in the world, so a few slots may differ anyway."""


def find_unseeded_habits(wave_env: "RegisteredEnv", resets: "SeededResets", calls: SeededCalls) -> list[str]:
    """Return a phrase for each way in which the task's code makes an episode depend on its slot or its neighbours.

    This also sets `calls.may_split`, and has `calls` find the purposes that cannot be drawn in bulk.
    """
    seeds = np.arange(wave_env.size)
    habits = []
    if resets.global_events:
        habits.append(f"its event {resets.global_events[0]} runs on the global clock")

    reset_steps_physics = _count_physics_steps_in_reset(wave_env, seeds) > 0
    _check_that_an_ended_episode_is_left_alone(wave_env)
    if reset_steps_physics:
        return [*habits, "its reset steps the physics of all environments together"]
    first_slot = calls.as_ids(slice(1))
    calls.may_split = not _reset_disturbs_others(wave_env.env, resets, first_slot)
    if calls.escaping and not calls.may_split:
        return [*habits, "it must reset all environments at once, and does not draw a row for each"]

    if calls.may_split:
        # So far, an event's escaping draws were also put down to the reset around it.
        calls.escaping.clear()
        # A draw's shape may fit one number of environments by chance, so each purpose is tried with two numbers.
        resets.reset_some(first_slot)
        for name in resets.interval_events:
            resets.run_event(name, first_slot.long())
            resets.run_event(name, calls.as_ids(ALL_SLOTS).long())
    return habits or _compare_slots(wave_env, seeds)


def _count_physics_steps_in_reset(wave_env: "RegisteredEnv", seeds: Ints) -> int:
    sim = wave_env.env.sim
    original_step = sim.step
    step_count = 0

    def counting_step(*args: Any, **options: Any) -> None:
        nonlocal step_count
        step_count += 1
        original_step(*args, **options)

    sim.step = counting_step
    try:
        _start(wave_env, seeds)
    finally:
        sim.step = original_step
    return step_count


def _check_that_an_ended_episode_is_left_alone(wave_env: "RegisteredEnv") -> None:
    """Step past the time limit, and refuse a task that then resets itself. Its new start would pass for the outcome."""
    env = wave_env.env
    env.episode_length_buf[:] = env.max_episode_length
    step_idly(wave_env)
    if (env.episode_length_buf < env.max_episode_length).any():
        raise InputError(
            "id: the task resets its environments in its own step, before simgate can read how an episode ended. "
            "Have it reset them by calling self._reset_idx(env_ids)."
        )


def _reset_disturbs_others(env: Any, resets: "SeededResets", first_slot: torch.Tensor) -> bool:
    """Reset the first environment alone, and return whether that fails or changes another."""
    before = [values[1:].clone() for values in per_slot_tensors(env)]
    try:
        resets.reset_some(first_slot)
    except (RuntimeError, IndexError, AssertionError, ValueError):  # Its arrays assume that all reset together.
        return True
    after = [values[1:] for values in per_slot_tensors(env)]
    return len(before) != len(after) or not all(map(_are_alike, before, after))


def per_slot_tensors(env: Any) -> list[torch.Tensor]:
    """Return the scene's state, and each tensor with a row for every slot that the task or its terms keep."""
    commands: Any = getattr(env, "command_manager", None)
    owners = [env, *(commands.get_term(name) for name in (commands.active_terms if commands else ()))]
    events: Any = getattr(env, "event_manager", None)
    for names in events.active_terms.values() if events else ():
        owners += [events.get_term_cfg(name).func for name in names]
    kept = [value for owner in owners for value in fields_of(owner).values()]
    tensors = [value for value in (*_leaves(env.scene.get_state()), *kept) if isinstance(value, torch.Tensor)]
    return [tensor for tensor in tensors if tensor.shape[:1] == (env.num_envs,)]


def _leaves(value: object) -> Iterator[object]:
    if not isinstance(value, Mapping):
        yield value
        return
    for inner in value.values():
        yield from _leaves(inner)


def _are_alike(first: torch.Tensor, second: torch.Tensor) -> bool:
    return first.shape == second.shape and bool(torch.allclose(first.double(), second.double(), equal_nan=True))


def _compare_slots(wave_env: "RegisteredEnv", seeds: Ints) -> list[str]:
    """Run the same seeds twice, the second time each in the next slot of its variant."""
    next_slots = np.arange(wave_env.size)
    for variant in np.unique(wave_env.slot_variants):
        slots = np.flatnonzero(wave_env.slot_variants == variant)
        next_slots[slots] = np.roll(slots, -1)
    moved_seeds = np.empty_like(seeds)
    moved_seeds[next_slots] = seeds

    _start(wave_env, seeds)
    streams_before = GlobalStreams(wave_env.env.device)
    first = step_idly(wave_env)
    if streams_before.have_moved():
        return ["it draws random numbers in its steps"]
    _start(wave_env, moved_seeds)
    moved = step_idly(wave_env)[wave_env.device.from_host(next_slots)]

    is_alike = torch.isclose(first, moved, atol=_TOLERANCE, rtol=_TOLERANCE, equal_nan=True).all(dim=1)
    if (~is_alike).double().mean() > _MAX_SHARE_DIFFERING:
        return ["the same seed gave another episode in another slot"]
    return []


def _start(wave_env: "RegisteredEnv", seeds: Ints) -> None:
    wave_env.reset(np.arange(wave_env.size), [Draw(seed) for seed in seeds.tolist()])


def step_idly(wave_env: "RegisteredEnv") -> torch.Tensor:
    """Take a few steps with the resting action, and return all that each slot then observes, as (slots, width)."""
    spec = wave_env.spec
    rest = resting_actions(wave_env)
    for _ in range(_TRIAL_TICKS):
        wave_env.step(rest, rest)
    observations: Mapping[str, torch.Tensor] = wave_env.read(ALL_SLOTS).observations
    return torch.cat([rest, *(observations[name].double() for name in spec.observations)], dim=1)
