"""The latest reading of each signal that a task's rules name."""

from collections.abc import Iterable

import numpy as np

from simgate.system.devices import Array, Device, Slots


class ReadingsBySlot:
    """For slots that start their episodes one by one, on the host."""

    def __init__(self, signals: Iterable[str], size: int) -> None:
        self._values = {signal: np.zeros(size) for signal in signals}
        self._has_value = {signal: np.zeros(size, bool) for signal in self._values}
        self.had_nan = np.zeros(size, bool)
        """Whether any signal has been NaN in each slot's episode."""

    def clear(self, slots: Slots) -> None:
        """Forget the last episode of each slot."""
        self.had_nan[slots] = False
        for has_value in self._has_value.values():
            has_value[slots] = False

    def store(self, signal: str, slots: Slots, values: Array) -> None:
        """Store a value for each of the slots, or one value for them all."""
        self._values[signal][slots] = values
        self._has_value[signal][slots] = True
        self.had_nan[slots] |= np.isnan(values)

    def store_number(self, signal: str, slot: int, value: float) -> None:
        """Store one slot's value, which is not NaN."""
        self._values[signal][slot] = value
        self._has_value[signal][slot] = True

    def latest(self, signal: str, slots: Slots, when_absent: float) -> Array:
        """Return each slot's last value, or `when_absent` if its episode has given none."""
        return np.where(self._has_value[signal][slots], self._values[signal][slots], when_absent)

    def slots_without(self, signal: str, slots: Slots) -> list[int]:
        """Return those of the slots whose episodes have given no value."""
        has_value = self._has_value[signal]
        if has_value[slots].all():
            return []
        lacking: list[int] = np.arange(len(has_value))[slots][~has_value[slots]].tolist()
        return lacking


class ReadingsOfWave:
    """For a wave, in which a signal is given for all slots or for none. Its methods take only `ALL_SLOTS`.

    A flag stays a flag, since most signals are flags and a conversion would cost more than judging them.
    """

    def __init__(self, size: int, device: Device) -> None:
        self._size = size
        self._device = device
        self._values: dict[str, Array] = {}
        self.had_nan = device.zeros(size, bool)

    def clear(self, slots: Slots) -> None:
        """Forget the last wave."""
        self._values.clear()
        self.had_nan[:] = False

    def store(self, signal: str, slots: Slots, values: Array) -> None:
        """Store a value for each slot, or one value for them all."""
        device = self._device
        if values.shape[0] != self._size:
            values = device.xp.broadcast_to(values, (self._size,))
        if values.dtype == self.had_nan.dtype:
            self._values[signal] = device.copy(values)
        else:
            self._values[signal] = device.floats(values)
            self.had_nan |= device.xp.isnan(values)

    def latest(self, signal: str, slots: Slots, when_absent: float) -> Array:
        """Return each slot's last value, or `when_absent` if the wave has given none. Nothing may write into it."""
        return self._values[signal] if signal in self._values else self._device.full(self._size, when_absent)

    def has(self, signal: str) -> bool:
        """Return whether the wave has given the signal."""
        return signal in self._values
