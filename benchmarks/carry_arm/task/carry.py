"""What the bench arm's policy sees and does, and what counts as having carried the load."""

from typing import Any

import mujoco
import numpy as np

START_RAD = np.array([-0.6, -0.81, 1.74, -0.93, 0.6])
GOAL_M = np.array([0.38, 0.28, 0.05])
TOLERANCE_M = 0.008  # As in task.yaml.


class Carry:
    """One episode, in which the arm carries its load from one side of the divider to a goal on the other."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData, rng: np.random.Generator) -> None:
        self.data = data
        self.load_m = data.body("load").xpos  # A view, which follows the simulation.
        self.goal_m = GOAL_M + rng.uniform(-1, 1, 3) * [0.05, 0.05, 0]
        data.qpos = START_RAD + rng.uniform(-0.03, 0.03, len(START_RAD))
        data.ctrl = data.qpos

    def observe(self) -> dict[str, Any]:
        """Return the encoders' readings, and where an overhead camera sees the load and the goal."""
        return {
            "joint_angles": self.data.qpos,
            "joint_velocities": self.data.qvel,
            "load_pos": self.load_m,
            "goal_pos": self.goal_m,
        }

    def act(self, action: Any) -> None:
        self.data.ctrl = action

    def metrics(self) -> dict[str, float]:
        return {"miss_m": float(np.linalg.norm(self.load_m - self.goal_m))}

    def success(self) -> bool:
        return self.metrics()["miss_m"] < TOLERANCE_M
