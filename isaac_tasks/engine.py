"""Any task on Isaac Lab, as a batch of environments.

A task is either registered with Isaac Lab by its team, or is a batched task whose scene simgate builds. A stepper calls
it in the way that it was written. Both get their physical faults from `SceneFaults`.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from simgate.arrays import Bools, Floats, Ints
from simgate.engines.probing import Extremes
from simgate.errors import InputError
from simgate.faults.base import Draw, Structure
from simgate.faults.images import Shot
from simgate.faults.on_mujoco import MujocoFault
from simgate.tasks.batched_env import Tick
from simgate.tasks.source import TaskSource
from simgate.tasks.spec import TaskSpec

from .kernels import skip_gradient_kernels
from .launch import launched, start_app
from .solver import note_extremes


class IsaacStepper(Protocol):
    config: Any
    notes: list[str]
    files: list[str]

    def make_env(self) -> Any: ...

    def attach(self, env: Any) -> TaskSpec:
        """Take over an environment that has just been made."""

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None: ...

    def change(self, slots: Ints, draws: Sequence[Draw]) -> None: ...

    def step(self, slots: Ints, actions: Any) -> None:
        """`actions` is a tensor with a row for every environment."""

    def read(self, slots: Ints) -> Tick: ...

    def render(self, slots: Ints) -> list[Shot]: ...


class IsaacBatchedEnv:
    def __init__(self, source: TaskSource, size: int, structure: Structure) -> None:
        start_app()
        skip_gradient_kernels()
        # Isaac Lab can be imported only now.
        from .batched_stepper import IsaacBatchedStepper
        from .registered_stepper import RegisteredStepper

        self._stepper: IsaacStepper = (IsaacBatchedStepper if source.is_batched else RegisteredStepper)(
            source, size, structure
        )
        with ExitStack() as stack:
            stack.enter_context(launched(self._stepper.config))
            self.env = self._stepper.make_env()
            stack.callback(self.env.close)
            self.spec = self._stepper.attach(self.env)
            self._running = stack.pop_all()
        self.size = size
        self.notes = self._stepper.notes
        self.files = self._stepper.files
        self._extremes = Extremes()

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        for name in {fault.name for draw in draws for fault in (*draw.faults, *draw.waiting)}:
            if issubclass(self.spec.faults[name], MujocoFault):
                raise InputError(f"The fault {name} runs only on MuJoCo.")
        self._extremes.reset(slots.tolist(), draws)
        self._stepper.reset(slots, draws)

    def change(self, slots: Ints, draws: Sequence[Draw]) -> None:
        self._stepper.change(slots, draws)

    def step(self, slots: Ints, actions: Floats) -> None:
        import torch

        everyone = np.tile(self.spec.actions.rest, (self.size, 1))
        everyone[slots] = actions
        self._stepper.step(slots, torch.as_tensor(everyone, dtype=torch.float32, device=self.env.device))
        note_extremes(self.env, self._extremes, slots.tolist())

    def read(self, slots: Ints) -> Tick:
        return replace(self._stepper.read(slots), extremes=self._extremes)

    def render(self, slots: Ints, masks: Bools) -> list[Shot]:
        return self._stepper.render(slots)

    def close(self) -> None:
        self._running.close()
