"""The tiny noise that the noise probe adds to a policy's observations."""

import numpy as np

from simgate.arrays import Ints, Observations
from simgate.faults import variants
from simgate.faults.base import Draw
from simgate.system.hashing import random_stream
from simgate.tasks.spec import TaskSpec


class Dither:
    """Adds tiny noise to the observations that no fault targets. Whole numbers, such as flags, stay as they are."""

    def __init__(self, spec: TaskSpec) -> None:
        self._widths = {name: width for name, width in spec.observations.items() if name != spec.echo}
        self._split_columns = np.cumsum(list(self._widths.values()))[:-1]
        self._noisy_slots: dict[int, tuple[np.random.Generator, Ints]] = {}
        """By slot: its random stream, and the columns that get noise when the observations are laid side by side."""

    def reset(self, slot: int, draw: Draw) -> None:
        """Start an episode in the slot. It gets noise only if it belongs to the noise probe."""
        self._noisy_slots.pop(slot, None)
        if draw.variant != variants.NOISE or not self._widths:
            return
        targets = {fault.target for fault in draw.faults}
        gets_noise = [name not in targets for name in self._widths]
        columns = np.flatnonzero(np.repeat(gets_noise, list(self._widths.values())))
        self._noisy_slots[slot] = (random_stream(draw.seed, "dither"), columns)

    def apply(self, slots: Ints, observations: Observations) -> Observations:
        """Return the observations with their noise, which is relative for values above 1 and absolute below."""
        if self._noisy_slots.keys().isdisjoint(slots.tolist()):
            return observations
        values = np.hstack([observations[name] for name in self._widths])
        noise = np.zeros_like(values)
        for row, slot in enumerate(slots.tolist()):
            if slot in self._noisy_slots:
                rng, columns = self._noisy_slots[slot]
                noise[row, columns] = rng.standard_normal(len(columns))

        is_noisy = (noise != 0) & np.isfinite(values) & (values != np.rint(values))
        values[is_noisy] += variants.NOISE_STD * np.maximum(np.abs(values[is_noisy]), 1.0) * noise[is_noisy]
        noisy_observations = np.split(values, self._split_columns, axis=1)
        return observations | dict(zip(self._widths, noisy_observations, strict=True))
