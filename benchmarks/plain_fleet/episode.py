"""The control loop of one episode on one unit."""

import copy
from dataclasses import dataclass

import mujoco
import numpy as np

from plain_fleet.cause import Cause
from plain_fleet.hardware import Hardware
from plain_fleet.robots import PERIOD_S, TIMESTEP_S, Floats, Progress, Robot, Signals

_STEPS_PER_TICK = round(PERIOD_S / TIMESTEP_S)


@dataclass(frozen=True)
class Episode:
    """What the policy saw and sent at each control tick, with the action under `action`, and how the episode ended."""

    ticks: list[Signals]
    result: str
    """What `Robot.result` said at the last tick."""

    @property
    def duration_s(self) -> float:
        return (len(self.ticks) - 1) * PERIOD_S


def run_episode(
    robot: Robot, cause: Cause, seed: int, speed_m_s: float | None = None, *, is_rough: bool = False
) -> Episode:
    """Run the robot's policy until it succeeds or fails. The seed decides the unit, its start and its noise."""
    unit = _AffectedUnit(robot, copy.deepcopy(cause), seed, is_rough=is_rough)
    policy = robot.new_policy()
    speed_m_s = robot.speed_m_s if speed_m_s is None else speed_m_s
    action = np.zeros(len(robot.home_rad))
    ticks: list[Signals] = []
    progress = Progress(speed_m_s)
    while True:
        data = unit.hardware.data
        observations = robot.observations(unit.read_sensors(), action, data.time, speed_m_s)
        action = policy(observations)
        ticks.append(observations | {"action": action})

        if unit.hardware.goal_m is not None:
            progress.goal_errors_m.append(float(np.linalg.norm(data.body("load").xpos - unit.hardware.goal_m)))
        result = robot.result(data, progress)
        if result:
            return Episode(ticks, result)
        unit.send(robot.joint_targets(action))
        unit.run_one_tick(progress)


class _AffectedUnit:
    """A unit's hardware, with a cause's hooks called at their places."""

    def __init__(self, robot: Robot, cause: Cause, seed: int, *, is_rough: bool) -> None:
        spec = robot.load_spec()
        cause.edit_model(spec)
        self.hardware = Hardware(robot, spec, seed, is_rough=is_rough)
        self._cause = cause
        self._has_begun = False
        self._in_transit: list[tuple[float, Floats]] = []
        """The commands on their way to the servos, oldest first, each with its time of arrival."""

    def _cause_acts(self) -> bool:
        acts = self._cause.acts_at(self.hardware.data.time)
        if acts and not self._has_begun:
            self._has_begun = True
            self._cause.begin(self.hardware)
        return acts

    def read_sensors(self) -> Signals:
        acts = self._cause_acts()
        mujoco.mj_kinematics(self.hardware.model, self.hardware.data)
        readings = self.hardware.read_sensors()
        self._cause.watch(readings)
        return readings | self._cause.distort(self.hardware, readings) if acts else readings

    def send(self, targets_rad: Floats) -> None:
        arrival_s = self.hardware.data.time + self.hardware.latency_s
        if self._cause_acts():
            arrival_s += self._cause.command_delay_s(self.hardware)
        self._in_transit.append((arrival_s, targets_rad))

    def run_one_tick(self, progress: Progress) -> None:
        hardware = self.hardware
        for _ in range(_STEPS_PER_TICK):
            self._deliver_commands()
            acts = self._cause_acts()
            hardware.data.xfrc_applied = 0
            torques_nm = hardware.servo_torques_nm(hardware.targets_rad)
            if acts:
                torques_nm = self._cause.motor_torques_nm(hardware, torques_nm)
                self._cause.before_step(hardware)
            hardware.data.qfrc_applied[hardware.dof_indices] = torques_nm
            mujoco.mj_step(hardware.model, hardware.data)
            progress.has_touched |= hardware.data.ncon > 0
        if hardware.data.warning[mujoco.mjtWarning.mjWARN_BADQACC].number:
            raise RuntimeError(f"The physics diverged under {self._cause}.")

    def _deliver_commands(self) -> None:
        """Give the servos the newest command that has arrived. They ignore any older one that comes after it."""
        for index in reversed(range(len(self._in_transit))):
            arrival_s, targets_rad = self._in_transit[index]
            if arrival_s <= self.hardware.data.time + TIMESTEP_S / 2:
                self.hardware.command(targets_rad)
                del self._in_transit[: index + 1]
                return
