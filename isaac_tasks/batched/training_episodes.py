"""Run a learner's episodes. Isaac Lab steps and resets, and the terms here do the work of simgate's episode loop."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from isaaclab.envs import ManagerBasedRLEnv
from isaaclab.utils import configclass

from simgate.arrays import Bools, Floats, Ints
from simgate.faults.base import Draw
from simgate.faults.images import Shot
from simgate.rollout.loop.monitored_env import MonitoredEnv, select_rows
from simgate.rollout.loop.reward import Reward
from simgate.rollout.loop.safety import CellRules
from simgate.rollout.randomisation import Randomisation
from simgate.tasks.batched_env import Tick
from simgate.tasks.source import TaskSource
from simgate.tasks.zoo import zoo_task

from ..tensors import as_tensor
from .draws import ApplyDraws
from .state import StateReader
from .terms import Controller, ControllerCfg

_NO_LIMITS = dict.fromkeys(("peak_force_n", "person_force_n", "speed_near_person_m_s"), np.inf)
_SIGNALS = ("progress", "success", "violations", "time_out", "error")
"""What the reward and termination terms can read."""


def load_randomisation(task_name: str, path: str) -> Randomisation:
    """Read the randomisation at `path`. With no path, return one for a built-in task that has no fault or limit."""
    if path:
        return Randomisation.read(Path(path))
    observations = list(zoo_task(task_name).spec.observations)
    return Randomisation(
        task=TaskSource(task_name),
        builds=(),
        observations=observations,
        uses_images=False,
        cell=CellRules(),
        violation_limits=_NO_LIMITS,
        draws=[("nominal", Draw(0))],
    )


class TrainingEpisodes:
    """The faults, monitors and rewards of the episodes in one `ManagerBasedRLEnv`, shared by all its terms.

    Isaac Lab may ask for a value at any time, and more than once. So each tick is judged and sensed once, on the first
    request, and the results are stored.

    This class is also the `BatchedEnv` that its `MonitoredEnv` resets and reads. Only the learner steps it.
    """

    def __init__(self, env: ManagerBasedRLEnv) -> None:
        self._env = env
        self._reader = StateReader.of(env)
        self.spec = self._reader.task.spec
        self.size = env.num_envs
        self._randomisation = load_randomisation(self.spec.name, env.cfg.actions.controller.randomisation)
        self._episode_numbers = itertools.count()
        self._monitored_env = MonitoredEnv(self, self._randomisation.cell, sense_after_end=True)
        self._reward = Reward(self._monitored_env, self._randomisation.violation_limits)

        self._observations = {name: np.zeros((self.size, width)) for name, width in self.spec.observations.items()}
        self._signals = {name: np.zeros(self.size) for name in _SIGNALS}
        self._needs_judging = np.zeros(self.size, dtype=bool)
        self._needs_sensing = np.zeros(self.size, dtype=bool)

    @classmethod
    def of(cls, env: ManagerBasedRLEnv) -> "TrainingEpisodes":
        """Return the environment's instance, which is made on first use."""
        if not hasattr(env, "simgate_episodes"):
            env.simgate_episodes = cls(env)
        episodes: TrainingEpisodes = env.simgate_episodes
        return episodes

    def start(self, slots: Ints) -> None:
        """Start the randomisation's next episode in each slot."""
        seed = self._env.cfg.seed or 0
        draws = []
        for _ in slots:
            _scenario, draw = self._randomisation.draw_episode(seed, next(self._episode_numbers))
            draws.append(draw)
        self._monitored_env.start(slots, draws)
        self._needs_judging[slots] = True
        self._needs_sensing[slots] = True

    def command(self, actions: Floats) -> Floats:
        """Finish the current tick, and return the actions as they reach the robot in the next."""
        self._judge_and_sense()
        self._needs_judging[:] = True
        self._needs_sensing[:] = True
        return self._monitored_env.command(self._reader.all_slots, actions)

    def signal(self, name: str) -> Floats:
        """Return one of `_SIGNALS` for the last step, with a value for each slot."""
        self._judge()
        return self._signals[name]

    def observation(self, name: str) -> Floats:
        """Return an observation after its faults, with a row for each slot."""
        self._judge_and_sense()
        return self._observations[name]

    def _judge(self) -> None:
        """Update the signals of the slots whose current tick has not been judged."""
        slots = np.flatnonzero(self._needs_judging)
        if len(slots) == 0:
            return
        tick, ended = self._monitored_env.judge(slots)
        with np.errstate(invalid="ignore"):
            reward = self._reward.score_step(slots, tick, ended)
        diverged = tick.measurements.diverged
        self._needs_judging[:] = False
        self._signals["progress"][slots] = reward.progress
        self._signals["success"][slots] = reward.success
        self._signals["violations"][slots] = reward.violations
        self._signals["time_out"][slots] = ended & ~reward.success & ~diverged
        self._signals["error"][slots] = diverged

    def _judge_and_sense(self) -> None:
        """Update the signals and the observations. A fault gets each tick once, however often this is called."""
        self._judge()
        slots = np.flatnonzero(self._needs_sensing & (self._signals["error"] == 0))
        if len(slots) > 0:
            true_observations = select_rows(self._reader.read_all().observations, slots)
            for name, values in self._monitored_env.sense(slots, true_observations).items():
                self._observations[name][slots] = values
        self._needs_sensing[:] = False

    # The rest is the `BatchedEnv` that `MonitoredEnv` calls.

    @property
    def _draws_term(self) -> ApplyDraws:
        term: ApplyDraws = self._env.event_manager.get_term_cfg("draws").func
        return term

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Write the draws' start states and physical faults. This runs inside Isaac Lab's reset."""
        self._draws_term.queue(slots.tolist(), draws)
        self._draws_term.start(slots.tolist())

    def change(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Change the slots' physical faults in mid-episode."""
        self._draws_term.change(slots.tolist(), draws)

    def read(self, slots: Ints) -> Tick:
        """Return the slots' current tick."""
        return self._reader.read(slots)

    def step(self, slots: Ints, actions: Floats) -> None:
        raise NotImplementedError("the learner steps it")

    def render(self, slots: Ints, masks: Bools) -> list[Shot]:
        raise NotImplementedError("a learner on Isaac Lab gets no image")

    def close(self) -> None:
        raise NotImplementedError("the learner closes it")


class StartEpisodes(ApplyDraws):
    """The reset event for a learner, which takes its draws from the randomisation."""

    def __call__(self, env: ManagerBasedRLEnv, env_ids: Any) -> None:
        """Start an episode in each environment that Isaac Lab resets."""
        slots = np.array(self.slots_of(env_ids), dtype=np.intp)
        TrainingEpisodes.of(env).start(slots)


class FaultyController(Controller):
    """The action term for a learner, which passes the actions through the episode's faults first."""

    def _apply_action_faults(self, actions: Floats) -> Floats:
        return TrainingEpisodes.of(self._env).command(actions)


@configclass
class FaultyControllerCfg(ControllerCfg):
    """The configuration of `FaultyController`."""

    class_type: type = FaultyController
    randomisation: str = ""
    """The path of the randomisation, or an empty string for no faults."""


def observation_term(env: ManagerBasedRLEnv, name: str) -> torch.Tensor:
    """Return the observation `name` after its faults."""
    return as_tensor(TrainingEpisodes.of(env).observation(name), env)


def reward_term(env: ManagerBasedRLEnv, name: str) -> torch.Tensor:
    """Return the signal `name` as a rate per second, since Isaac Lab multiplies a reward by the step's length."""
    return as_tensor(TrainingEpisodes.of(env).signal(name) / env.step_dt, env)


def termination_term(env: ManagerBasedRLEnv, name: str) -> torch.Tensor:
    """Return which episodes the signal `name` has ended."""
    return as_tensor(TrainingEpisodes.of(env).signal(name), env) > 0
