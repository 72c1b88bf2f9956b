"""The event term that gives each environment its draw."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from isaaclab.envs import ManagerBasedRLEnv
from isaaclab.managers import EventTermCfg, ManagerTermBase

from simgate.faults.base import Draw
from simgate.tasks.scene import ROBOT, TOOL, plain_setup, pose_wxyz, setup_of

from .camera import aim
from .faults import IsaacFaultWriter, SceneBody, as_ids
from .solver import clear_flags
from .state import TO_XYZW, StateReader, as_tensor


class ApplyDraws(ManagerTermBase):  # type: ignore[misc]
    """Reset environments to their draws.

    Isaac Lab's stock randomisers share one global stream, so an episode would depend on its neighbours. An environment
    with no draw waiting in `next` gets a nominal one.
    """

    def __init__(self, cfg: EventTermCfg, env: ManagerBasedRLEnv) -> None:
        super().__init__(cfg, env)
        self.next: dict[int, Draw] = {}
        self._reader = StateReader.of(env)
        self._task = self._reader.task

    @cached_property
    def _faults(self) -> IsaacFaultWriter:
        """Isaac Lab makes its terms before it makes the solver."""
        env = self._env
        scene = self._task.scene
        setup = plain_setup(self._task, Draw(0))
        robot = env.scene[ROBOT]
        bodies = {
            prop.name: SceneBody(env.scene[prop.name], 0) for prop in scene.props if prop.name in self._faulty_props()
        }
        bodies[TOOL] = SceneBody(robot, robot.body_names.index(scene.tool))
        groups = {name: [self._reader.joint_ids[place] for place in places] for name, places in scene.groups.items()}
        surfaces = {name: env.scene[name] for name in (*setup.friction, *setup.mass_kg)}
        faults = IsaacFaultWriter(env, robot, bodies, groups, surfaces)
        faults.give_priority(surfaces)
        for name in setup.mass_kg:
            faults.make_adjustable(name, scene.solver.contact_time_s)
        return faults

    def _faulty_props(self) -> set[str]:
        """Return the loose props that the task weighs, or that a fault can push."""
        weighed = plain_setup(self._task, Draw(0)).mass_kg
        return {*weighed, *self._task.spec.targets("push")}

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
        env, ids, setups = self._env, as_ids(slots, self._env), [self._reader.drive.setups[slot] for slot in slots]
        joints = {"env_ids": ids, "joint_ids": as_ids(self._reader.joint_ids, env)}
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
        self._faults.write(slots, [self._reader.drive.setups[slot] for slot in slots])
        if self._task.spec.renders:
            aim(self._env, slots)
        self._reader.forget(written=True)
