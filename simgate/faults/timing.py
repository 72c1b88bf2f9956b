"""Observations and commands that come late, or not at all."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from simgate.arrays import Floats, Ints
from simgate.faults.base import ActsOn, Category, Quantity, SignalFault
from simgate.faults.sensing import SensorDropout
from simgate.workspace.registration import register_fault
from simgate.workspace.versions import Version


@register_fault
class CommandLatency(SignalFault):
    """Actions reach the robot late.

    Within a control tick, the robot gets the time-weighted mean of the two actions that would have been in force. A
    discrete action comes at the next whole tick.
    """

    name = "command_latency"
    version = Version(1)
    category: ClassVar[Category] = "timing"
    acts_on: ClassVar[ActsOn] = "action"
    quantities: ClassVar = {"seconds": Quantity("The delay", 0.0, 2.0, measured="delay_s")}

    def allocate(self) -> None:
        self._sent = np.zeros((self.slots, self.ticks + 1, len(self.rest)))
        self._sent[:, 0] = self.rest
        self._delay = np.zeros((self.slots, self.ticks))
        """In ticks."""

    def reset(self, slot: int, values: Mapping[str, float], rng: np.random.Generator) -> None:
        self._delay[slot] = round(values["seconds"] / self.period_s, 9)

    def apply(self, slots: Ints, ticks: Ints, since: Ints, signal: Floats) -> Floats:
        self._sent[slots, ticks + 1] = signal
        delay = self._delay[slots, ticks]
        whole, fraction = np.divmod(np.ceil(delay) if self.discrete else delay, 1.0)
        index, first = ticks + 1 - whole.astype(np.intp), int(self.acts_on == "observation")
        newer, older = self._sent[slots, np.maximum(index, first)], self._sent[slots, np.maximum(index - 1, first)]
        late: Floats = newer + fraction[:, None] * (older - newer)
        return late


@register_fault
class ObservationLatency(CommandLatency):
    """One observation reaches the policy late. Until then, it sees the episode's first."""

    name = "observation_latency"
    version = Version(1)
    ages = True
    acts_on = "observation"
    quantities: ClassVar = {"seconds": Quantity("The delay", 0.0, 2.0)}


@register_fault
class GripperDelay(CommandLatency):
    """The gripper opens and closes late, while the arm is on time."""

    name = "gripper_delay"
    version = Version(1)
    category = "actuation"
    acts_on = "gripper"
    quantities: ClassVar = {"seconds": Quantity("The delay", 0.0, 2.0)}


@register_fault
class Jitter(CommandLatency):
    """The delay of the actions changes from tick to tick, evenly between none and the most."""

    name = "jitter"
    version = Version(1)
    quantities: ClassVar = {"seconds": Quantity("The longest delay", 0.0, 2.0)}

    def reset(self, slot: int, values: Mapping[str, float], rng: np.random.Generator) -> None:
        self._delay[slot] = rng.random(self.ticks) * values["seconds"] / self.period_s


@register_fault
class LostCommands(SensorDropout):
    """Actions do not reach the robot for a while, again and again. It goes on with the last one that did."""

    name = "lost_commands"
    version = Version(1)
    category = "timing"
    acts_on = "action"
    quantities: ClassVar = {
        "share": Quantity("The share of the actions that are lost", 0.0, 1.0),
        "seconds": Quantity("The length of one gap, rounded to whole control ticks", 0.001, 60.0, harsher="either"),
    }
