"""Read an Isaac Lab scene as the engine-free State of a batched task."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from isaaclab.envs import ManagerBasedRLEnv

from simgate.arrays import Floats, Ints
from simgate.engines.batched_task import load_batched
from simgate.engines.drive import Drive
from simgate.tasks.batched_env import Measurements, Physics, Tick
from simgate.tasks.scene import ROBOT, BatchedTask, State, frame
from simgate.tasks.source import TaskSource

from .solver import lost_contacts

CONTACTS = "contacts"
_TO_WXYZ = [0, 1, 2, 6, 3, 4, 5]
TO_XYZW = [0, 1, 2, 4, 5, 6, 3]


def as_array(value: Any) -> Floats:
    """From one of Isaac Lab's array proxies, on any device."""
    return np.array(value.torch.cpu().numpy(), dtype=np.float64)


def as_tensor(values: object, env: ManagerBasedRLEnv) -> torch.Tensor:
    return torch.as_tensor(np.ascontiguousarray(values, dtype=np.float32), device=env.device)


def source_in(controller: Any) -> TaskSource:
    """Isaac Lab copies and dumps its configurations, so the controller's has the task as JSON."""
    return TaskSource(**json.loads(controller.task))


class StateReader:
    """One for each environment. All its terms share one reading of each state."""

    def __init__(self, env: ManagerBasedRLEnv) -> None:
        told = env.cfg.actions.controller
        task: BatchedTask = load_batched(source_in(told), tuple((name, option) for name, option in told.structure))
        self._env, self.task, self.drive = env, task, Drive(task, env.num_envs)
        self.everyone, self.just_written = np.arange(env.num_envs), True
        robot, sensor = env.scene[ROBOT], env.scene[CONTACTS]
        self.joint_ids: list[int] = [robot.joint_names.index(joint.name) for joint in task.scene.joints]
        self._pairs = {
            contact: (
                sensor.sensor_names.index(contact.prop),
                [
                    index
                    for index, name in enumerate(sensor.filter_object_names)
                    if (name in robot.body_names if contact.body == ROBOT else name == contact.body)
                ],
            )
            for contact in task.scene.contacts
        }
        if unseen := [contact for contact, (_, bodies) in self._pairs.items() if not bodies]:
            raise RuntimeError(f"Isaac Lab's contact sensor does not see {unseen}")
        self._frame: Tick | None = None

    @classmethod
    def of(cls, env: ManagerBasedRLEnv) -> "StateReader":
        if not hasattr(env, "simgate_reader"):
            env.simgate_reader = cls(env)
        reader: StateReader = env.simgate_reader
        return reader

    def forget(self, written: bool) -> None:
        """The state is about to change: by a step, or because it is `written`."""
        self._frame, self.just_written = None, written

    def frame(self) -> Tick:
        if self._frame is None:
            with np.errstate(invalid="ignore", over="ignore"):
                state = self._state()
                self._frame = frame(self.task, state, loads=lambda: self.drive.loads(self.everyone, state))
        return self._frame

    def part(self, slots: Ints) -> Tick:
        whole = self.frame()

        def rows(values: Mapping[str, Any]) -> dict[str, Any]:
            return {name: one[slots] for name, one in values.items()}

        def physics() -> Physics:
            poses, forces_n = whole.physics()
            return rows(poses), rows(forces_n)

        measured = Measurements(**rows(vars(whole.measurements)))
        return Tick(
            rows(whole.observations),
            measured,
            whole.state[slots],
            truth=rows(whole.truth or {}),
            metrics=rows(whole.metrics),
            loads=lambda: rows(whole.loads()),
            physics=physics,
        )

    def joint_pos(self) -> Floats:
        return as_array(self._env.scene[ROBOT].data.joint_pos)[:, self.joint_ids]

    def _state(self) -> State:
        scene, props = self._env.scene, self.task.scene.props
        joint_pos, joint_vel = self.joint_pos(), as_array(scene[ROBOT].data.joint_vel)[:, self.joint_ids]
        origins = np.pad(scene.env_origins.cpu().numpy(), ((0, 0), (0, 4)))
        poses = {prop.name: as_array(scene[prop.name].data.root_link_pose_w)[:, _TO_WXYZ] - origins for prop in props}
        history = as_array(scene[CONTACTS].data.force_matrix_w_history)[:, ::-1]  # Isaac Lab puts the newest first.
        everything = np.concatenate([joint_pos, joint_vel, *poses.values()], axis=1)
        on_props = {contact: history[:, :, prop, bodies].sum(axis=2) for contact, (prop, bodies) in self._pairs.items()}
        return State(
            joint_pos=joint_pos,
            joint_vel=joint_vel,
            poses=poses,
            velocities={prop.name: as_array(scene[prop.name].data.root_com_lin_vel_w) for prop in props if prop.free},
            forces_n={contact: np.linalg.norm(force, axis=-1) for contact, force in on_props.items()},
            force_vectors_n={contact: -on_props[contact].mean(axis=1) for contact in self.task.scene.felt},
            diverged=~(np.abs(everything) < 1e6).all(axis=1) | lost_contacts(self._env),
            slides={name: as_array(scene[name].data.joint_pos)[:, 0] for name in self.task.scene.slides},
            scales=self.drive.scales(self.everyone),
            encoder_error=self.drive.encoder_error(self.everyone),
            parameters=self.drive.parameters(self.everyone),
        )
