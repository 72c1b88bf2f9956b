"""Read an Isaac Lab scene as a batched task's `State`, which is the same on every engine."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from isaaclab.envs import ManagerBasedRLEnv

from simgate.arrays import Floats, Ints
from simgate.engines.batched_task import load_batched_task
from simgate.engines.drive import Drive
from simgate.tasks.batched_env import Measurements, Physics, Tick
from simgate.tasks.scene import ROBOT, BatchedTask, Contact, State, build_tick
from simgate.tasks.source import TaskSource

from ..solver import OverflowFlags
from ..tensors import as_float64, as_numpy

CONTACT_SENSOR = "contacts"
"""The contact sensor's name in the scene."""

# A pose is a position and a quaternion. Isaac Lab orders the quaternion as xyzw, and simgate as wxyz.
_POSE_TO_WXYZ = [0, 1, 2, 6, 3, 4, 5]
POSE_TO_XYZW = [0, 1, 2, 4, 5, 6, 3]

_DIVERGENCE_LIMIT = 1e6
"""A position or a velocity this large, or a NaN, means that the physics has diverged."""


class StateReader:
    """A batched task, with the current state of its scene.

    Each `ManagerBasedRLEnv` has one reader, which `of` returns, so that all its terms share one reading of each state.
    """

    def __init__(self, env: ManagerBasedRLEnv) -> None:
        self._env = env
        self.task = _load_task(env.cfg.actions.controller)
        self.drive = Drive(self.task, env.num_envs)
        self.all_slots = np.arange(env.num_envs)
        self.just_written = True
        """Whether the state was last changed by a write, such as a reset, and not by a step."""

        robot = env.scene[ROBOT]
        self.joint_ids: list[int] = [robot.joint_names.index(joint.name) for joint in self.task.scene.joints]
        """Isaac Lab's index of each of the task's joints, in the task's order."""
        self._sensor_indices = {contact: _find_in_sensor(env, contact) for contact in self.task.scene.contacts}
        unsensed = [contact for contact, (_, body_indices) in self._sensor_indices.items() if not body_indices]
        if unsensed:
            raise RuntimeError(f"Isaac Lab's contact sensor does not see {unsensed}")
        self._cached_tick: Tick | None = None

    @classmethod
    def of(cls, env: ManagerBasedRLEnv) -> "StateReader":
        """Return the environment's reader, which is made on first use."""
        if not hasattr(env, "simgate_reader"):
            env.simgate_reader = cls(env)
        reader: StateReader = env.simgate_reader
        return reader

    def invalidate(self, written: bool) -> None:
        """Drop the cached reading, because the state changes: by a step, or because it is `written` directly."""
        self._cached_tick = None
        self.just_written = written

    def read_all(self) -> Tick:
        """Return the current tick of every slot."""
        if self._cached_tick is None:
            with np.errstate(invalid="ignore", over="ignore"):  # A slot that has diverged is flagged in the state.
                state = self._read_state()
                self._cached_tick = build_tick(self.task, state, loads=lambda: self.drive.loads(self.all_slots, state))
        return self._cached_tick

    def read(self, slots: Ints) -> Tick:
        """Return the current tick of these slots."""
        tick = self.read_all()

        def select(arrays: Mapping[str, Any]) -> dict[str, Any]:
            return {name: values[slots] for name, values in arrays.items()}

        def physics() -> Physics:
            poses, forces_n = tick.physics()
            return select(poses), select(forces_n)

        return Tick(
            observations=select(tick.observations),
            measurements=Measurements(**select(vars(tick.measurements))),
            state=tick.state[slots],
            truth=select(tick.truth or {}),
            metrics=select(tick.metrics),
            loads=lambda: select(tick.loads()),
            physics=physics,
        )

    def joint_pos(self) -> Floats:
        """Return the robot's joint positions, (envs, joints), in the task's order."""
        return as_float64(self._env.scene[ROBOT].data.joint_pos)[:, self.joint_ids]

    def _read_state(self) -> State:
        scene = self._env.scene
        joint_pos = self.joint_pos()
        joint_vel = as_float64(scene[ROBOT].data.joint_vel)[:, self.joint_ids]

        origins = np.pad(scene.env_origins.cpu().numpy(), ((0, 0), (0, 4)))  # Zeros for the quaternion.
        poses = {}
        velocities = {}
        for prop in self.task.scene.props:
            data = scene[prop.name].data
            poses[prop.name] = as_float64(data.root_link_pose_w)[:, _POSE_TO_WXYZ] - origins
            if prop.free:
                velocities[prop.name] = as_float64(data.root_com_lin_vel_w)

        forces_on_props_n = self._read_contact_forces()
        coordinates = np.concatenate([joint_pos, joint_vel, *poses.values()], axis=1)
        is_bounded = (np.abs(coordinates) < _DIVERGENCE_LIMIT).all(axis=1)
        return State(
            joint_pos=joint_pos,
            joint_vel=joint_vel,
            poses=poses,
            velocities=velocities,
            forces_n={contact: np.linalg.norm(force, axis=-1) for contact, force in forces_on_props_n.items()},
            # The body feels the opposite of the force on the prop.
            force_vectors_n={contact: -forces_on_props_n[contact].mean(axis=1) for contact in self.task.scene.felt},
            diverged=~is_bounded | as_numpy(OverflowFlags(self._env).lost_contacts()),
            slides={name: as_float64(scene[name].data.joint_pos)[:, 0] for name in self.task.scene.slides},
            scales=self.drive.scales(self.all_slots),
            encoder_error=self.drive.encoder_error(self.all_slots),
            parameters=self.drive.parameters(self.all_slots),
        )

    def _read_contact_forces(self) -> dict[Contact, Floats]:
        """Return the force on the prop of each contact at each physics step of the tick, as (envs, steps, 3)."""
        newest_first = as_float64(self._env.scene[CONTACT_SENSOR].data.force_matrix_w_history)
        history = newest_first[:, ::-1]
        forces_n = {}
        for contact, (prop_index, body_indices) in self._sensor_indices.items():
            forces_n[contact] = history[:, :, prop_index, body_indices].sum(axis=2)
        return forces_n


def _load_task(controller_config: Any) -> BatchedTask:
    """Load the task that a `ControllerCfg` names. Isaac Lab copies and dumps configurations, so it has plain data."""
    source = TaskSource(**json.loads(controller_config.task))
    structure = tuple((name, option) for name, option in controller_config.structure)
    return load_batched_task(source, structure)


def _find_in_sensor(env: ManagerBasedRLEnv, contact: Contact) -> tuple[int, list[int]]:
    """Find a contact in the sensor's force matrix. Return the prop's index, and those of the other side's bodies."""
    sensor = env.scene[CONTACT_SENSOR]
    prop_index = sensor.sensor_names.index(contact.prop)
    body_names = env.scene[ROBOT].body_names if contact.body == ROBOT else [contact.body]
    body_indices = [index for index, name in enumerate(sensor.filter_object_names) if name in body_names]
    return prop_index, body_indices
