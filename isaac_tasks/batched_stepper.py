"""Step a batched task. Its manager terms call the same functions that they call for a learner."""

from collections.abc import Sequence
from typing import Any

from isaaclab.envs import ManagerBasedRLEnv

from simgate.arrays import Ints
from simgate.faults.base import Draw, Structure
from simgate.faults.images import Shot
from simgate.tasks.batched_env import Tick
from simgate.tasks.source import TaskSource
from simgate.tasks.spec import TaskSpec

from .camera import shots
from .config import configure
from .draws import ApplyDraws
from .faults import as_ids
from .state import StateReader


class IsaacBatchedStepper:
    def __init__(self, source: TaskSource, size: int, structure: Structure) -> None:
        self.config = configure(source, structure)
        self.config.scene.num_envs = size
        self.notes: list[str] = []
        self.files: list[str] = []

    def make_env(self) -> Any:
        return ManagerBasedRLEnv(self.config)

    def attach(self, env: Any) -> TaskSpec:
        env.reset()
        self._env = env
        self._reader = StateReader.of(env)
        self._draws: ApplyDraws = env.event_manager.get_term_cfg("draws").func
        return self._reader.task.spec

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        self._draws.next.update(zip(slots.tolist(), draws, strict=True))
        self._env.reset(env_ids=as_ids(slots.tolist(), self._env))

    def change(self, slots: Ints, draws: Sequence[Draw]) -> None:
        self._draws.change(slots.tolist(), draws)

    def step(self, slots: Ints, actions: Any) -> None:
        self._env.step(actions)

    def read(self, slots: Ints) -> Tick:
        return self._reader.part(slots)

    def render(self, slots: Ints) -> list[Shot]:
        return shots(self._env, slots)
