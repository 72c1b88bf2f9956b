"""A registered Isaac Lab task as a batch of environments."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import gymnasium
import numpy as np
import torch

from simgate.arrays import Bools, Floats, Ints
from simgate.faults.base import Draw
from simgate.faults.images import Shot
from simgate.rollout.probing import Extremes
from simgate.tasks.scene import BuiltinTask
from simgate.tasks.seam import Frame

from . import GYM_IDS
from .camera import shots
from .config import configure
from .draws import ApplyDraws
from .launch import launched
from .solver import note_extremes
from .state import Reader, as_tensor


class IsaacEnvs:
    def __init__(self, task: BuiltinTask, size: int) -> None:
        self.spec, self.size = task.spec, size
        gym_id, config = GYM_IDS[task.spec.name], configure(task)
        config.scene.num_envs = size
        with ExitStack() as stack:
            stack.enter_context(launched(config))
            self.env = gymnasium.make(gym_id, cfg=config).unwrapped
            stack.callback(self.env.close)
            self.env.reset()
            self._running = stack.pop_all()
        self._reader, self._extremes = Reader.of(self.env), Extremes()
        self._draws: ApplyDraws = self.env.event_manager.get_term_cfg("draws").func

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        self._extremes.reset(slots.tolist(), draws)
        self._draws.next.update(zip(slots.tolist(), draws, strict=True))
        self.env.reset(env_ids=torch.as_tensor(slots, dtype=torch.int32, device=self.env.device))

    def change(self, slots: Ints, draws: Sequence[Draw]) -> None:
        self._draws.change(slots.tolist(), draws)

    def step(self, slots: Ints, actions: Floats) -> None:
        everyone = np.tile(self.spec.actions.rest, (self.size, 1))
        everyone[slots] = actions
        self.env.step(as_tensor(everyone, self.env))
        note_extremes(self.env, self._extremes, slots.tolist())

    def read(self, slots: Ints) -> Frame:
        return replace(self._reader.part(slots), extremes=self._extremes)

    def render(self, slots: Ints, masks: Bools) -> list[Shot]:
        return shots(self.env, slots)

    def close(self) -> None:
        self._running.close()
