"""Run a batched task on Isaac Lab. Its manager terms call the same functions that they call for a learner."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
from isaaclab.envs import ManagerBasedRLEnv

from simgate.arrays import Bools, Floats, Ints
from simgate.engines.probing import ProbeExtremes
from simgate.faults.base import Draw, Structure
from simgate.faults.images import Shot
from simgate.tasks.batched_env import Tick
from simgate.tasks.source import TaskSource

from ..launch import launched
from ..physical.writer import refuse_mujoco_faults
from ..solver import current_extremes
from ..tensors import as_ids, as_numpy, as_tensor
from .camera import take_shots
from .config import configure
from .draws import ApplyDraws
from .state import StateReader


class IsaacBatchedEnv:
    """A `BatchedEnv` for a batched task, whose scene simgate builds."""

    def __init__(self, source: TaskSource, size: int, structure: Structure) -> None:
        config = configure(source, structure)
        config.scene.num_envs = size
        with ExitStack() as stack:
            stack.enter_context(launched(config))
            self.env = ManagerBasedRLEnv(config)
            stack.callback(self.env.close)
            self.env.reset()
            self._reader = StateReader.of(self.env)
            self._resources = stack.pop_all()  # Nothing failed, so all stays open until `close`.
        self.spec = self._reader.task.spec
        self.size = size
        self._draws_term: ApplyDraws = self.env.event_manager.get_term_cfg("draws").func
        self._extremes = ProbeExtremes()

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Queue the draws for the reset event, and have Isaac Lab reset the slots."""
        refuse_mujoco_faults(self.spec, draws)
        self._extremes.reset(slots.tolist(), draws)
        self._draws_term.queue(slots.tolist(), draws)
        self.env.reset(env_ids=as_ids(slots.tolist(), self.env))

    def change(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Change the slots' physical faults in mid-episode."""
        self._draws_term.change(slots.tolist(), draws)

    def step(self, slots: Ints, actions: Floats) -> None:
        """Advance by one tick. Isaac Lab steps every environment, so those not in `slots` get the resting action."""
        all_actions = np.tile(self.spec.actions.rest, (self.size, 1))
        all_actions[slots] = actions
        self.env.step(as_tensor(all_actions, self.env))
        watched_slots = self._extremes.keys() & set(slots.tolist())
        if watched_slots:
            extremes = as_numpy(current_extremes(self.env))
            for slot in watched_slots:
                self._extremes.record(slot, *extremes[slot])

    def read(self, slots: Ints) -> Tick:
        """Return the slots' current tick."""
        return replace(self._reader.read(slots), extremes=self._extremes)

    def render(self, slots: Ints, masks: Bools) -> list[Shot]:
        """Return what each slot's camera sees. Every shot has its masks, whatever `masks` asks for."""
        return take_shots(self.env, slots)

    def close(self) -> None:
        """Close the environment, and stop its back ends."""
        self._resources.close()
