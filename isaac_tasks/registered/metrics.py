"""Measure the ready-made metrics of a registered task, on its device. Only those that it declares cost anything."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import torch

from simgate.errors import InputError
from simgate.metrics.declared import TRACKING_ERROR, Metric
from simgate.metrics.from_mujoco import FootSlip, Jerk, MechanicalEnergy, MechanicalPower, PeakTorque

from ..physical.scene_parts import SceneParts
from ..solver import solver
from ..tensors import unwrapped
from .signals import read_contact_sensors

_Reader = Callable[[], torch.Tensor]


class WaveMetrics:
    """The metrics of `simgate.metrics.from_mujoco`, for all slots at once. They measure the binding's `robot`."""

    def __init__(self, env: Any, binding: Mapping[str, Any], metrics: Mapping[str, Metric], parts: SceneParts) -> None:
        self._env = env
        self._parts = parts
        self._robot = parts.robot
        self._has_stepped = False
        self._joint_speeds: list[torch.Tensor] = []
        """Those at the last three ticks, if the jerk is measured."""
        self._measures_jerk = any(metric.ready_made == Jerk.name for metric in metrics.values())
        self._joint_meter: Any = None
        self._readers = {
            name: self._reader(name, metric.ready_made, binding["metrics"][name]["feet"])
            for name, metric in metrics.items()
            if metric.ready_made not in ("", TRACKING_ERROR)
        }

    def _reader(self, name: str, ready_made: str, feet: list[str]) -> _Reader:
        if ready_made in (MechanicalPower.name, MechanicalEnergy.name):
            self._start_joint_meter()
            return lambda: self._joint_meter.work_j.sum(dim=1) / self._env.step_dt
        if ready_made == PeakTorque.name:
            self._start_joint_meter()
            return lambda: self._joint_meter.peak_efforts.amax(dim=1)
        if ready_made == Jerk.name:
            return self._jerk
        if ready_made == FootSlip.name:
            return self._slip_reader(f"metrics.{name}.feet", feet)
        raise InputError(
            f"metrics.{name}: the plug-in {ready_made} is measured only on a MuJoCo model. "
            "Give the metric a `signal`, such as FILE.py:NAME."
        )

    def _start_joint_meter(self) -> None:
        if self._joint_meter:
            return
        if not solver(self._env):
            self._joint_meter = ReportedJointMeter(self._env, self._robot)
            return
        from .step_meters import JointMeter

        self._joint_meter = JointMeter(self._env, self._robot)

    def _slip_reader(self, key: str, names: list[str]) -> _Reader:
        if not solver(self._env):
            raise InputError(f"{key}: it needs the contacts of Newton's MuJoCo Warp solver. Use a `signal` instead.")
        from .step_meters import SlipMeter

        feet = []
        for name in names:
            part = self._parts.find(name, key)
            geoms_by_body = [self._parts.of_bodies(part.asset, [body]).geoms for body in part.bodies]
            if not geoms_by_body or not all(geoms_by_body):
                raise InputError(f"{key}: '{name}' must be bodies that each have a shape that collides.")
            feet += geoms_by_body
        return SlipMeter(self._env, feet).speeds_m_s

    def _jerk(self) -> torch.Tensor:
        if len(self._joint_speeds) < 3 or not self._robot.num_joints:
            return self._zeros
        earliest, middle, latest = self._joint_speeds
        jerks = (latest - 2 * middle + earliest) / self._env.step_dt**2
        root_mean_squares: torch.Tensor = jerks.square().mean(dim=1).sqrt()
        return root_mean_squares

    @cached_property
    def _zeros(self) -> torch.Tensor:
        return torch.zeros(self._env.num_envs, dtype=torch.float64, device=self._env.device)

    def read(self, has_stepped: bool) -> dict[str, torch.Tensor]:
        """Return each metric's value for the tick that has just ended, (slots,). After a reset they are all zero."""
        self._has_stepped = has_stepped
        if self._measures_jerk:
            earlier_speeds = self._joint_speeds[-2:] if has_stepped else []
            self._joint_speeds = [*earlier_speeds, unwrapped(self._robot.data.joint_vel).double()]
        values = {name: read().double() if has_stepped else self._zeros for name, read in self._readers.items()}
        if self._joint_meter:
            self._joint_meter.work_j.zero_()
            self._joint_meter.peak_efforts.zero_()
        return values

    def loads(self) -> dict[str, torch.Tensor]:
        """Return `Tick.loads`: each joint's effort, and the net force on each body that a contact sensor watches."""
        efforts = _reported_efforts(self._robot).clone()
        # After a reset, the efforts are still those of the episode before.
        loads = {"torques": efforts if self._has_stepped else torch.zeros_like(efforts)}
        forces_n = read_contact_sensors(self._env)
        if forces_n:
            loads["contacts_n"] = torch.cat(list(forces_n.values()), dim=1)
        return loads


class ReportedJointMeter:
    """A `JointMeter` for any back end, from the efforts that Isaac Lab reports each time that it updates the scene."""

    def __init__(self, env: Any, robot: Any) -> None:
        self.work_j = torch.zeros((env.num_envs, robot.num_joints), device=env.device)
        self.peak_efforts = torch.zeros_like(self.work_j)
        original_update = env.scene.update

        def update_and_measure(dt: float) -> None:
            original_update(dt)
            efforts = _reported_efforts(robot).abs()
            self.work_j += efforts * unwrapped(robot.data.joint_vel).abs() * dt
            self.peak_efforts = torch.maximum(self.peak_efforts, efforts)

        env.scene.update = update_and_measure


def _reported_efforts(robot: Any) -> torch.Tensor:
    """Return each joint's effort in the last physics step. For an implicit actuator, this is Isaac Lab's estimate."""
    is_isaac_lab_3 = hasattr(robot.actuators, "applied_effort")
    return unwrapped(robot.actuators.applied_effort if is_isaac_lab_3 else robot.data.applied_torque)
