"""What a worker does for the episodes of a probe."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from simgate.arrays import Ints, Observations
from simgate.faults import variants
from simgate.faults.base import Draw
from simgate.hashing import stream
from simgate.tasks.spec import TaskSpec


class Extremes(dict[int, tuple[float, float]]):
    """As a frame has them. Only the slots of plain probes are watched, since it costs time."""

    def reset(self, slots: Sequence[int], draws: Sequence[Draw]) -> None:
        for slot, draw in zip(slots, draws, strict=True):
            self.pop(slot, None)
            if draw.variant == variants.PLAIN:
                self[slot] = 0.0, 0.0

    def note(self, slot: int, depth_m: float, speed_m_s: float) -> None:
        self[slot] = max(self[slot][0], float(depth_m)), max(self[slot][1], float(speed_m_s))

    def note_mujoco(self, slot: int, model: Any, data: Any) -> None:
        """`data` has its contacts and velocities."""
        import mujoco

        mujoco.mj_subtreeVel(model, data)
        self.note(slot, -data.contact.dist.min(initial=0.0), np.linalg.norm(data.subtree_linvel, axis=1).max())


def vary_mujoco(model: Any, variant: str | None) -> int:
    """Returns how many of its steps now make one of those before."""
    if variant == variants.TIMESTEP:
        model.opt.timestep /= 2
        return 2
    if variant == variants.SOLVER:
        model.opt.impratio *= variants.IMPRATIO
        model.opt.tolerance *= variants.TOLERANCE
        model.opt.iterations *= 2
        for springs in (model.geom_solref, model.pair_solref):
            springs[springs[:, 0] > 0, 0] *= variants.CONTACT_TIME
    return 1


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
