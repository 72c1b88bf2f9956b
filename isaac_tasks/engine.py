"""Run any task on Isaac Lab as a `BatchedEnv`.

A task is either registered with Isaac Lab by its team, or is a batched task whose scene simgate builds. Each sort has a
stepper, which calls the task in the way that it was written. Both get their physical faults from `IsaacFaultWriter`.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from simgate.arrays import Bools, Floats, Ints
from simgate.engines.probing import ProbeExtremes
from simgate.errors import InputError
from simgate.faults.base import Draw, Structure
from simgate.faults.images import Shot
from simgate.faults.on_mujoco import MujocoFault
from simgate.tasks.batched_env import Tick
from simgate.tasks.source import TaskSource
from simgate.tasks.spec import TaskSpec

from .kernels import skip_gradient_kernels
from .launch import launched, start_app
from .solver import record_extremes


class IsaacStepper(Protocol):
    """What `IsaacBatchedEnv` needs from one sort of task."""

    config: Any
    """Isaac Lab's configuration of the environment."""
    notes: list[str]
    """What simgate changed in the task, to be listed in a decision."""
    files: list[str]
    """The local asset files that the scene is made from."""

    def make_env(self) -> Any:
        """Build Isaac Lab's environment from `config`."""

    def attach(self, env: Any) -> TaskSpec:
        """Take over an environment that has just been made, and return the task's spec."""

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Start an episode in each slot, with its draw's start state and physical faults."""

    def change(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Change the slots' physical faults in mid-episode."""

    def step(self, slots: Ints, actions: Any) -> None:
        """Advance by one tick. `actions` is a tensor with a row for every environment, in use or not."""

    def read(self, slots: Ints) -> Tick:
        """Return the slots' current tick."""

    def render(self, slots: Ints) -> list[Shot]:
        """Return what each slot's camera sees."""


class IsaacBatchedEnv:
    """A `BatchedEnv` in which each slot is one of Isaac Lab's environments."""

    def __init__(self, source: TaskSource, size: int, structure: Structure) -> None:
        start_app()
        skip_gradient_kernels()
        # Isaac Lab can be imported only after those two calls.
        from .batched_stepper import IsaacBatchedStepper
        from .registered_stepper import RegisteredStepper

        stepper_class = IsaacBatchedStepper if source.is_batched else RegisteredStepper
        self._stepper: IsaacStepper = stepper_class(source, size, structure)
        with ExitStack() as stack:
            stack.enter_context(launched(self._stepper.config))
            self.env = self._stepper.make_env()
            stack.callback(self.env.close)
            self.spec = self._stepper.attach(self.env)
            self._resources = stack.pop_all()  # Nothing failed, so all stays open until `close`.
        self.size = size
        self.notes = self._stepper.notes
        self.files = self._stepper.files
        self._extremes = ProbeExtremes()

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Start an episode in each slot. Refuse a draw with a fault that needs MuJoCo's own model."""
        fault_names = {fault.name for draw in draws for fault in (*draw.faults, *draw.waiting)}
        for name in fault_names:
            if issubclass(self.spec.faults[name], MujocoFault):
                raise InputError(f"The fault {name} runs only on MuJoCo.")
        self._extremes.reset(slots.tolist(), draws)
        self._stepper.reset(slots, draws)

    def change(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Change the slots' physical faults in mid-episode."""
        self._stepper.change(slots, draws)

    def step(self, slots: Ints, actions: Floats) -> None:
        """Advance by one tick. Isaac Lab steps every environment, so those not in `slots` get the resting action."""
        import torch

        all_actions = np.tile(self.spec.actions.rest, (self.size, 1))
        all_actions[slots] = actions
        self._stepper.step(slots, torch.as_tensor(all_actions, dtype=torch.float32, device=self.env.device))
        record_extremes(self.env, self._extremes, slots.tolist())

    def read(self, slots: Ints) -> Tick:
        """Return the slots' current tick."""
        return replace(self._stepper.read(slots), extremes=self._extremes)

    def render(self, slots: Ints, masks: Bools) -> list[Shot]:
        """Return what each slot's camera sees. Every shot has its masks, whatever `masks` asks for."""
        return self._stepper.render(slots)

    def close(self) -> None:
        """Close the environment, and stop its back ends."""
        self._resources.close()
