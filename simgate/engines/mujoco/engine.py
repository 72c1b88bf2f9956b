"""Run any task on MuJoCo as a batch of environments.

Each episode has a `Simulation`: its own copy of the model, under its own faults. A task is written either as a class
for one episode, or as functions over the whole batch. There is a stepper for each of the two.
"""

from collections.abc import Sequence
from typing import Protocol

import mujoco
import numpy as np

from simgate.arrays import Bools, Floats, Ints
from simgate.engines.batched_task import load_batched_task
from simgate.engines.mujoco.batched_stepper import BatchedStepper
from simgate.engines.mujoco.cameras import Cameras
from simgate.engines.mujoco.class_stepper import ClassStepper
from simgate.engines.mujoco.simulation import Simulation
from simgate.engines.probing import ProbeExtremes
from simgate.engines.slot_errors import SlotErrors
from simgate.faults.base import CAMERA, Draw, Structure
from simgate.faults.images import Shot
from simgate.tasks.batched_env import Tick
from simgate.tasks.optics import MAX_DEPTH_M
from simgate.tasks.source import TaskSource
from simgate.tasks.spec import TaskSpec


class MujocoStepper(Protocol):
    """The part of the engine that depends on how a task is written."""

    spec: TaskSpec
    size: int
    files: list[str]
    """The files that the model was made from."""
    cameras: Cameras
    simulations: dict[int, Simulation]
    """The simulation of each slot that has been started."""

    def start(self, slot: int, draw: Draw) -> None:
        """Begin an episode in the slot."""

    def prepare_read(self, slots: Ints, errors: SlotErrors) -> None:
        """Get ready to read the slots that have just started."""

    def change(self, slot: int, draw: Draw) -> None:
        """Give a running episode the physical faults of another draw."""

    def step(self, slots: Ints, actions: Floats, errors: SlotErrors, extremes: ProbeExtremes) -> None:
        """Advance the slots by one control tick, and add to `errors` and `extremes`."""

    def read(self, slots: Ints, errors: SlotErrors, extremes: ProbeExtremes) -> Tick:
        """Return the slots' latest tick."""

    def posed_data(self, slot: int, state: Floats | None = None) -> mujoco.MjData:
        """Return data with the poses of a slot's bodies and cameras: as they are, or as in a row of `Tick.state`."""

    def video_camera(self, slot: int) -> mujoco.MjvCamera:
        """Return the camera that a video is taken from, for the state that was last posed."""


class MujocoBatchedEnv:
    """A `BatchedEnv` on MuJoCo."""

    def __init__(self, stepper: MujocoStepper) -> None:
        self.stepper = stepper
        self.spec = stepper.spec
        self.size = stepper.size
        self.files = stepper.files
        self.notes: list[str] = []
        self._errors = SlotErrors()
        self._extremes = ProbeExtremes()

    @classmethod
    def open(cls, source: TaskSource, size: int, structure: Structure) -> "MujocoBatchedEnv":
        """Open a task with the stepper that suits it."""
        if source.is_batched:
            return cls(BatchedStepper(load_batched_task(source, structure), size))
        return cls(ClassStepper(source, size, structure))

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        self._errors.forget(slots)
        self._extremes.reset(slots.tolist(), draws)
        self._errors.call_for_each(self._start, slots, draws)
        self.stepper.prepare_read(slots, self._errors)

    def _start(self, slot: int, draw: Draw) -> None:
        if slot in self.stepper.simulations:
            self.stepper.simulations[slot].close()
        self.stepper.start(slot, draw)

    def change(self, slots: Ints, draws: Sequence[Draw]) -> None:
        self._errors.call_for_each(self.stepper.change, slots, draws)

    def step(self, slots: Ints, actions: Floats) -> None:
        self.stepper.step(slots, actions, self._errors, self._extremes)

    def read(self, slots: Ints) -> Tick:
        return self.stepper.read(slots, self._errors, self._extremes)

    def render(self, slots: Ints, masks: Bools) -> list[Shot]:
        stepper = self.stepper
        shots = []
        for slot, masked in zip(slots.tolist(), np.asarray(masks).tolist(), strict=True):
            data = stepper.posed_data(slot)
            shots.append(
                stepper.cameras.shot(stepper.simulations[slot], data, CAMERA, masked, MAX_DEPTH_M, self.spec.image_px)
            )
        return shots

    def survey(self, slot: int, view: str) -> Shot:
        return self.stepper.cameras.survey(self.stepper.simulations[slot], self.stepper.posed_data(slot), view)

    def close(self) -> None:
        for simulation in self.stepper.simulations.values():
            simulation.close()
        self.stepper.cameras.close()
