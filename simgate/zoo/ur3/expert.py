"""A scripted pick and place. It keeps no state, so it can label any state that a learner reaches."""

from dataclasses import dataclass

import numpy as np

from simgate.batched import Floats, Observations
from simgate.zoo.ur3.cell import PART_HALF_M
from simgate.zoo.ur3.pick_place import STEP


def _ramp(value: Floats, zero: float, one: float) -> Floats:
    return np.clip((value - zero) / (one - zero), 0.0, 1.0)


@dataclass(frozen=True)
class Expert:
    gain: float = 0.5
    """The share of the distance to the goal that one action asks for. A high gain overshoots under latency."""
    speed: float = 0.8
    """The largest action."""
    squeeze: float = 1.0
    """The gripper's action while it holds the part."""
    clearance_m: float = 0.04
    """How far above the bin or the obstacle the part is carried."""

    def __call__(self, seen: Observations) -> Floats:
        tool, part, width_m = seen["tool_pos"], seen["part_pos"], seen["gripper_width"][:, 0]
        to_part, to_bin = part - tool, seen["bin_pos"][:, :2] - tool[:, :2]
        turn = seen["part_yaw"][:, 0] - seen["tool_yaw"][:, 0]
        off_m, to_go_m = np.hypot(*to_part.T[:2]), np.hypot(*to_bin.T)
        placed = _ramp(np.hypot(*(part - seen["bin_pos"]).T[:2]), 0.07, 0.05)

        # Come down a funnel, and close at its bottom.
        hover_m = 0.07 * _ramp(off_m + 0.04 * np.abs(turn), 0.014, 0.05)
        reach = np.c_[to_part[:, :2], np.minimum(part[:, 2], 0.03) + 0.003 + hover_m - tool[:, 2], turn]
        close = _ramp(np.abs(to_part[:, 2]), 0.024, 0.012) * _ramp(off_m, 0.03, 0.018)

        # Rise before moving across, and come down only over the bin.
        wall = seen["obstacle_pos"]
        wall_m = wall[:, 2] * _ramp(tool[:, 1] - wall[:, 1], 0.09, 0.06)
        carry_m = np.maximum(wall_m, 0.04) + PART_HALF_M + self.clearance_m
        low_m = PART_HALF_M + 0.008
        height_m = low_m + (carry_m - low_m) * _ramp(to_go_m, 0.025, 0.07)
        across = np.maximum(_ramp(carry_m - tool[:, 2], 0.06, 0.02), _ramp(to_go_m, 0.09, 0.06))
        to_bin = to_bin * (across * np.minimum(1.0, STEP[0] * self.speed / self.gain / (to_go_m + 1e-9)))[:, None]
        carry = np.c_[to_bin, height_m - tool[:, 2], -seen["tool_yaw"][:, 0] * across]
        release = placed * _ramp(tool[:, 2], 0.058, 0.044)

        gripped = _ramp(width_m, 0.06, 0.048) * _ramp(np.linalg.norm(to_part, axis=1), 0.1, 0.07)
        gripped *= _ramp(width_m, 0.015, 0.03)
        carrying = np.maximum(gripped, placed)[:, None]
        move = np.clip(self.gain * (carrying * carry + (1 - carrying) * reach) / STEP, -self.speed, self.speed)
        grip = np.maximum(close, gripped) * (1 - release)
        return np.column_stack([move, grip * (1 + self.squeeze) - 1])


STEADY = Expert(gain=0.28, speed=0.6)
"""It is slow enough to bear late commands."""
