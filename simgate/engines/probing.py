"""An engine's part in a probe: record the extremes of an episode's physics, or vary that physics."""

import math
from collections.abc import Sequence
from typing import Any

from simgate.faults import variants
from simgate.faults.base import Draw


class ProbeExtremes(dict[int, tuple[float, float]]):
    """By slot: the deepest overlap of two objects so far in m, and the top speed of any in m/s.

    This is `Tick.extremes`. Only the slots of plain probes are watched, since watching costs time.
    """

    def reset(self, slots: Sequence[int], draws: Sequence[Draw]) -> None:
        """Start to watch the slots whose draw is a plain probe, and stop watching the others."""
        for slot, draw in zip(slots, draws, strict=True):
            self.pop(slot, None)
            if draw.variant == variants.PLAIN:
                self[slot] = (0.0, 0.0)

    def record(self, slot: int, depth_m: float, speed_m_s: float) -> None:
        """Record a depth and a speed where they exceed the slot's extremes."""
        deepest_m, fastest_m_s = self[slot]
        self[slot] = (max(deepest_m, float(depth_m)), max(fastest_m_s, float(speed_m_s)))

    def record_mujoco(self, slot: int, model: Any, data: Any) -> None:
        """Record the extremes of a MuJoCo state, whose contacts and velocities must have been computed."""
        import mujoco

        mujoco.mj_subtreeVel(model, data)
        velocities = data.subtree_linvel
        top_speed_m_s = math.sqrt(max((velocities * velocities).sum(axis=1).tolist()))
        depth_m = -min([0.0, *data.contact.dist.tolist()])
        self.record(slot, depth_m, top_speed_m_s)


def vary_mujoco(model: Any, variant: str | None) -> int:
    """Change a model's physics to a probe's variant, and return how many of its steps make one of the original's."""
    if variant == variants.TIMESTEP:
        model.opt.timestep /= 2
        return 2
    if variant == variants.SOLVER:
        model.opt.impratio *= variants.IMPRATIO_FACTOR
        model.opt.tolerance *= variants.TOLERANCE_FACTOR
        model.opt.iterations *= 2
        for springs in (model.geom_solref, model.pair_solref):
            has_time_constant = springs[:, 0] > 0  # A negative value is a stiffness.
            springs[has_time_constant, 0] *= variants.CONTACT_TIME_FACTOR
    return 1
