"""Register robosuite's tasks with Gymnasium. The package's own wrapper is not registered, and reports no success."""

import os
from typing import Any, ClassVar

os.environ.setdefault("MUJOCO_GL", "osmesa")  # robosuite reads this as it is imported.

import gymnasium
import numpy as np
import robosuite

_ROBOT_TERMS = ("robot0_eef_pos", "robot0_eef_quat", "robot0_gripper_qpos", "robot0_joint_pos")
_CAMERAS = ("agentview", "robot0_eye_in_hand")


class RobosuiteTask(gymnasium.Env):  # type: ignore[misc]
    """One task on one robot. simgate finds its MuJoCo model, and its random generator, through `env`."""

    metadata: ClassVar = {"render_modes": ["rgb_array"]}

    def __init__(
        self,
        name: str,
        grasped: str,
        robot: str = "Panda",
        image_px: int = 84,
        draws: bool = True,
        render_mode: str | None = None,
    ) -> None:
        """Make the task `name`. `grasped` is the body whose grasp the info reports."""
        self.render_mode = render_mode
        self.env = robosuite.make(
            name,
            robots=robot,
            use_camera_obs=draws,
            has_offscreen_renderer=draws,
            camera_names=list(_CAMERAS),
            camera_heights=image_px,
            camera_widths=image_px,
            ignore_done=True,
            hard_reset=False,  # A hard reset compiles the model again, and draws another size for the cube of Lift.
            seed=0,
        )
        self._cameras = _CAMERAS if draws else ()
        model = self.env.sim.model
        geoms = np.flatnonzero(model.geom_bodyid == model.body_name2id(grasped))
        self._grasped_geoms = [model.geom_id2name(geom) for geom in geoms]

        low, high = self.env.action_spec
        self.action_space = gymnasium.spaces.Box(low, high, dtype=np.float64)
        sample = self._select(self.env.reset())
        self.observation_space = gymnasium.spaces.Dict([(term, _space_of(values)) for term, values in sample.items()])

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        for gripper in self.env.robots[0].gripper.values():
            gripper.current_action = np.zeros(gripper.dof)
        return self._select(self.env.reset()), {}

    def step(self, action: Any) -> Any:
        observations, reward, _, _ = self.env.step(action)
        info = {
            "success": bool(self.env._check_success()),
            "grasped": self.env._check_grasp(self.env.robots[0].gripper, self._grasped_geoms),
        }
        return self._select(observations), reward, False, False, info

    def render(self) -> Any:
        return self.env.sim.render(width=480, height=360, camera_name="frontview")[::-1].copy()

    def close(self) -> None:
        self.env.close()

    def _select(self, observations: dict[str, Any]) -> dict[str, Any]:
        selected = {term: observations[term] for term in _ROBOT_TERMS}
        selected["object"] = observations["object-state"]
        for camera in self._cameras:
            selected[f"{camera}_image"] = observations[f"{camera}_image"][::-1]  # OpenGL's first row is the lowest.
        return selected


def _space_of(values: Any) -> Any:
    if values.dtype == np.uint8:
        return gymnasium.spaces.Box(0, 255, values.shape, np.uint8)
    return gymnasium.spaces.Box(-np.inf, np.inf, values.shape, np.float64)


gymnasium.register("RobosuiteTask-v0", RobosuiteTask, max_episode_steps=400)
