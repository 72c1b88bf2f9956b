"""The base class of faults that act on a MuJoCo model directly, for effects that no field of `Setup` describes."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from simgate.arrays import Ints
from simgate.faults.base import Category, PhysicalFault
from simgate.faults.scene_setup import Setup


class MujocoFault(PhysicalFault):
    """A fault that acts on a MuJoCo model before each physics step. Each episode has its own instance.

    Its target is a body that `push` can act on. With `targets_as = "weak_gain"`, it is a group of actuators.
    """

    category: ClassVar[Category] = "physics"
    targets_as = "push"

    def __init__(
        self,
        model: Any,
        data: Any,
        body: int | None,
        actuators: Ints,
        values: Mapping[str, float],
        rng: np.random.Generator,
    ) -> None:
        """Bind the fault to one episode's simulation."""
        self.model = model
        """The episode's `mujoco.MjModel`."""
        self.data = data
        """The episode's `mujoco.MjData`."""
        self.body = body
        """The id of the target's body, or None if the target is not a body."""
        self.actuators = actuators
        """The ids of the target's actuators, (actuators,)."""
        self.values = values
        """The values that the episode drew, by the keys of `quantities`."""
        self.rng = rng
        """This fault's random stream, from the episode's seed. Draw from no other, or episodes will not repeat."""

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        """Leave `setup` as it is, since this fault acts in `before_step`."""

    def begin(self) -> None:
        """Prepare at the onset, before the first `before_step`. By default, do nothing."""

    @abstractmethod
    def before_step(self) -> None:
        """Add to `data.xfrc_applied` or `data.qfrc_applied`, change `data.ctrl`, or write to the model.

        Those three arrays are restored after the step, so nothing builds up.
        """

    def end(self) -> None:
        """Undo what the fault has written to the model. This is called when its `duration_s` is over."""
