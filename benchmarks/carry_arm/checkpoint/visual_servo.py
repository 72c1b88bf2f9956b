"""The bench arm's scripted policy. It follows an arch over the divider, and corrects its path by the camera."""

import math
from typing import Any

import numpy as np

PERIOD_S = 0.02
MOVE_S = 3.5
ARCH_HEIGHT_M = 0.24
LINK_M = 0.35
SHOULDER_HEIGHT_M = 0.25
WRIST_TO_LOAD_M = 0.12
CAMERA_GAIN_PER_S = 3.0
LARGEST_CORRECTION_M = 0.04
JOINT_GAIN = 0.6
JOINT_DAMPING_S = 0.02


class VisualServo:
    """One episode's controller. Its action is a target for each joint, in rad."""

    def __init__(self) -> None:
        self.time_s = 0.0
        self.start_m = np.zeros(3)
        self.correction_m = np.zeros(3)

    def __call__(self, observations: dict[str, Any]) -> Any:
        load_m = np.array(observations["load_pos"], dtype=float)
        if self.time_s == 0:
            self.start_m = load_m
        self.time_s += PERIOD_S

        wanted_m = self._point_on_arch(observations["goal_pos"])
        self.correction_m += CAMERA_GAIN_PER_S * PERIOD_S * (wanted_m - load_m)
        self.correction_m = self.correction_m.clip(-LARGEST_CORRECTION_M, LARGEST_CORRECTION_M)

        wanted_rad = inverse_kinematics(wanted_m + self.correction_m)
        error_rad = wanted_rad - observations["joint_angles"]
        return wanted_rad + JOINT_GAIN * error_rad - JOINT_DAMPING_S * observations["joint_velocities"]

    def _point_on_arch(self, goal_m: Any) -> Any:
        """Return where the load should be now. It starts and ends at rest, by a minimum-jerk profile."""
        elapsed = min(self.time_s / MOVE_S, 1.0)
        covered = elapsed**3 * (10 - 15 * elapsed + 6 * elapsed**2)
        point_m = self.start_m + covered * (goal_m - self.start_m)
        point_m[2] = max(point_m[2], point_m[2] + (ARCH_HEIGHT_M - point_m[2]) * math.sin(math.pi * elapsed) ** 2)
        return point_m


def inverse_kinematics(load_m: Any) -> Any:
    """Return the joint angles that put the load at a point, hanging straight down and square to the table."""
    base = math.atan2(load_m[1], load_m[0])
    out_m = math.hypot(load_m[0], load_m[1])
    up_m = load_m[2] + WRIST_TO_LOAD_M - SHOULDER_HEIGHT_M
    elbow = 2 * math.acos(min(math.hypot(out_m, up_m) / (2 * LINK_M), 1.0))
    shoulder = -math.atan2(up_m, out_m) - elbow / 2
    return np.array([base, shoulder, elbow, -shoulder - elbow, -base])
