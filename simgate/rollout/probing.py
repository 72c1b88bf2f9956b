"""The trace of noise that one probe puts on a policy's observations."""

import numpy as np

from simgate.arrays import Ints, Observations
from simgate.faults import variants
from simgate.faults.base import Draw
from simgate.hashing import stream
from simgate.tasks.spec import TaskSpec


class Dither:
    """A trace of noise on the observations that no fault touches. Whole numbers, such as flags, stay as they are."""

    def __init__(self, spec: TaskSpec) -> None:
        self._names = [name for name in spec.observations if name != spec.echo]
        self._slots: dict[int, tuple[np.random.Generator, list[str]]] = {}

    def reset(self, slot: int, draw: Draw) -> None:
        self._slots.pop(slot, None)
        if draw.variant == variants.NOISE:
            touched = {fault.target for fault in draw.faults}
            self._slots[slot] = stream(draw.seed, "dither"), [name for name in self._names if name not in touched]

    def apply(self, slots: Ints, seen: Observations) -> Observations:
        if not (
            rows := [
                (row, slot) for row, slot in enumerate(slots.tolist() if self._slots else ()) if slot in self._slots
            ]
        ):
            return seen
        seen = seen | {name: seen[name].copy() for name in self._names}
        for row, slot in rows:
            rng, names = self._slots[slot]
            for values in (seen[name][row] for name in names):
                size = variants.TRACE * np.maximum(np.abs(values), 1.0) * (values != np.rint(values))
                values += np.nan_to_num(size, posinf=0.0) * rng.standard_normal(len(values))
        return seen
