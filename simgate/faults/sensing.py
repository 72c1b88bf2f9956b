"""Faults of the sensors, each of which acts on one observation."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from simgate.arrays import Floats, Ints
from simgate.faults.base import Category, Quantity, SignalFault
from simgate.system.devices import device_of
from simgate.workspace.registration import register_fault
from simgate.workspace.versions import Version


@register_fault
class SensorNoise(SignalFault):
    """One observation has white Gaussian noise on each of its values."""

    name = "sensor_noise"
    version = Version(1)
    category = "sensing"
    quantities: ClassVar = {
        "std": Quantity(
            "The standard deviation, in the observation's unit", 0.0, 1e4, measured="noise", measured_on="joint_pos"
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
        "The index, from 0, of the one value that is off. Without this, each episode draws a direction",
        0.0,
        1e6,
        required=False,
        harsher="either",
    ),
    "sign": Quantity(
        "With `axis`: 1 if that value reads too high, or −1 if it reads too low",
        -1.0,
        1.0,
        required=False,
        harsher="either",
    ),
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
    _size_key = "size"

    def allocate(self) -> None:
        self._error = np.zeros((self.slots, len(self.rest)))

    def reset(self, slot: int, values: Mapping[str, float], rng: np.random.Generator) -> None:
        size = values[self._size_key]
        width = len(self.rest)
        direction = rng.standard_normal(width)
        if AXIS in values:
            is_on_axis = np.arange(width) == round(values[AXIS])
            sign = np.copysign(1.0, values.get("sign", 1.0))
            direction = is_on_axis * sign
        self._error[slot] = size * direction / np.linalg.norm(direction)

    def apply(self, slots: Ints, ticks: Ints, since: Ints, signal: Floats) -> Floats:
        return signal + self._error[slots]


@register_fault
class CalibrationDrift(SensorBias):
    """One observation's error grows steadily from the onset, along one of its axes or in a drawn direction."""

    name = "calibration_drift"
    version = Version(1)
    quantities: ClassVar = {
        "per_s": Quantity("The growth of the error, in the observation's unit per second", 0.0, 1e4),
        **_DIRECTION,
    }
    _size_key = "per_s"

    def apply(self, slots: Ints, ticks: Ints, since: Ints, signal: Floats) -> Floats:
        elapsed_s = device_of(since).floats(since)[:, None] * self.period_s
        drifted: Floats = signal + self._error[slots] * elapsed_s
        return drifted


@register_fault
class Quantisation(SignalFault):
    """One observation is rounded to the nearest multiple of a step, as by a coarse encoder."""

    name = "quantisation"
    version = Version(1)
    category = "sensing"
    quantities: ClassVar = {"step": Quantity("The resolution, in the observation's unit", 1e-9, 1e4)}

    def allocate(self) -> None:
        self._step = np.ones((self.slots, 1))

    def reset(self, slot: int, values: Mapping[str, float], rng: np.random.Generator) -> None:
        self._step[slot] = values["step"]

    def apply(self, slots: Ints, ticks: Ints, since: Ints, signal: Floats) -> Floats:
        return (signal / self._step[slots]).round() * self._step[slots]


@register_fault
class SensorDropout(SignalFault):
    """One observation or image is lost in gaps at random times. In a gap, the policy sees the last that arrived."""

    name = "sensor_dropout"
    version = Version(1)
    category: ClassVar[Category] = "sensing"
    ages = True
    quantities: ClassVar = {
        "share": Quantity("The share of the time with no reading", 0.0, 1.0),
        "seconds": Quantity("The length of one gap, rounded to whole control ticks", 0.001, 60.0, harsher="either"),
    }

    @classmethod
    def longest_delay_s(cls, values: Mapping[str, float]) -> float:
        return 0.0

    def allocate(self) -> None:
        self._lost = np.zeros((self.slots, self.ticks), dtype=bool)
        self._last = np.zeros((self.slots, len(self.rest)))

    def reset(self, slot: int, values: Mapping[str, float], rng: np.random.Generator) -> None:
        # Cut the episode into spans of one gap's length, at a random phase, and lose each span by chance.
        gap_ticks = max(1, round(values["seconds"] / self.period_s))
        phase = rng.integers(gap_ticks)
        span_of_tick = (np.arange(self.ticks) + phase) // gap_ticks
        span_is_lost = rng.random(span_of_tick[-1] + 1) < values["share"]
        self._lost[slot] = span_is_lost[span_of_tick]
        if self.acts_on == "observation":
            self._lost[slot, 0] = False  # An episode starts with a reading.
        self._last[slot] = self.rest

    def apply(self, slots: Ints, ticks: Ints, since: Ints, signal: Floats) -> Floats:
        is_lost = self._lost[slots, ticks] & (since >= 0)
        received: Floats = device_of(signal).xp.where(is_lost[:, None], self._last[slots], signal)
        self._last[slots] = received
        return received


@register_fault
class SensorFrozen(SignalFault):
    """One observation or image keeps the value that it had at the onset."""

    name = "sensor_frozen"
    version = Version(1)
    category = "sensing"
    ages = True
    quantities: ClassVar = {}

    @classmethod
    def longest_delay_s(cls, values: Mapping[str, float]) -> float:
        return 0.0

    def allocate(self) -> None:
        self._frozen = np.zeros((self.slots, len(self.rest)))

    def reset(self, slot: int, values: Mapping[str, float], rng: np.random.Generator) -> None:
        self._frozen[slot] = self.rest

    def apply(self, slots: Ints, ticks: Ints, since: Ints, signal: Floats) -> Floats:
        received: Floats = device_of(signal).xp.where(since[:, None] > 0, self._frozen[slots], signal)
        self._frozen[slots] = received
        return received
