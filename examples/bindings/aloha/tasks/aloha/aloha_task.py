"""Register ALOHA so that it draws only the camera that it returns, and takes all the angles that its arms reach."""

import os
from typing import Any

os.environ.setdefault("MUJOCO_GL", "osmesa")  # dm_control reads this as it is imported.

import gymnasium
import numpy as np
from gym_aloha.env import AlohaEnv


class Aloha(AlohaEnv):  # type: ignore[misc]
    """It observes what the package's `pixels_agent_pos` does, and the objects' poses as `environment_state`."""

    def __init__(self, task: str, draws: bool = True, render_mode: str = "rgb_array") -> None:
        super().__init__(task, obs_type="pixels_agent_pos", render_mode=render_mode)
        self._draws = draws
        self._env.task.get_observation = self._observe  # The package draws two more cameras, and discards them.
        # The package declares -1 to 1 and never clips to that. Its own start pose has an elbow at 1.16 rad.
        self.action_space = gymnasium.spaces.Box(-np.pi, np.pi, (14,), np.float32)

    def _observe(self, physics: Any) -> dict[str, Any]:
        task = self._env.task
        observations = {"agent_pos": task.get_qpos(physics), "environment_state": task.get_env_state(physics)}
        if self._draws:
            observations["pixels"] = {"top": physics.render(height=480, width=640, camera_id="top").copy()}
        return observations

    def _format_raw_obs(self, raw_obs: dict[str, Any]) -> dict[str, Any]:
        return raw_obs


gymnasium.register("AlohaTask-v0", Aloha, max_episode_steps=400)
