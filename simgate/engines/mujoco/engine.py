"""Any task on MuJoCo, as a batch of environments.

Each episode is a world: its own copy of the model, under its own faults. A task is written either as a class for one
episode, or as functions over the whole batch. A stepper calls it in the way that it was written.
"""

from collections.abc import Sequence
from typing import Protocol

import mujoco
import numpy as np

from simgate.arrays import Bools, Floats, Ints
from simgate.engines.batched_task import load_batched
from simgate.engines.mujoco.batched_stepper import BatchedStepper
from simgate.engines.mujoco.cameras import Cameras
from simgate.engines.mujoco.class_stepper import ClassStepper
from simgate.engines.mujoco.simulation import Simulation
from simgate.engines.probing import Extremes
from simgate.engines.slot_errors import SlotErrors
from simgate.faults.base import CAMERA, Draw, Structure
from simgate.faults.images import Shot
from simgate.tasks.batched_env import Tick
from simgate.tasks.optics import FAR_M
from simgate.tasks.source import TaskSource
from simgate.tasks.spec import TaskSpec


class MujocoStepper(Protocol):
    spec: TaskSpec
    size: int
    files: list[str]
    cameras: Cameras
    worlds: dict[int, Simulation]
    """By slot."""

    def start(self, slot: int, draw: Draw) -> None: ...

    def take(self, slots: Ints, errors: SlotErrors) -> None:
        """Get ready to read the slots that have just started."""

    def change(self, slot: int, draw: Draw) -> None: ...

    def step(self, slots: Ints, actions: Floats, errors: SlotErrors, extremes: Extremes) -> None: ...

    def read(self, slots: Ints, errors: SlotErrors, extremes: Extremes) -> Tick: ...

    def posed(self, slot: int, state: Floats | None = None) -> mujoco.MjData:
        """Return data with the poses of a slot's bodies and cameras: as they are, or in a state from a frame."""

    def audience(self, slot: int) -> mujoco.MjvCamera:
        """Return the camera that a video is taken from, for the state that was last posed."""


class MujocoBatchedEnv:
    def __init__(self, stepper: MujocoStepper) -> None:
        self.stepper = stepper
        self.spec = stepper.spec
        self.size = stepper.size
        self.files = stepper.files
        self.notes: list[str] = []
        self._errors = SlotErrors()
        self._extremes = Extremes()

    @classmethod
    def open(cls, source: TaskSource, size: int, structure: Structure) -> "MujocoBatchedEnv":
        if source.is_batched:
            return cls(BatchedStepper(load_batched(source, structure), size))
        return cls(ClassStepper(source, size, structure))

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        self._errors.forget(slots)
        self._extremes.reset(slots.tolist(), draws)
        self._errors.call_for_each(self._start, slots, draws)
        self.stepper.take(slots, self._errors)

    def _start(self, slot: int, draw: Draw) -> None:
        if slot in self.stepper.worlds:
            self.stepper.worlds[slot].close()
        self.stepper.start(slot, draw)

    def change(self, slots: Ints, draws: Sequence[Draw]) -> None:
        self._errors.call_for_each(self.stepper.change, slots, draws)

    def step(self, slots: Ints, actions: Floats) -> None:
        self.stepper.step(slots, actions, self._errors, self._extremes)

    def read(self, slots: Ints) -> Tick:
        return self.stepper.read(slots, self._errors, self._extremes)

    def render(self, slots: Ints, masks: Bools) -> list[Shot]:
        stepper = self.stepper
        return [
            stepper.cameras.shot(stepper.worlds[slot], stepper.posed(slot), CAMERA, masked, FAR_M, self.spec.image_px)
            for slot, masked in zip(slots.tolist(), np.asarray(masks).tolist(), strict=True)
        ]

    def survey(self, slot: int, view: str) -> Shot:
        return self.stepper.cameras.survey(self.stepper.worlds[slot], self.stepper.posed(slot), view)

    def close(self) -> None:
        for world in self.stepper.worlds.values():
            world.close()
        self.stepper.cameras.close()
