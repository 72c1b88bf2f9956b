"""Isaac Lab's manager terms for a batched task. Each calls the same functions that the MuJoCo engine calls."""

from typing import Any

import mujoco
import numpy as np
import torch
from isaaclab.envs import ManagerBasedRLEnv
from isaaclab.managers import ActionTerm, ActionTermCfg
from isaaclab.utils import configclass

from simgate.arrays import Floats
from simgate.tasks.scene import ROBOT

from .solver import solver
from .state import StateReader, as_tensor


def collide_boxes_as_mujoco_does(env: ManagerBasedRLEnv, env_ids: Any) -> None:
    """Use the analytic collider for pairs of boxes.

    MuJoCo Warp's default for them is its general convex collider, under which a pad loses a slippery part that MuJoCo
    holds. Isaac Lab has no setting for this flag. It must be set before the first step, which a GPU records.
    """
    solver(env).mjw_model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_NATIVECCD)


class Controller(ActionTerm):  # type: ignore[misc]
    """The task's own controller, from actions to joint targets."""

    def __init__(self, cfg: "ControllerCfg", env: ManagerBasedRLEnv) -> None:
        super().__init__(cfg, env)
        self._reader = StateReader.of(env)
        self._task = self._reader.task
        self._joint_ids = torch.tensor(self._reader.joint_ids, dtype=torch.int32, device=env.device)
        self._raw = torch.zeros(env.num_envs, self.action_dim, device=env.device)
        self._targets = as_tensor(self._reader.joint_pos(), env)

    @property
    def action_dim(self) -> int:
        return self._task.spec.actions.size

    @property
    def raw_actions(self) -> torch.Tensor:
        return self._raw

    @property
    def processed_actions(self) -> torch.Tensor:
        return self._targets

    def process_actions(self, actions: torch.Tensor) -> None:
        self._raw[:] = actions
        limits = self._task.spec.actions
        bounded = self._reaching(np.clip(actions.detach().cpu().numpy().astype(np.float64), limits.low, limits.high))
        reader, joints = self._reader, len(self._joint_ids)
        targets = as_tensor(reader.drive.targets(reader.everyone, reader.joint_pos(), bounded), self._env)
        self._targets = targets[:, :joints].contiguous()
        for column, name in enumerate(self._task.scene.slides, joints):
            self._env.scene[name].actuators.target_command.set_position_index(value=targets[:, [column]])
        reader.forget(written=False)

    def _reaching(self, actions: Floats) -> Floats:
        """What reaches the robot."""
        return actions

    def apply_actions(self) -> None:
        self._asset.actuators.target_command.set_position_index(value=self._targets, joint_ids=self._joint_ids)


@configclass
class ControllerCfg(ActionTermCfg):  # type: ignore[misc]
    class_type: type = Controller
    asset_name: str = ROBOT
    task: str = ""
    """Its source, as JSON."""
    structure: tuple[tuple[str, str], ...] = ()
