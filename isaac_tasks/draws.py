"""The event term that gives each environment its draw."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
import warp
from isaaclab.envs import ManagerBasedRLEnv
from isaaclab.managers import EventTermCfg, ManagerTermBase

from simgate.faults.base import Draw, Setup
from simgate.tasks.scene import ROBOT, TOOL, pose_wxyz, setup_of

from .camera import aim
from .solver import clear_flags, geoms_of, shape_values, solver
from .state import TO_XYZW, Reader, as_array, as_tensor


class ApplyDraws(ManagerTermBase):  # type: ignore[misc]
    """Reset environments to their draws.

    Isaac Lab's stock randomisers share one global stream, so an episode would depend on its neighbours. An environment
    with no draw waiting in `next` gets a nominal one.
    """

    def __init__(self, cfg: EventTermCfg, env: ManagerBasedRLEnv) -> None:
        super().__init__(cfg, env)
        self.next: dict[int, Draw] = {}
        self._reader = Reader.of(env)
        self._task = self._reader.task

    @cached_property
    def _parts(self) -> "list[_Part]":
        """Isaac Lab makes its terms before it makes the solver."""
        return [_Part(self._env, name) for name in self._task.setup(np.random.default_rng(0)).mass_kg]

    def __call__(self, env: ManagerBasedRLEnv, env_ids: Any) -> None:
        self.start(self.slots(env_ids))

    def slots(self, env_ids: Any) -> list[int]:
        everyone = torch.arange(self._env.num_envs, device=self._env.device)
        slots: list[int] = everyone[slice(None) if env_ids is None else env_ids].tolist()
        return slots

    def start(self, slots: list[int]) -> None:
        for slot in slots:
            self._reader.drive.reset(slot, setup_of(self._task, self.next.pop(slot, Draw(slot))))
        self._write_state(slots)
        self._write_values(slots)
        clear_flags(self._env, slots)

    def change(self, slots: list[int], draws: Sequence[Draw]) -> None:
        for slot, draw in zip(slots, draws, strict=True):
            self._reader.drive.change(slot, setup_of(self._task, draw))
        self._write_values(slots)

    def _write_state(self, slots: list[int]) -> None:
        env, ids, setups = self._env, _ids(slots, self._env), [self._reader.drive.setups[slot] for slot in slots]
        joints = {"env_ids": ids, "joint_ids": _ids(self._reader.joint_ids, env)}
        position = as_tensor([setup.joint_pos for setup in setups], env)
        env.scene[ROBOT].write_joint_state_to_sim_index(position=position, velocity=position * 0, **joints)
        for prop in self._task.scene.props:
            asset, still = env.scene[prop.name], torch.zeros(len(slots), 6 if prop.free else 1, device=env.device)
            pose = as_tensor([pose_wxyz(setup.poses[prop.name])[TO_XYZW] for setup in setups], env)
            pose[:, :3] += env.scene.env_origins[slots]
            asset.write_root_pose_to_sim_index(root_pose=pose, env_ids=ids)
            if prop.free:
                asset.write_root_velocity_to_sim_index(root_velocity=still, env_ids=ids)
            elif prop.slide:
                asset.write_joint_state_to_sim_index(position=still, velocity=still, env_ids=ids)

    def _write_values(self, slots: list[int]) -> None:
        from newton import ModelFlags  # Importing Newton any earlier would come before `skip_gradient_kernels`.

        env, scene, setups = self._env, self._task.scene, [self._reader.drive.setups[slot] for slot in slots]
        robot, joints = env.scene[ROBOT], {"env_ids": _ids(slots, env), "joint_ids": _ids(self._reader.joint_ids, env)}
        efforts, stiffnesses, frictions = (
            as_tensor(list(map(values, setups)), env)
            for values in (scene.efforts, scene.stiffnesses, scene.dry_frictions)
        )
        robot.write_joint_effort_limit_to_sim_index(limits=efforts, **joints)
        robot.write_joint_stiffness_to_sim_index(stiffness=stiffnesses, **joints)
        robot.write_joint_friction_coefficient_to_sim_index(joint_friction_coeff=frictions, **joints)
        _push(env, robot, robot.body_names.index(scene.tool), slots, [setup.push_n.get(TOOL) for setup in setups])
        for part in self._parts:
            part.write(slots, setups)
        for name in setups[0].friction:
            frictions = as_tensor([[setup.friction[name]] for setup in setups], env)
            shape_values(env, env.scene[name], "shape_material_mu")[slots] = frictions
        env.sim.physics_manager.add_model_change(ModelFlags.SHAPE_PROPERTIES)
        if self._task.spec.renders:
            aim(env, slots)
        self._reader.forget(written=True)


class _Part:
    """A free prop whose values an episode sets."""

    def __init__(self, env: ManagerBasedRLEnv, name: str) -> None:
        self._env, self._name, self._asset = env, name, env.scene[name]
        data = self._asset.data
        self._inertia_per_kg = (as_array(data.body_inertia) / as_array(data.body_mass)[..., None])[0]
        self._centre, self._size = as_array(data.body_com_pos_b)[0], self._shapes("shape_scale")[0].clone()
        # Newton hands neither a shape's priority nor its bounds on to MuJoCo Warp.
        physics, self._geoms = solver(env), geoms_of(env, name)
        warp.to_torch(physics.mjw_model.geom_priority)[self._geoms] = 1
        self._bounds = warp.to_torch(physics.mjw_model.geom_rbound)
        self._radius = self._bounds[0, self._geoms].clone()
        warp.to_torch(physics.mjw_model.geom_aabb)[:, self._geoms, 1] *= 3  # It only culls, so it may be too large.

    def _shapes(self, attribute: str) -> torch.Tensor:
        return shape_values(self._env, self._asset, attribute)

    def write(self, slots: list[int], setups: Sequence[Setup]) -> None:
        env, asset, name, ids = self._env, self._asset, self._name, _ids(slots, self._env)
        mass_kg = np.array([[setup.mass_kg[name]] for setup in setups])
        scale = np.array([[setup.scale.get(name, 1.0)] for setup in setups])
        asset.set_masses_index(masses=as_tensor(mass_kg, env), env_ids=ids)
        inertia = (mass_kg * scale**2)[..., None] * self._inertia_per_kg
        asset.set_inertias_index(inertias=as_tensor(inertia, env), env_ids=ids)
        centres = [self._centre + setup.mass_centre.get(name, 0.0) for setup in setups]
        asset.set_coms_index(coms=as_tensor(centres, env), env_ids=ids)
        scene = Reader.of(env).task.scene
        self._shapes("mujoco.solref")[slots] = as_tensor([[scene.contact_spring(one, name)] for one in setups], env)
        impedances = [[scene.contact_impedance(setup, name)] for setup in setups]
        self._shapes("mujoco.geom_solimp")[slots, :, :2] = as_tensor(impedances, env)
        self._shapes("shape_scale")[slots] = self._size * as_tensor(scale, env)[..., None]
        self._bounds[ids.long()[:, None], self._geoms] = self._radius * as_tensor(scale, env)
        _push(env, asset, 0, slots, [setup.push_n.get(name) for setup in setups])


def _ids(indices: Sequence[int], env: ManagerBasedRLEnv) -> torch.Tensor:
    return torch.tensor(indices, dtype=torch.int32, device=env.device)


def _push(env: ManagerBasedRLEnv, asset: Any, body: int, slots: list[int], forces_n: Sequence[Any]) -> None:
    composer = asset.permanent_wrench_composer
    if composer.active or any(force is not None for force in forces_n):
        forces = as_tensor([[np.zeros(3) if force is None else force] for force in forces_n], env)
        composer.set_forces_and_torques_index(
            forces=forces, body_ids=_ids([body], env), env_ids=_ids(slots, env), is_global=True
        )
