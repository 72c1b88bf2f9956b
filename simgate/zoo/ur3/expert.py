"""A scripted pick and place.

It keeps no state, so it can label any state that a learner reaches. In place of a state machine, it works out both the
move that reaches for the part and the move that carries it, and blends them with weights that ramp from 0 to 1.
"""

from dataclasses import dataclass

import numpy as np

from simgate.batched import Floats, Observations
from simgate.zoo.ur3.cell import BIN_HEIGHT_M, PART_HALF_M
from simgate.zoo.ur3.pick_place import STEP


@dataclass(frozen=True)
class Expert:
    """A batched policy for the pick and place, which acts on true observations."""

    gain: float = 0.5
    """The share of the distance to the goal that one action asks for. A high gain overshoots under latency."""
    speed: float = 0.8
    """The largest action."""
    squeeze: float = 1.0
    """The gripper's action while it grips the part."""
    clearance_m: float = 0.04
    """How far above the bin or the obstacle the part is carried."""

    def __call__(self, observations: Observations) -> Floats:
        """Return the actions, (slots, 5): x, y, z, yaw and the gripper."""
        tool = observations["tool_pos"]
        part = observations["part_pos"]
        width_m = observations["gripper_width"][:, 0]
        to_part = part - tool
        off_part_m = _horizontal_length(to_part)

        # Each of these weights goes from 0 for no to 1 for yes.
        at_part = _ramp(np.abs(to_part[:, 2]), 0.024, 0.012) * _ramp(off_part_m, 0.03, 0.018)
        gripped = _ramp(width_m, 0.06, 0.048) * _ramp(np.linalg.norm(to_part, axis=1), 0.1, 0.07)
        gripped *= _ramp(width_m, 0.015, 0.03)  # Fingers that have closed further than this have missed the part.
        over_bin = _ramp(_horizontal_length(part - observations["bin_pos"]), 0.07, 0.05)
        release = over_bin * _ramp(tool[:, 2], 0.058, 0.044)
        carrying = np.maximum(gripped, over_bin)[:, None]

        reach = _reach(observations, to_part, off_part_m)
        carry = self._carry(observations)
        move = carrying * carry + (1 - carrying) * reach
        arm_actions = np.clip(self.gain * move / STEP, -self.speed, self.speed)
        grip = np.maximum(at_part, gripped) * (1 - release)
        return np.column_stack([arm_actions, grip * (1 + self.squeeze) - 1])

    def _carry(self, observations: Observations) -> Floats:
        """Return the move, as x, y, z and yaw, that rises before it goes across, and comes down only over the bin."""
        tool = observations["tool_pos"]
        wall = observations["obstacle_pos"]
        to_bin = observations["bin_pos"][:, :2] - tool[:, :2]
        to_go_m = _horizontal_length(to_bin)

        wall_ahead_m = wall[:, 2] * _ramp(tool[:, 1] - wall[:, 1], 0.09, 0.06)
        carry_height_m = np.maximum(wall_ahead_m, BIN_HEIGHT_M) + PART_HALF_M + self.clearance_m
        release_height_m = PART_HALF_M + 0.008
        height_m = release_height_m + (carry_height_m - release_height_m) * _ramp(to_go_m, 0.025, 0.07)

        high_enough = _ramp(carry_height_m - tool[:, 2], 0.06, 0.02)
        near_bin = _ramp(to_go_m, 0.09, 0.06)
        may_cross = np.maximum(high_enough, near_bin)
        # Shorten a long move as a whole. To clip x and y apart would bend its path.
        shortening = np.minimum(1.0, STEP[0] * self.speed / self.gain / (to_go_m + 1e-9))
        across = to_bin * (may_cross * shortening)[:, None]
        turn_rad = -observations["tool_yaw"][:, 0] * may_cross
        return np.column_stack([across, height_m - tool[:, 2], turn_rad])


def _reach(observations: Observations, to_part: Floats, off_part_m: Floats) -> Floats:
    """Return the move, as x, y, z and yaw, that comes down a funnel onto the part."""
    turn_rad = observations["part_yaw"][:, 0] - observations["tool_yaw"][:, 0]
    hover_m = 0.07 * _ramp(off_part_m + 0.04 * np.abs(turn_rad), 0.014, 0.05)
    grasp_height_m = np.minimum(observations["part_pos"][:, 2], 0.03) + 0.003
    rise_m = grasp_height_m + hover_m - observations["tool_pos"][:, 2]
    return np.column_stack([to_part[:, :2], rise_m, turn_rad])


def _ramp(value: Floats, zero_at: float, one_at: float) -> Floats:
    """Return a weight that goes linearly from 0 to 1 between two values, and stays level beyond them."""
    return np.clip((value - zero_at) / (one_at - zero_at), 0.0, 1.0)


def _horizontal_length(vectors: Floats) -> Floats:
    lengths: Floats = np.hypot(vectors[:, 0], vectors[:, 1])
    return lengths


STEADY = Expert(gain=0.28, speed=0.6)
"""An expert that is slow enough to tolerate late commands."""
