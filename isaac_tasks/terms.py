"""Isaac Lab's manager terms for a built-in task. Each calls the same functions that the MuJoCo engine calls."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np
import torch
import warp
from isaaclab.envs import ManagerBasedRLEnv
from isaaclab.managers import ActionTerm, ActionTermCfg, EventTermCfg, ManagerTermBase
from isaaclab.utils import configclass
from newton import ModelFlags

from simgate.faults.base import Draw, Setup
from simgate.hashing import derive_seed
from simgate.tasks.registry import TASKS
from simgate.tasks.scene import ROBOT, pose_wxyz, setup_of

from .state import TO_XYZW, Reader, as_array, as_tensor, solver, solver_flags


def observation(env: ManagerBasedRLEnv, task: str, channel: str) -> torch.Tensor:
    return as_tensor(Reader.of(env, TASKS[task]).frame().observations[channel], env)


def progress(env: ManagerBasedRLEnv, task: str) -> torch.Tensor:
    return as_tensor(Reader.of(env, TASKS[task]).frame().measurements.progress, env)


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
        self._task = TASKS[cfg.task]
        self._reader = Reader.of(env, self._task)
        self._joint_ids = torch.tensor(self._reader.joint_ids, dtype=torch.int32, device=env.device)
        self._raw = torch.zeros(env.num_envs, self.action_dim, device=env.device)
        self._targets = as_tensor(self._reader.joint_pos(), env)

    @property
    def action_dim(self) -> int:
        return len(self._task.spec.rest_action)

    @property
    def raw_actions(self) -> torch.Tensor:
        return self._raw

    @property
    def processed_actions(self) -> torch.Tensor:
        return self._targets

    def process_actions(self, actions: torch.Tensor) -> None:
        self._raw[:] = actions
        bounded = np.clip(actions.detach().cpu().numpy().astype(np.float64), -1.0, 1.0)
        self._targets = as_tensor(self._task.control(self._reader.joint_pos(), bounded), self._env)
        self._reader.forget()

    def apply_actions(self) -> None:
        self._asset.actuators.target_command.set_position_index(value=self._targets, joint_ids=self._joint_ids)


@configclass
class ControllerCfg(ActionTermCfg):  # type: ignore[misc]
    class_type: type = Controller
    asset_name: str = ROBOT
    task: str = ""


class ApplyDraws(ManagerTermBase):  # type: ignore[misc]
    """Reset environments to their draws.

    Isaac Lab's stock randomisers share one global stream, so an episode would depend on its neighbours. An environment
    with no draw waiting in `next` gets a nominal one, from seeds of the `data` purpose.
    """

    def __init__(self, cfg: EventTermCfg, env: ManagerBasedRLEnv) -> None:
        super().__init__(cfg, env)
        self.next: dict[int, Draw] = {}
        self._task = TASKS[cfg.params["task"]]
        self._setups: dict[int, Setup] = {}
        self._started = 0
        free = [env.scene[prop.name] for prop in self._task.scene.props if prop.free]
        self._inertia_per_kg = {
            asset: (as_array(asset.data.body_inertia) / as_array(asset.data.body_mass)[..., None])[0] for asset in free
        }

    def __call__(self, env: ManagerBasedRLEnv, env_ids: Any, task: str) -> None:
        slots = torch.arange(env.num_envs, device=env.device)[slice(None) if env_ids is None else env_ids].tolist()
        for slot in slots:
            self._started += 1
            draw = self.next.pop(slot, None) or Draw(derive_seed("data", str(env.cfg.seed), self._started))
            self._setups[slot] = setup_of(self._task, draw)
        self._write_state(slots)
        self._write_values(slots)
        solver_flags(env)[slots] = 0
        Reader.of(env, self._task).forget()

    def change(self, slot: int, draw: Draw) -> None:
        self._setups[slot] = setup_of(self._task, draw)
        self._write_values([slot])

    def _ids(self, slots: Sequence[int]) -> torch.Tensor:
        return torch.tensor(slots, dtype=torch.int32, device=self._env.device)

    def _write_state(self, slots: list[int]) -> None:
        env, ids, setups = self._env, self._ids(slots), [self._setups[slot] for slot in slots]
        joints = {"env_ids": ids, "joint_ids": self._ids(Reader.of(env, self._task).joint_ids)}
        position = as_tensor([setup.joint_pos for setup in setups], env)
        env.scene[ROBOT].write_joint_state_to_sim_index(position=position, velocity=position * 0, **joints)
        for prop in self._task.scene.props:
            pose = as_tensor([pose_wxyz(setup.poses[prop.name])[TO_XYZW] for setup in setups], env)
            pose[:, :3] += env.scene.env_origins[slots]
            env.scene[prop.name].write_root_pose_to_sim_index(root_pose=pose, env_ids=ids)
            if prop.free:
                still = torch.zeros(len(slots), 6, device=env.device)
                env.scene[prop.name].write_root_velocity_to_sim_index(root_velocity=still, env_ids=ids)

    def _write_values(self, slots: list[int]) -> None:
        env, ids, setups = self._env, self._ids(slots), [self._setups[slot] for slot in slots]
        env.scene[ROBOT].write_joint_effort_limit_to_sim_index(
            limits=as_tensor([self._task.scene.efforts(setup) for setup in setups], env),
            joint_ids=self._ids(Reader.of(env, self._task).joint_ids),
            env_ids=ids,
        )
        for name in setups[0].mass_kg:
            asset, mass_kg = env.scene[name], np.array([[setup.mass_kg[name]] for setup in setups])
            inertia = mass_kg[..., None] * self._inertia_per_kg[asset]
            asset.set_masses_index(masses=as_tensor(mass_kg, env), env_ids=ids)
            asset.set_inertias_index(inertias=as_tensor(inertia, env), env_ids=ids)
        physics = env.sim.physics_manager
        for name in setups[0].friction:
            shapes = env.scene[name].root_view.get_attribute("shape_material_mu", physics.get_model())[:, 0]
            warp.to_torch(shapes)[slots] = as_tensor([[setup.friction[name]] for setup in setups], env)
        physics.add_model_change(ModelFlags.SHAPE_PROPERTIES)
