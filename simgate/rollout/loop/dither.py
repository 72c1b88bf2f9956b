"""The tiny noise that the noise probe adds to a policy's observations."""

from collections.abc import Sequence

import numpy as np

from simgate.arrays import Floats, Ints, Observations
from simgate.faults import variants
from simgate.faults.base import Draw
from simgate.system.devices import Device, Slots
from simgate.system.hashing import random_stream
from simgate.tasks.spec import TaskSpec

_NO_NOISE = -1


class Dither:
    """Adds tiny noise to the observations that no fault targets. Whole numbers, such as flags, stay as they are."""

    def __init__(self, spec: TaskSpec, size: int, device: Device) -> None:
        self._device = device
        self._ticks = spec.ticks
        self._widths = {name: width for name, width in spec.observations.items() if name != spec.echo}
        self._noise_by_slot: dict[int, Floats] = {}
        """The whole noise of each episode that has any, as (ticks, columns), with the observations side by side."""
        self._size = size

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Start an episode in each slot. It gets noise only if it belongs to the noise probe."""
        for slot, draw in zip(slots.tolist(), draws, strict=True):
            self._noise_by_slot.pop(slot, None)
            if draw.variant == variants.NOISE and self._widths:
                self._noise_by_slot[slot] = self._draw_noise(draw)
        if not self._noise_by_slot:
            return
        positions = np.full(self._size, _NO_NOISE)
        positions[list(self._noise_by_slot)] = np.arange(len(self._noise_by_slot))
        self._positions = self._device.from_host(positions)
        self._noise = self._device.from_host(np.stack(list(self._noise_by_slot.values())))

    def _draw_noise(self, draw: Draw) -> Floats:
        targets = {fault.target for fault in draw.faults}
        gets_noise = np.repeat([name not in targets for name in self._widths], list(self._widths.values()))
        noise = np.zeros((self._ticks, len(gets_noise)))
        noise[:, gets_noise] = random_stream(draw.seed, "dither").standard_normal((self._ticks, gets_noise.sum()))
        return noise

    def apply(self, slots: Slots, ticks: Ints, observations: Observations) -> Observations:
        """Return the observations with their noise, which is relative for values above 1 and absolute below."""
        if not self._noise_by_slot:
            return observations
        device = self._device
        xp = device.xp
        positions = self._positions[slots]
        rows = device.indices(positions != _NO_NOISE)
        if not len(rows):
            return observations

        values = device.floats(xp.concatenate([observations[name] for name in self._widths], axis=1))
        clean = values[rows]
        noise = self._noise[positions[rows], ticks[rows]]
        is_noisy = (noise != 0) & xp.isfinite(clean) & (clean != clean.round())
        with np.errstate(invalid="ignore"):  # An infinite value is computed with, and then left as it was.
            values[rows] = xp.where(is_noisy, clean + variants.NOISE_STD * abs(clean).clip(min=1.0) * noise, clean)

        noisy_observations = dict(observations)
        start = 0
        for name, width in self._widths.items():
            noisy_observations[name] = values[:, start : start + width]
            start += width
        return noisy_observations
