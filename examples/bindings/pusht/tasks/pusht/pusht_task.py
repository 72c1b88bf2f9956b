"""Register PushT with both its picture and its keypoints, and with parameters that change its physics."""

from typing import Any

import gymnasium
import numpy as np
from gym_pusht.envs import PushTEnv

_CENTRE_OF_MASS_PX = 45.0
"""Where the package puts it, along the T's stem."""


class PushT(PushTEnv):  # type: ignore[misc]
    """With its parameters at their defaults, it moves exactly as the package's environment does."""

    def __init__(self, draws: bool = True, render_mode: str = "rgb_array") -> None:
        super().__init__(obs_type="environment_state_agent_pos", render_mode=render_mode)
        self._draws = draws
        self._nominal_stiffness: float = self.k_p
        if draws:
            self.observation_space["pixels"] = gymnasium.spaces.Box(0, 255, (96, 96, 3), np.uint8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.damping = options["sliding"]
        self.block_cog = (0.0, _CENTRE_OF_MASS_PX + options["mass_offset"])
        self.k_p: float = self._nominal_stiffness * options["pusher_gain"]
        return super().reset(seed=seed)

    def get_obs(self) -> Any:
        observations = super().get_obs()
        if self._draws:
            observations["pixels"] = self._render()
        return observations


gymnasium.register("PushTTask-v0", PushT, max_episode_steps=300)
