"""What an engine does for the episodes of a probe."""

import math
from collections.abc import Sequence
from typing import Any

from simgate.faults import variants
from simgate.faults.base import Draw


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
        velocities = data.subtree_linvel
        top_speed_m_s = math.sqrt(max((velocities * velocities).sum(axis=1).tolist()))
        self.note(slot, -min([0.0, *data.contact.dist.tolist()]), top_speed_m_s)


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
