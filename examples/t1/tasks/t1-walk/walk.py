"""What the T1's policy sees and does, and what counts as having walked."""

import math
from typing import Any

import mujoco
import numpy as np

JOINTS = 23
GAIT_HZ = 1.5
TIME_LIMIT_S = 10  # As in task.yaml.
BELOW_THE_HEAD = np.arange(JOINTS) >= 2
"""The policy was trained with the head's two joints reading zero."""


class Walk:
    """One episode, in which the T1 is told to walk straight ahead at the scenario's speed."""

    def __init__(
        self, model: mujoco.MjModel, data: mujoco.MjData, rng: np.random.Generator, parameters: dict[str, float]
    ) -> None:
        mujoco.mj_resetDataKeyframe(model, data, model.key("home").id)
        self.data = data
        self.speed_m_s = parameters["speed_m_s"]
        self.home = model.key("home").qpos[7:]  # The first seven values are the trunk's pose.
        # These are views, which follow the simulation.
        self.velocity = data.sensor("local_linvel").data
        self.gyro = data.sensor("gyro").data
        self.up = data.site("imu").xmat[6:]
        self.facing = data.site("imu").xmat[:6:3]
        self.angles = data.qpos[7:]
        self.speeds = data.qvel[6:]
        self.angles += rng.uniform(-0.03, 0.03, JOINTS)

    def observe(self) -> dict[str, Any]:
        phase = 2 * math.pi * GAIT_HZ * self.data.time
        return {
            "linear_velocity": self.velocity,
            "gyro": self.gyro,
            "gravity": -self.up,
            "command": [self.speed_m_s, 0.0, 0.0],
            "joint_angles": (self.angles - self.home) * BELOW_THE_HEAD,
            "joint_velocities": self.speeds * BELOW_THE_HEAD,
            "last_action": np.zeros(JOINTS),  # simgate fills it in.
            "gait": [math.cos(phase), -math.cos(phase), math.sin(phase), -math.sin(phase)],
        }

    def act(self, action: Any) -> None:
        self.data.ctrl = self.home + action

    def metrics(self) -> dict[str, float]:
        return {"tracking_error": abs(self.velocity[0] - self.speed_m_s)}

    def progress(self) -> float:
        """Return the share of the commanded distance that it has covered. Walking backwards does not count."""
        commanded_m = TIME_LIMIT_S * self.speed_m_s
        ahead_m = self.data.qpos[:2] @ self.facing
        shortfall_m = float(commanded_m - ahead_m)
        return min(1 - shortfall_m / max(commanded_m, 1.0), 1.0)  # The commanded distance may be zero.

    def success(self) -> bool:
        return self.progress() > 0.5
