"""Faults that make observations and commands come late, or not at all."""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from simgate.arrays import Floats, Ints
from simgate.faults.base import ActsOn, Category, Quantity, SignalFault
from simgate.faults.sensing import SensorDropout
from simgate.system.devices import device_of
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
    quantities: ClassVar = {"seconds": Quantity("The delay of the actions", 0.0, 2.0, measured="delay_s")}

    @classmethod
    def longest_delay_s(cls, values: Mapping[str, float]) -> float:
        return values["seconds"]

    def allocate(self) -> None:
        # Entry 0 of a slot's history is the signal at rest, and entry t + 1 is the signal at tick t. The entries go
        # round a ring that is just long enough for the longest delay.
        longest_ticks = math.ceil(self.quantities["seconds"].high / self.period_s)
        self._ring_length = min(self.ticks, longest_ticks + 2) + 1
        self._history = np.zeros((self.slots, self._ring_length, len(self.rest)))
        self._delay_ticks = np.zeros(self.slots)

    def reset(self, slot: int, values: Mapping[str, float], rng: np.random.Generator) -> None:
        self._history[slot, 0] = self.rest
        # The rounding keeps a delay of whole ticks whole, despite the error of the division.
        self._delay_ticks[slot] = round(values["seconds"] / self.period_s, 9)

    def _current_delay_ticks(self, slots: Ints, ticks: Ints) -> Floats:
        return self._delay_ticks[slots]

    def apply(self, slots: Ints, ticks: Ints, since: Ints, signal: Floats) -> Floats:
        device = device_of(signal)
        self._history[slots, (ticks + 1) % self._ring_length] = signal
        delay_ticks = self._current_delay_ticks(slots, ticks)
        if self.discrete:
            delay_ticks = device.xp.ceil(delay_ticks)
        whole_ticks = device.cast(delay_ticks, np.intp)
        fraction = delay_ticks - whole_ticks
        index = ticks + 1 - whole_ticks

        # Until the first value arrives, an action is at rest and an observation is the episode's first.
        earliest = 1 if self.acts_on == "observation" else 0
        newer = self._history[slots, index.clip(min=earliest) % self._ring_length]
        older = self._history[slots, (index - 1).clip(min=earliest) % self._ring_length]
        delayed: Floats = newer + fraction[:, None] * (older - newer)
        return delayed


@register_fault
class ObservationLatency(CommandLatency):
    """One observation or image reaches the policy late. Until the delay has passed, it sees the episode's first."""

    name = "observation_latency"
    version = Version(1)
    ages = True
    acts_on = "observation"
    quantities: ClassVar = {"seconds": Quantity("The delay of the observation", 0.0, 2.0)}


@register_fault
class GripperDelay(CommandLatency):
    """The gripper opens and closes late, while the arm is on time."""

    name = "gripper_delay"
    version = Version(1)
    category = "actuation"
    acts_on = "gripper"
    quantities: ClassVar = {"seconds": Quantity("The delay of the gripper's commands", 0.0, 2.0)}


@register_fault
class Jitter(CommandLatency):
    """Actions reach the robot with a delay that each control tick draws anew, uniformly from 0 to `seconds`."""

    name = "jitter"
    version = Version(1)
    quantities: ClassVar = {"seconds": Quantity("The longest delay", 0.0, 2.0)}

    def allocate(self) -> None:
        super().allocate()
        self._drawn_delay_ticks = np.zeros((self.slots, self.ticks))

    def reset(self, slot: int, values: Mapping[str, float], rng: np.random.Generator) -> None:
        super().reset(slot, values, rng)
        self._drawn_delay_ticks[slot] = rng.random(self.ticks) * values["seconds"] / self.period_s

    def _current_delay_ticks(self, slots: Ints, ticks: Ints) -> Floats:
        return self._drawn_delay_ticks[slots, ticks]


@register_fault
class LostCommands(SensorDropout):
    """Actions are lost in gaps at random times. During a gap, the robot goes on with the last action that arrived."""

    name = "lost_commands"
    version = Version(1)
    category = "timing"
    acts_on = "action"
    quantities: ClassVar = {
        "share": Quantity("The share of the actions that are lost", 0.0, 1.0),
        "seconds": Quantity("The length of one gap, rounded to whole control ticks", 0.001, 60.0, harsher="either"),
    }
