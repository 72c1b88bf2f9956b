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

from .camera import take_shots
from .config import configure
from .draws import ApplyDraws
from .state import StateReader
from .tensors import as_ids


class IsaacBatchedStepper:
    """The `IsaacStepper` for a batched task, whose scene simgate builds."""

    def __init__(self, source: TaskSource, size: int, structure: Structure) -> None:
        self.config = configure(source, structure)
        self.config.scene.num_envs = size
        self.notes: list[str] = []
        self.files: list[str] = []

    def make_env(self) -> Any:
        """Build the scene."""
        return ManagerBasedRLEnv(self.config)

    def attach(self, env: Any) -> TaskSpec:
        """Reset the new environment, find simgate's terms in it, and return the task's spec."""
        env.reset()
        self._env = env
        self._reader = StateReader.of(env)
        self._draws_term: ApplyDraws = env.event_manager.get_term_cfg("draws").func
        return self._reader.task.spec

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Queue the draws for the reset event, and have Isaac Lab reset the slots."""
        self._draws_term.queue(slots.tolist(), draws)
        self._env.reset(env_ids=as_ids(slots.tolist(), self._env))

    def change(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Change the slots' physical faults in mid-episode."""
        self._draws_term.change(slots.tolist(), draws)

    def step(self, slots: Ints, actions: Any) -> None:
        """Step every environment, whether or not it is among the slots."""
        self._env.step(actions)

    def read(self, slots: Ints) -> Tick:
        """Return the slots' current tick."""
        return self._reader.read(slots)

    def render(self, slots: Ints) -> list[Shot]:
        """Return what each slot's camera sees."""
        return take_shots(self._env, slots)
