"""A fault that works on a MuJoCo model directly, for what no value of the scene can say."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from simgate.arrays import Ints
from simgate.faults.base import Category, PhysicalFault, Setup


class MujocoFault(PhysicalFault):
    """Acts before each physics step while it is in force. Each episode has its own instance.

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
        self.model = model
        self.data = data
        self.body = body
        """The id of the target's body, or None where the target is no body."""
        self.actuators = actuators
        """The ids of the target's actuators."""
        self.values = values
        self.rng = rng
        """This fault's own stream, which follows the episode's seed."""

    @staticmethod
    def apply(setup: Setup, target: str, values: Mapping[str, float], rng: np.random.Generator) -> None:
        """It changes no value of the scene."""

    def begin(self) -> None:
        """Called at the onset, before the first `before_step`."""

    @abstractmethod
    def before_step(self) -> None:
        """Add to `data.xfrc_applied` or `data.qfrc_applied`, change `data.ctrl`, or write to the model.

        Those three arrays are put back after the step, so nothing builds up.
        """

    def end(self) -> None:
        """Called when its `duration_s` is over. Undo here what it has written to the model."""
