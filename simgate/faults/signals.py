"""Faults on what the policy sees and on what it commands."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from simgate.arrays import Floats, Ints
from simgate.faults.base import Quantity, SignalFault


class SensorNoise(SignalFault):
    """White Gaussian noise on one observation."""

    name = "sensor_noise"
    acts_on = "observation"
    quantities: ClassVar = {
        "std": Quantity(
            "Standard deviation, in the observation's unit", 0.0, 10.0, measured="noise", measured_on="joint_pos"
        )
    }

    def _allocate(self) -> None:
        self._noise = np.zeros((self._slots, self._ticks, len(self._rest)))

    def reset(self, slot: int, values: Mapping[str, float], rng: np.random.Generator) -> None:
        self._noise[slot] = values["std"] * rng.standard_normal(self._noise.shape[1:])

    def apply(self, slots: Ints, ticks: Ints, signal: Floats) -> Floats:
        return signal + self._noise[slots, ticks]


class SensorDropout(SignalFault):
    """One observation stops arriving for a while, again and again. The policy sees the last value that came."""

    name = "sensor_dropout"
    acts_on = "observation"
    quantities: ClassVar = {
        "share": Quantity("The share of the time with no reading", 0.0, 1.0),
        "seconds": Quantity("The length of one gap, rounded to whole control ticks", 0.001, 60.0),
    }

    def _allocate(self) -> None:
        self._lost = np.zeros((self._slots, self._ticks), dtype=bool)
        self._last = np.zeros((self._slots, len(self._rest)))

    def reset(self, slot: int, values: Mapping[str, float], rng: np.random.Generator) -> None:
        gap = max(1, round(values["seconds"] / self._period_s))
        spans = (np.arange(self._ticks) + rng.integers(gap)) // gap
        self._lost[slot] = (rng.random(spans[-1] + 1) < values["share"])[spans]
        self._lost[slot, 0] = False  # An episode starts with a reading.

    def apply(self, slots: Ints, ticks: Ints, signal: Floats) -> Floats:
        seen = np.where(self._lost[slots, ticks, None], self._last[slots], signal)
        self._last[slots] = seen
        return seen


class CommandLatency(SignalFault):
    """Actions reach the robot late.

    Within a control tick, the robot gets the time-weighted mean of the two actions that would have been in force.
    """

    name = "command_latency"
    acts_on = "action"
    quantities: ClassVar = {"seconds": Quantity("The delay", 0.0, 2.0, measured="delay_s")}

    def _allocate(self) -> None:
        self._sent = np.zeros((self._slots, self._ticks + 1, len(self._rest)))
        self._sent[:, 0] = self._rest
        self._whole = np.zeros(self._slots, dtype=np.intp)
        self._fraction = np.zeros((self._slots, 1))

    def reset(self, slot: int, values: Mapping[str, float], rng: np.random.Generator) -> None:
        self._whole[slot], self._fraction[slot] = divmod(round(values["seconds"] / self._period_s, 9), 1.0)

    def apply(self, slots: Ints, ticks: Ints, signal: Floats) -> Floats:
        self._sent[slots, ticks + 1] = signal
        index = ticks + 1 - self._whole[slots]
        newer, older = self._sent[slots, np.maximum(index, 0)], self._sent[slots, np.maximum(index - 1, 0)]
        late: Floats = newer + self._fraction[slots] * (older - newer)
        return late
