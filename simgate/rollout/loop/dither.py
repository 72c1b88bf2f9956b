"""The trace of noise that one probe puts on a policy's observations."""

import numpy as np

from simgate.arrays import Ints, Observations
from simgate.faults import variants
from simgate.faults.base import Draw
from simgate.system.hashing import stream
from simgate.tasks.spec import TaskSpec


class Dither:
    """A trace of noise on the observations that no fault touches. Whole numbers, such as flags, stay as they are."""

    def __init__(self, spec: TaskSpec) -> None:
        self._widths = {name: width for name, width in spec.observations.items() if name != spec.echo}
        self._splits = np.cumsum(list(self._widths.values()))[:-1]
        self._slots: dict[int, tuple[np.random.Generator, Ints]] = {}
        """Each with the columns that get noise, among the observations side by side."""

    def reset(self, slot: int, draw: Draw) -> None:
        self._slots.pop(slot, None)
        if draw.variant == variants.NOISE and self._widths:
            touched = {fault.target for fault in draw.faults}
            is_untouched = np.repeat([name not in touched for name in self._widths], list(self._widths.values()))
            self._slots[slot] = stream(draw.seed, "dither"), np.flatnonzero(is_untouched)

    def apply(self, slots: Ints, seen: Observations) -> Observations:
        if self._slots.keys().isdisjoint(slots.tolist()):
            return seen
        values = np.hstack([seen[name] for name in self._widths])
        noise = np.zeros_like(values)
        for row, slot in enumerate(slots.tolist()):
            if slot in self._slots:
                rng, columns = self._slots[slot]
                noise[row, columns] = rng.standard_normal(len(columns))
        is_noisy = (noise != 0) & np.isfinite(values) & (values != np.rint(values))
        values[is_noisy] += variants.TRACE * np.maximum(np.abs(values[is_noisy]), 1.0) * noise[is_noisy]
        return seen | dict(zip(self._widths, np.split(values, self._splits, axis=1), strict=True))
