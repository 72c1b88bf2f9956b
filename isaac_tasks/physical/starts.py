"""Write the faults that set how an episode of a registered task starts: a slope, and where an object lies."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from simgate.faults.base import Draw
from simgate.faults.scene_setup import Setup
from simgate.faults.terrain import Slope

from ..solver import as_view, solver
from ..tensors import as_ids, as_tensor
from .values import FaultedValues


def has_gravity(env: Any) -> bool:
    """Return whether gravity now pulls down in every environment. An event may have changed the configured one."""
    return bool((as_view(solver(env).model.gravity)[: env.num_envs, 2] < 0).all())


class Slopes:
    """Tilts gravity in each environment, since they all share the ground. The world's frame is then the slope's."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self._all_gravity = as_view(solver(env).model.gravity)[: env.num_envs]
        self.gravity = FaultedValues(lambda: self._all_gravity, self._write_gravity)

    def write(self, slots: Sequence[int], draws: Sequence[Draw]) -> None:
        """Give each slot the slope of its draw, if it has one."""
        slopes = [
            (row, Slope.filled(fault.values))
            for row, draw in enumerate(draws)
            for fault in draw.faults
            if fault.name == Slope.name
        ]
        if not slopes and not self.gravity.has_faults:
            return
        # A tilt is a complex number here: its size is the angle, and it points uphill.
        tilts_rad = np.zeros(len(draws), dtype=complex)
        for row, values in slopes:
            tilts_rad[row] += values["angle_rad"] * np.exp(1j * values["heading_rad"])
        angles_rad = np.abs(tilts_rad)
        uphill = np.sin(angles_rad) * np.exp(1j * np.angle(tilts_rad))
        changes_of_vertical = as_tensor(np.column_stack([uphill.real, uphill.imag, np.cos(angles_rad) - 1]), self._env)

        slot_ids = as_ids(slots, self._env)
        self.gravity.set(slot_ids, offsets=self.gravity.base()[slot_ids, 2:] * changes_of_vertical)

    def _write_gravity(self, gravity: torch.Tensor, env_ids: torch.Tensor) -> None:
        from newton import ModelFlags  # Importing Newton any earlier would come before `skip_gradient_kernels`.

        self._all_gravity[env_ids] = gravity
        self._env.sim.physics_manager.add_model_change(ModelFlags.MODEL_PROPERTIES)


class LooseAsset:
    """An asset that a fault can put somewhere else at the start."""

    def __init__(self, env: Any, name: str, asset: Any) -> None:
        self._env = env
        self._name = name
        self._asset = asset
        x_m, y_m, z_m = asset.data.default_root_pose.torch[0, :3].tolist()
        self.spot_m = (x_m, y_m, z_m)
        """Where the task's configuration puts it, before any scatter."""

    def place(self, slots: Sequence[int], setups: Sequence[Setup]) -> None:
        """Move the asset to the setups' poses. What is NaN in those stays as the task's reset drew it."""
        from isaaclab.utils.math import quat_from_euler_xyz, quat_mul

        rows = [row for row, setup in enumerate(setups) if self._name in setup.poses]
        drawn_poses = np.array([setups[row].poses[self._name] for row in rows])
        if np.isnan(drawn_poses).all():
            return
        is_moved = ~np.isnan(drawn_poses).all(axis=1)
        drawn = as_tensor(drawn_poses[is_moved], self._env)
        env_ids = as_ids(np.array(slots)[rows][is_moved].tolist(), self._env)

        poses = self._asset.data.root_link_pose_w.torch[env_ids]
        positions_m = drawn[:, :2] + self._env.scene.env_origins[env_ids, :2]
        poses[:, :2] = torch.where(positions_m.isnan(), poses[:, :2], positions_m)
        yaws_rad = drawn[:, 3]
        turns = quat_from_euler_xyz(torch.zeros_like(yaws_rad), torch.zeros_like(yaws_rad), yaws_rad)
        turned = quat_mul(turns, self._asset.data.default_root_pose.torch[env_ids, 3:])
        poses[:, 3:] = torch.where(yaws_rad[:, None].isnan(), poses[:, 3:], turned)
        self._asset.write_root_pose_to_sim_index(root_pose=poses, env_ids=env_ids)
