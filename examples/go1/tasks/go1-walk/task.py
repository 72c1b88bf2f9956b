"""What the Go1's policy sees and does, and what counts as having walked."""

from typing import Any

import mujoco
import numpy as np

JOINTS = 12
COMMAND = np.array([0.8, 0.0, 0.0])  # Forward and sideways in m/s, and turning in rad/s.
TIME_LIMIT_S = 10  # As in task.yaml.


class Walk:
    """One episode, in which the Go1 is told to walk straight ahead."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData, rng: np.random.Generator) -> None:
        self.data = data
        self.home = model.key("home").qpos[7:]  # The first seven values are the trunk's pose.
        mujoco.mj_resetDataKeyframe(model, data, model.key("home").id)
        data.qpos[7:] += rng.uniform(-0.05, 0.05, JOINTS)

    def observe(self) -> dict[str, Any]:
        data = self.data
        return {
            "linear_velocity": data.sensor("local_linvel").data,
            "gyro": data.sensor("gyro").data,
            "gravity": -data.site("imu").xmat[6:],
            "joint_angles": data.qpos[7:] - self.home,
            "joint_velocities": data.qvel[6:],
            "last_action": np.zeros(JOINTS),  # simgate fills it in.
            "command": COMMAND,
        }

    def act(self, action: Any) -> None:
        self.data.ctrl = self.home + 0.5 * action

    def violation(self) -> bool:
        """Return whether the robot has fallen."""
        cos_tilt = self.data.site("imu").xmat[8]
        height_m = self.data.qpos[2]
        return bool(cos_tilt < 0.3 or height_m < 0.1)

    def over(self) -> bool:
        return self.violation()

    def progress(self) -> float:
        """Return the distance covered in the direction that it faces, over the time limit, in m/s."""
        facing = self.data.site("imu").xmat[:6:3]
        return float(self.data.qpos[:2] @ facing / TIME_LIMIT_S)

    def success(self) -> bool:
        return self.progress() > 0.7 and not self.violation()
