"""Faults on what the policy sees."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from simgate.arrays import Floats, Ints
from simgate.faults.base import Category, Quantity, SignalFault
from simgate.workspace.registration import register_fault
from simgate.workspace.versions import Version


@register_fault
class SensorNoise(SignalFault):
    """White Gaussian noise on one observation."""

    name = "sensor_noise"
    version = Version(1)
    category = "sensing"
    quantities: ClassVar = {
        "std": Quantity(
            "Standard deviation, in the observation's unit", 0.0, 1e4, measured="noise", measured_on="joint_pos"
        )
    }

    def allocate(self) -> None:
        self._noise = np.zeros((self.slots, self.ticks, len(self.rest)))

    def reset(self, slot: int, values: Mapping[str, float], rng: np.random.Generator) -> None:
        self._noise[slot] = values["std"] * rng.standard_normal(self._noise.shape[1:])

    def apply(self, slots: Ints, ticks: Ints, since: Ints, signal: Floats) -> Floats:
        return signal + self._noise[slots, ticks]


AXIS = "axis"
_DIRECTION = {
    AXIS: Quantity(
        "The one value that is off, from 0. Without this, each episode draws a direction",
        0.0,
        1e6,
        required=False,
        harsher="either",
    ),
    "sign": Quantity("With `axis`: 1, or −1 where it reads too little", -1.0, 1.0, required=False, harsher="either"),
}


@register_fault
class SensorBias(SignalFault):
    """One observation is off by a constant, along one of its axes or in a direction that each episode draws."""

    name = "sensor_bias"
    version = Version(1)
    category = "sensing"
    quantities: ClassVar = {
        "size": Quantity("The length of the error, in the observation's unit", 0.0, 1e4),
        **_DIRECTION,
    }

    def allocate(self) -> None:
        self._error = np.zeros((self.slots, len(self.rest)))

    def reset(self, slot: int, values: Mapping[str, float], rng: np.random.Generator) -> None:
        size = values[next(iter(self.quantities))]
        direction = rng.standard_normal(len(self.rest))
        if AXIS in values:
            direction = (np.arange(len(direction)) == round(values[AXIS])) * np.copysign(1.0, values.get("sign", 1.0))
        self._error[slot] = size * direction / np.linalg.norm(direction)

    def apply(self, slots: Ints, ticks: Ints, since: Ints, signal: Floats) -> Floats:
        return signal + self._error[slots]


@register_fault
class CalibrationDrift(SensorBias):
    """One observation's error grows from the onset. Its direction is as a bias's."""

    name = "calibration_drift"
    version = Version(1)
    quantities: ClassVar = {
        "per_s": Quantity("The growth of the error, in the observation's unit a second", 0.0, 1e4),
        **_DIRECTION,
    }

    def apply(self, slots: Ints, ticks: Ints, since: Ints, signal: Floats) -> Floats:
        return signal + self._error[slots] * (since[:, None] * self.period_s)


@register_fault
class Quantisation(SignalFault):
    """One observation is rounded to whole steps."""

    name = "quantisation"
    version = Version(1)
    category = "sensing"
    quantities: ClassVar = {"step": Quantity("In the observation's unit", 1e-9, 1e4)}

    def allocate(self) -> None:
        self._step = np.ones((self.slots, 1))

    def reset(self, slot: int, values: Mapping[str, float], rng: np.random.Generator) -> None:
        self._step[slot] = values["step"]

    def apply(self, slots: Ints, ticks: Ints, since: Ints, signal: Floats) -> Floats:
        return np.round(signal / self._step[slots]) * self._step[slots]


@register_fault
class SensorDropout(SignalFault):
    """One observation stops arriving for a while, again and again. The policy sees the last value that came."""

    name = "sensor_dropout"
    version = Version(1)
    category: ClassVar[Category] = "sensing"
    ages = True
    quantities: ClassVar = {
        "share": Quantity("The share of the time with no reading", 0.0, 1.0),
        "seconds": Quantity("The length of one gap, rounded to whole control ticks", 0.001, 60.0, harsher="either"),
    }

    def allocate(self) -> None:
        self._lost = np.zeros((self.slots, self.ticks), dtype=bool)
        self._last = np.zeros((self.slots, len(self.rest)))

    def reset(self, slot: int, values: Mapping[str, float], rng: np.random.Generator) -> None:
        gap = max(1, round(values["seconds"] / self.period_s))
        spans = (np.arange(self.ticks) + rng.integers(gap)) // gap
        self._lost[slot] = (rng.random(spans[-1] + 1) < values["share"])[spans]
        self._lost[slot, 0] &= self.acts_on != "observation"  # An episode starts with a reading.
        self._last[slot] = self.rest

    def apply(self, slots: Ints, ticks: Ints, since: Ints, signal: Floats) -> Floats:
        seen = np.where((self._lost[slots, ticks] & (since >= 0))[:, None], self._last[slots], signal)
        self._last[slots] = seen
        return seen


@register_fault
class SensorFrozen(SignalFault):
    """One observation keeps the value that it had at the onset."""

    name = "sensor_frozen"
    version = Version(1)
    category = "sensing"
    ages = True
    quantities: ClassVar = {}

    def allocate(self) -> None:
        self._held = np.zeros((self.slots, len(self.rest)))

    def reset(self, slot: int, values: Mapping[str, float], rng: np.random.Generator) -> None:
        self._held[slot] = self.rest

    def apply(self, slots: Ints, ticks: Ints, since: Ints, signal: Floats) -> Floats:
        held = self._held[slots] = np.where(since[:, None] > 0, self._held[slots], signal)
        return held
