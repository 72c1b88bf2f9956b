"""The event term that gives each environment of a batched task its episode's start state and physical faults."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from isaaclab.envs import ManagerBasedRLEnv
from isaaclab.managers import EventTermCfg, ManagerTermBase

from simgate.faults.base import Draw
from simgate.tasks.scene import ROBOT, TOOL, plain_setup, pose_wxyz, setup_of

from ..physical.actuators import find_actuator_groups
from ..physical.joints import JointFaults
from ..physical.surfaces import SurfaceFaults
from ..physical.writer import IsaacFaultWriter, SceneBody
from ..solver import OverflowFlags, geoms_of_bodies
from ..tensors import as_ids, as_tensor
from .camera import place_cameras
from .state import POSE_TO_XYZW, StateReader


class ApplyDraws(ManagerTermBase):  # type: ignore[misc]
    """Reset environments to their draws.

    This takes the place of Isaac Lab's stock randomisers. Those share one global random stream, so an episode would
    depend on its neighbours. An environment with no draw queued gets a nominal one.
    """

    def __init__(self, cfg: EventTermCfg, env: ManagerBasedRLEnv) -> None:
        super().__init__(cfg, env)
        self._queued_draws: dict[int, Draw] = {}
        self._reader = StateReader.of(env)
        self._task = self._reader.task

    def __call__(self, env: ManagerBasedRLEnv, env_ids: Any) -> None:
        """Start an episode in each environment that Isaac Lab resets."""
        self.start(self.slots_of(env_ids))

    def slots_of(self, env_ids: Any) -> list[int]:
        """Return Isaac Lab's `env_ids`, which may be indices, a slice or None for all, as a list."""
        if env_ids is None:
            env_ids = slice(None)
        all_slots = torch.arange(self._env.num_envs, device=self._env.device)
        slots: list[int] = all_slots[env_ids].tolist()
        return slots

    def queue(self, slots: list[int], draws: Sequence[Draw]) -> None:
        """Set the draws that these slots get when they next start."""
        self._queued_draws.update(zip(slots, draws, strict=True))

    def start(self, slots: list[int]) -> None:
        """Write the start state and the physical faults of each slot's queued draw."""
        for slot in slots:
            draw = self._queued_draws.pop(slot, Draw(slot))
            self._reader.drive.reset(slot, setup_of(self._task, draw))
        self._write_start_state(slots)
        self._write_faults(slots)
        OverflowFlags(self._env).clear(slots)

    def change(self, slots: list[int], draws: Sequence[Draw]) -> None:
        """Write the draws' physical faults in mid-episode, and leave the bodies where they are."""
        for slot, draw in zip(slots, draws, strict=True):
            self._reader.drive.change(slot, setup_of(self._task, draw))
        self._write_faults(slots)

    def _write_start_state(self, slots: list[int]) -> None:
        """Put the robot and each prop at its start, at rest."""
        env = self._env
        env_ids = as_ids(slots, env)
        setups = [self._reader.drive.setups[slot] for slot in slots]

        joint_pos = as_tensor([setup.joint_pos for setup in setups], env)
        env.scene[ROBOT].write_joint_state_to_sim_index(
            position=joint_pos,
            velocity=joint_pos * 0,
            env_ids=env_ids,
            joint_ids=as_ids(self._reader.joint_ids, env),
        )
        for prop in self._task.scene.props:
            asset = env.scene[prop.name]
            poses = as_tensor([pose_wxyz(setup.poses[prop.name])[POSE_TO_XYZW] for setup in setups], env)
            poses[:, :3] += env.scene.env_origins[slots]
            asset.write_root_pose_to_sim_index(root_pose=poses, env_ids=env_ids)
            if prop.free:
                zero_twists = torch.zeros(len(slots), 6, device=env.device)
                asset.write_root_velocity_to_sim_index(root_velocity=zero_twists, env_ids=env_ids)
            elif prop.slide:
                zeros = torch.zeros(len(slots), 1, device=env.device)
                asset.write_joint_state_to_sim_index(position=zeros, velocity=zeros, env_ids=env_ids)

    def _write_faults(self, slots: list[int]) -> None:
        self._fault_writer.write(slots, [self._reader.drive.setups[slot] for slot in slots])
        if self._task.spec.renders:
            place_cameras(self._env, slots)
        self._reader.invalidate(written=True)

    @cached_property
    def _fault_writer(self) -> IsaacFaultWriter:
        """The writer of physical faults. It is built on first use, since Isaac Lab makes terms before the solver."""
        env = self._env
        scene = self._task.scene
        robot = env.scene[ROBOT]
        nominal = plain_setup(self._task, Draw(0))

        # A fault can act on the tool, and on the loose props that the task gives a mass or that can be pushed.
        target_props = {*nominal.mass_kg, *self._task.spec.targets("push")}
        bodies = {prop.name: SceneBody(env.scene[prop.name], 0) for prop in scene.props if prop.name in target_props}
        bodies[TOOL] = SceneBody(robot, robot.body_names.index(scene.tool))
        joint_groups = {}
        for name, joint_indices in scene.groups.items():
            joint_groups[name] = [self._reader.joint_ids[index] for index in joint_indices]
        joints = JointFaults(env, robot, find_actuator_groups(env, robot).values(), joint_groups)

        surface_props = {name: env.scene[name] for name in (*nominal.friction, *nominal.mass_kg)}
        geoms = {name: geoms_of_bodies(env, asset, asset.body_names) for name, asset in surface_props.items()}
        surfaces = SurfaceFaults(env, geoms)
        for name in geoms:
            surfaces.give_priority([name])

        writer = IsaacFaultWriter(env, bodies, joints, surfaces)
        for name in nominal.mass_kg:
            writer.make_resizable(name)
        return writer
