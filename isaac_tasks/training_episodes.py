"""The episodes of a learner. Isaac Lab steps and resets, and its terms take the episode loop's place."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from isaaclab.envs import ManagerBasedRLEnv
from isaaclab.utils import configclass

from simgate.arrays import Bools, Floats, Ints
from simgate.faults.base import Draw
from simgate.faults.images import Shot
from simgate.rollout.loop.monitored_env import MonitoredEnv, rows_of
from simgate.rollout.loop.reward import Reward
from simgate.rollout.loop.safety import CellRules
from simgate.rollout.randomisation import Randomisation
from simgate.tasks.batched_env import Tick
from simgate.tasks.source import TaskSource
from simgate.tasks.zoo import zoo_task

from .draws import ApplyDraws
from .state import StateReader, as_tensor
from .terms import Controller, ControllerCfg

_NO_LIMITS = dict.fromkeys(("peak_force_n", "person_force_n", "speed_near_person_m_s"), np.inf)


def randomisation_of(task: str, path: str) -> Randomisation:
    """With no path, there is no fault."""
    if path:
        return Randomisation.read(Path(path))
    observations = list(zoo_task(task).spec.observations)
    return Randomisation(TaskSource(task), (), observations, False, CellRules(), _NO_LIMITS, [("nominal", Draw(0))])


class TrainingEpisodes:
    """One for each environment. To its batch it is the environments, which it never steps."""

    def __init__(self, env: ManagerBasedRLEnv) -> None:
        told, self._env, self._reader = env.cfg.actions.controller, env, StateReader.of(env)
        self.spec, self.size = self._reader.task.spec, env.num_envs
        self._randomisation, self._numbers = randomisation_of(self.spec.name, told.randomisation), count()
        self._batch = MonitoredEnv(self, self._randomisation.cell, senses_end=True)
        self._reward = Reward(self._batch, self._randomisation.violation_limits)
        self._seen = {name: np.zeros((self.size, width)) for name, width in self.spec.observations.items()}
        self._unjudged, self._unseen = np.zeros((2, self.size), dtype=bool)
        self._signals = {
            name: np.zeros(self.size) for name in ("progress", "success", "violations", "time_out", "error")
        }

    @classmethod
    def of(cls, env: ManagerBasedRLEnv) -> "TrainingEpisodes":
        if not hasattr(env, "simgate_course"):
            env.simgate_course = cls(env)
        course: TrainingEpisodes = env.simgate_course
        return course

    def start(self, slots: Ints) -> None:
        draws = [self._randomisation.episode(self._env.cfg.seed or 0, next(self._numbers))[1] for _ in slots]
        self._batch.start(slots, draws)
        self._unjudged[slots], self._unseen[slots] = True, True

    def command(self, actions: Floats) -> Floats:
        self._catch_up()
        self._unjudged[:], self._unseen[:] = True, True
        return self._batch.command(self._reader.everyone, actions)

    def signal(self, name: str) -> Floats:
        self._judge()
        return self._signals[name]

    def seen(self, name: str) -> Floats:
        self._catch_up()
        return self._seen[name]

    def _judge(self) -> None:
        if len(slots := np.flatnonzero(self._unjudged)):
            now, over = self._batch.judge(slots)
            with np.errstate(invalid="ignore"):
                found = vars(self._reward.take(slots, now, over)) | {"error": now.measurements.diverged}
            found["time_out"], self._unjudged[:] = over & ~found["success"] & ~found["error"], False
            for name, values in self._signals.items():
                values[slots] = found[name]

    def _catch_up(self) -> None:
        """A fault hears each tick once, however often its observation is asked for."""
        self._judge()
        if len(slots := np.flatnonzero(self._unseen & (self._signals["error"] == 0))):
            for name, values in self._batch.sense(slots, rows_of(self._reader.frame().observations, slots)).items():
                self._seen[name][slots] = values
        self._unseen[:] = False

    @property
    def _draws(self) -> ApplyDraws:
        term: ApplyDraws = self._env.event_manager.get_term_cfg("draws").func
        return term

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        self._draws.next.update(zip(slots.tolist(), draws, strict=True))
        self._draws.start(slots.tolist())

    def change(self, slots: Ints, draws: Sequence[Draw]) -> None:
        self._draws.change(slots.tolist(), draws)

    def read(self, slots: Ints) -> Tick:
        return self._reader.part(slots)

    def step(self, slots: Ints, actions: Floats) -> None:
        raise NotImplementedError("the learner steps it")

    def render(self, slots: Ints, masks: Bools) -> list[Shot]:
        raise NotImplementedError("a learner on Isaac Lab gets no image")

    def close(self) -> None:
        raise NotImplementedError("the learner closes it")


class StartEpisodes(ApplyDraws):
    def __call__(self, env: ManagerBasedRLEnv, env_ids: Any) -> None:
        TrainingEpisodes.of(env).start(np.array(self.slots(env_ids), dtype=np.intp))


class FaultyController(Controller):
    def _reaching(self, actions: Floats) -> Floats:
        return TrainingEpisodes.of(self._env).command(actions)


@configclass
class FaultyControllerCfg(ControllerCfg):
    class_type: type = FaultyController
    randomisation: str = ""


def observation(env: ManagerBasedRLEnv, name: str) -> torch.Tensor:
    return as_tensor(TrainingEpisodes.of(env).seen(name), env)


def earned(env: ManagerBasedRLEnv, name: str) -> torch.Tensor:
    """For each second, since Isaac Lab multiplies a reward by the step's length."""
    return as_tensor(TrainingEpisodes.of(env).signal(name) / env.step_dt, env)


def ended(env: ManagerBasedRLEnv, name: str) -> torch.Tensor:
    return as_tensor(TrainingEpisodes.of(env).signal(name), env) > 0
