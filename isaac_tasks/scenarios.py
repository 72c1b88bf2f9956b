"""Train a task that a team has registered with Isaac Lab on a workspace's scenarios. Only `add_scenarios` is public."""

import secrets
import sys
from collections.abc import Mapping
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch

from simgate.errors import InputError
from simgate.rollout.randomisation import Randomisation
from simgate.system.devices import ALL_SLOTS

from .randomised.faults import ScenarioFaults
from .randomised.notes import describe_training
from .randomised.parameters import ScenarioParameters, slots_of
from .seeding.calls import EnvIds

__all__ = ["add_scenarios"]


def add_scenarios(env: Any, randomisation: str | PathLike[str]) -> Any:
    """Have each episode of an Isaac Lab environment draw a scenario, and return that same environment.

    `env` is a `ManagerBasedRLEnv` or a `DirectRLEnv`, in any wrappers. `randomisation` is the path that
    `simgate dataset randomise` wrote. The task keeps its rewards, curriculum, noise and events.
    """
    task_env = env.unwrapped
    stored = Randomisation.read(Path(randomisation))
    if stored.task.kind != "isaaclab":
        raise InputError(
            f"{randomisation} is for the task {stored.task.name}, which is not one of your own Isaac Lab tasks. "
            "Open it with `simgate.training.make_env`, or as Simgate-Randomised-v0."
        )
    _check_environment(task_env)
    task_env.simgate_scenarios = ScenarioEpisodes(task_env, stored)
    for sentence in task_env.simgate_scenarios.notes:
        print(f"[simgate] {sentence}", file=sys.stderr)
    return env


def _check_environment(env: Any) -> None:
    """Refuse an environment whose resets simgate would not notice."""
    from isaaclab.envs import DirectRLEnv, ManagerBasedRLEnv

    name = type(env).__name__
    if not isinstance(env, ManagerBasedRLEnv | DirectRLEnv):
        raise InputError(f"Scenarios need a ManagerBasedRLEnv or a DirectRLEnv, with one agent. This is a {name}.")
    if hasattr(env, "simgate_scenarios"):
        raise InputError("This environment has scenarios already. Put all of them in one randomisation.")
    stock_reset = getattr(DirectRLEnv, "_reset_envs_from_buffer", None)
    if getattr(type(env), "_reset_envs_from_buffer", stock_reset) is not stock_reset:
        raise InputError(
            f"{name} replaces _reset_envs_from_buffer, so simgate cannot tell when an episode starts. "
            "Have it reset in _reset_idx."
        )


class ScenarioEpisodes:
    """Gives each episode its scenario, by wrapping a live environment's steps, resets and terminations.

    Isaac Lab still resets each environment in the step that ends it. Only then is a scenario drawn, on the host.
    """

    def __init__(self, env: Any, randomisation: Randomisation) -> None:
        self._env = env
        self._randomisation = randomisation
        self._parameters = ScenarioParameters(env, randomisation)
        self._faults = ScenarioFaults(env, randomisation)
        self._restart_draws(secrets.randbits(63) if env.cfg.seed is None else env.cfg.seed)
        self.notes = describe_training(randomisation, self._faults.spec)
        """Sentences that say what the learner is given, and where that differs from the scenarios."""
        self.scenario_ids = np.full(env.num_envs, "", dtype=object)
        """(environments,): the scenario of each current episode."""
        self.seeds = np.zeros(env.num_envs, np.int64)
        """(environments,): the seed that each current episode's faults were drawn with."""

        self._original_reset = env.reset
        self._original_step = env.step
        self._original_reset_idx = env._reset_idx
        env.reset = self._reset
        env.step = self._step
        env._reset_idx = self._reset_idx
        self._is_stepping = False
        if hasattr(env, "termination_manager"):
            self._original_terminations = env.termination_manager.compute
            env.termination_manager.compute = self._compute_terminations
        else:
            self._original_terminations = env._get_dones
            env._get_dones = self._get_dones

    def _restart_draws(self, seed: int) -> None:
        self._seed = seed
        self._episode_numbers = count()

    def _reset(self, *args: Any, **options: Any) -> tuple[Mapping[str, Any], Any]:
        if options.get("seed") is not None:
            self._restart_draws(options["seed"])
        observations, extras = self._original_reset(*args, **options)
        return self._publish(observations), extras

    def _step(self, action: torch.Tensor) -> tuple[Any, ...]:
        applied = self._faults.command(action.to(self._env.device))
        self._is_stepping = True
        try:
            observations, *outcome = self._original_step(applied)
        finally:
            self._is_stepping = False
        return self._publish(observations), *outcome

    def _publish(self, observations: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return the observations after their faults. rsl_rl reads its first ones from `obs_buf`."""
        sensed = self._faults.sense(observations, ALL_SLOTS)
        self._env.obs_buf = sensed
        return sensed

    def _reset_idx(self, env_ids: EnvIds) -> None:
        """Take the last episodes' faults away, run the task's own reset, and apply those of the new episodes."""
        env = self._env
        slots = slots_of(env_ids, env)
        if self._is_stepping and "final_obs" in env.extras:
            env.extras["final_obs"] = self._faults.sense(env.extras["final_obs"], self._faults.device.from_host(slots))

        draws = []
        for slot in slots.tolist():
            scenario_id, draw = self._randomisation.draw_episode(self._seed, next(self._episode_numbers))
            self.scenario_ids[slot] = scenario_id
            self.seeds[slot] = draw.seed
            draws.append(draw)

        self._faults.undo(slots)
        self._parameters.start(slots, draws)
        self._original_reset_idx(env_ids)
        self._faults.start(slots, draws)

    def _compute_terminations(self) -> torch.Tensor:
        """Return which of a manager-based task's episodes are over. A scenario's time limit counts as a time-out."""
        is_over: torch.Tensor = self._original_terminations()
        timed_out: torch.Tensor = self._faults.timed_out()
        self._env.termination_manager.time_outs.logical_or_(timed_out)
        return is_over | timed_out

    def _get_dones(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Return which of a direct task's episodes have terminated, and which have run out of time."""
        terminated, timed_out = self._original_terminations()
        return terminated, timed_out | self._faults.timed_out()
