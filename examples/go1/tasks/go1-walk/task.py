"""What the Go1's policy sees and does, and what counts as having walked."""

from typing import Any

import mujoco
import numpy as np

COMMAND = np.array([0.8, 0.0, 0.0])


class Walk:
    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData, rng: np.random.Generator) -> None:
        self.data, self.home = data, model.key("home").qpos[7:]
        mujoco.mj_resetDataKeyframe(model, data, model.key("home").id)
        data.qpos[7:] += rng.uniform(-0.05, 0.05, 12)

    def observe(self) -> dict[str, Any]:
        data = self.data
        return {
            "linear_velocity": data.sensor("local_linvel").data,
            "gyro": data.sensor("gyro").data,
            "gravity": -data.site("imu").xmat[6:],
            "joint_angles": data.qpos[7:] - self.home,
            "joint_velocities": data.qvel[6:],
            "last_action": np.zeros(12),  # simgate fills it in.
            "command": COMMAND,
        }

    def act(self, action: Any) -> None:
        self.data.ctrl = self.home + 0.5 * action

    def violation(self) -> bool:
        """It has fallen."""
        return bool(self.data.site("imu").xmat[8] < 0.3 or self.data.qpos[2] < 0.1)

    def over(self) -> bool:
        return self.violation()

    def progress(self) -> float:
        facing = self.data.site("imu").xmat[:6:3]
        return float(self.data.qpos[:2] @ facing / 10)

    def success(self) -> bool:
        return self.progress() > 0.7 and not self.violation()
