"""What the Go2's policies see and do, and what counts as having walked."""

from typing import Any

import mujoco
import numpy as np

JOINTS = 12
HOME = np.array([0.1, 0.8, -1.5, -0.1, 0.8, -1.5, 0.1, 1.0, -1.5, -0.1, 1.0, -1.5])
STIFFNESS_NM_RAD = 20
DAMPING_NM_S_RAD = 0.5
TIME_LIMIT_S = 10  # As in task.yaml.


class Walk:
    """One episode, in which the Go2 is told to walk straight ahead at the scenario's speed."""

    def __init__(
        self, model: mujoco.MjModel, data: mujoco.MjData, rng: np.random.Generator, parameters: dict[str, float]
    ) -> None:
        self.data = data
        self.speed_m_s = parameters["speed_m_s"]
        self.axes = data.body("base_link").xmat.reshape(3, 3)  # A view, which follows the simulation.
        self.target = HOME
        data.qpos[2] = 0.35  # The torso's height. The joints follow the seven values of its pose.
        data.qpos[7:] = HOME + rng.uniform(-0.05, 0.05, JOINTS)

    def observe(self) -> dict[str, Any]:
        """Return the observations, scaled as they were when the policies were trained."""
        return {
            "gyro": 0.25 * self.data.qvel[3:6],
            "gravity": -self.axes[2],
            "command": [2 * self.speed_m_s, 0.0, 0.0],
            "joint_angles": self.data.qpos[7:] - HOME,
            "joint_velocities": 0.05 * self.data.qvel[6:],
            "last_action": np.zeros(JOINTS),  # simgate fills it in.
        }

    def act(self, action: Any) -> None:
        self.target = HOME + 0.25 * action

    def control(self) -> None:
        """Set the joint torques by PD control, before each physics step."""
        error_rad = self.target - self.data.qpos[7:]
        self.data.ctrl = STIFFNESS_NM_RAD * error_rad - DAMPING_NM_S_RAD * self.data.qvel[6:]

    def metrics(self) -> dict[str, float]:
        forward_m_s = self.data.qvel[:3] @ self.axes[:, 0]
        return {"tracking_error": abs(forward_m_s - self.speed_m_s)}

    def violation(self) -> bool:
        """Return whether the robot has fallen."""
        cos_tilt = self.axes[2, 2]
        return bool(cos_tilt < 0.3)

    def over(self) -> bool:
        return self.violation()

    def progress(self) -> float:
        """Return the share of the commanded distance that it has covered. Walking backwards does not count."""
        commanded_m = TIME_LIMIT_S * self.speed_m_s
        ahead_m = self.data.qpos[:2] @ self.axes[:2, 0]
        shortfall_m = float(commanded_m - ahead_m)
        return min(1 - shortfall_m / max(commanded_m, 1.0), 1.0)  # The commanded distance may be zero.

    def success(self) -> bool:
        return self.progress() > 0.5 and not self.violation()
