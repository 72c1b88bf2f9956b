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

from ..solver import solver
from ..tensors import as_ids, as_tensor
from .state import StateReader


def collide_boxes_as_mujoco_does(env: ManagerBasedRLEnv, env_ids: Any) -> None:
    """Use the analytic collider for pairs of boxes. This is a start-up event.

    MuJoCo Warp's default for them is its general convex collider, under which a pad loses a slippery part that it grips
    in MuJoCo. Isaac Lab has no setting for this flag. It must be set before the first step, which a GPU records.
    """
    solver(env).mjw_model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_NATIVECCD)


class Controller(ActionTerm):  # type: ignore[misc]
    """The action term that runs the task's controller, which turns actions into joint targets."""

    def __init__(self, cfg: "ControllerCfg", env: ManagerBasedRLEnv) -> None:
        super().__init__(cfg, env)
        self._reader = StateReader.of(env)
        self._task = self._reader.task
        self._joint_ids = as_ids(self._reader.joint_ids, env)
        self._raw_actions = torch.zeros(env.num_envs, self.action_dim, device=env.device)
        self._joint_targets = as_tensor(self._reader.joint_pos(), env)

    @property
    def action_dim(self) -> int:
        """The number of values in one action."""
        return self._task.spec.actions.size

    @property
    def raw_actions(self) -> torch.Tensor:
        """The last actions as they were sent, before clipping."""
        return self._raw_actions

    @property
    def processed_actions(self) -> torch.Tensor:
        """The position targets of the robot's joints."""
        return self._joint_targets

    def process_actions(self, actions: torch.Tensor) -> None:
        """Clip the actions and compute the targets. Isaac Lab calls this once a tick."""
        reader = self._reader
        limits = self._task.spec.actions
        self._raw_actions[:] = actions
        sent = actions.detach().cpu().numpy().astype(np.float64)
        received = self._apply_action_faults(np.clip(sent, limits.low, limits.high))

        # There is a column for each of the robot's joints, and then one for each sliding prop.
        targets = as_tensor(reader.drive.targets(reader.all_slots, reader.joint_pos(), received), self._env)
        joint_count = len(self._joint_ids)
        self._joint_targets = targets[:, :joint_count].contiguous()
        for column, name in enumerate(self._task.scene.slides, start=joint_count):
            self._env.scene[name].actuators.target_command.set_position_index(value=targets[:, [column]])
        reader.invalidate(written=False)

    def _apply_action_faults(self, actions: Floats) -> Floats:
        """Return the actions that reach the robot. In evaluation, the episode loop has already applied the faults."""
        return actions

    def apply_actions(self) -> None:
        """Send the targets to the robot's servos. Isaac Lab calls this at every physics step."""
        self._asset.actuators.target_command.set_position_index(value=self._joint_targets, joint_ids=self._joint_ids)


@configclass
class ControllerCfg(ActionTermCfg):  # type: ignore[misc]
    """The configuration of `Controller`. It also tells `StateReader` which task to load."""

    class_type: type = Controller
    asset_name: str = ROBOT
    task: str = ""
    """The task's `TaskSource`, as JSON."""
    structure: tuple[tuple[str, str], ...] = ()
    """The `Structure` that the scene is built with."""
