"""What the Go2's policies see and do, and what counts as having walked."""

from typing import Any

import mujoco
import numpy as np

HOME = np.array([0.1, 0.8, -1.5, -0.1, 0.8, -1.5, 0.1, 1.0, -1.5, -0.1, 1.0, -1.5])


class Walk:
    def __init__(
        self, model: mujoco.MjModel, data: mujoco.MjData, rng: np.random.Generator, parameters: dict[str, float]
    ) -> None:
        self.data = data
        self.speed_m_s = parameters["speed_m_s"]
        self.axes = data.body("base_link").xmat.reshape(3, 3)  # A view, which follows the simulation.
        self.target = HOME
        data.qpos[2] = 0.35
        data.qpos[7:] = HOME + rng.uniform(-0.05, 0.05, 12)

    def observe(self) -> dict[str, Any]:
        """The values are scaled as the policies were trained."""
        return {
            "gyro": 0.25 * self.data.qvel[3:6],
            "gravity": -self.axes[2],
            "command": [2 * self.speed_m_s, 0.0, 0.0],
            "joint_angles": self.data.qpos[7:] - HOME,
            "joint_velocities": 0.05 * self.data.qvel[6:],
            "last_action": np.zeros(12),  # simgate fills it in.
        }

    def act(self, action: Any) -> None:
        self.target = HOME + 0.25 * action

    def control(self) -> None:
        self.data.ctrl = 20 * (self.target - self.data.qpos[7:]) - 0.5 * self.data.qvel[6:]

    def metrics(self) -> dict[str, float]:
        forward_m_s = self.data.qvel[:3] @ self.axes[:, 0]
        return {"tracking_error": abs(forward_m_s - self.speed_m_s)}

    def violation(self) -> bool:
        """It has fallen."""
        return bool(self.axes[2, 2] < 0.3)

    def over(self) -> bool:
        return self.violation()

    def progress(self) -> float:
        """The share that it has covered of the way that it was told to go. Backwards does not count."""
        told_m = 10 * self.speed_m_s
        ahead_m = self.data.qpos[:2] @ self.axes[:2, 0]
        return min(1 - float(told_m - ahead_m) / max(told_m, 1.0), 1.0)

    def success(self) -> bool:
        return self.progress() > 0.5 and not self.violation()
