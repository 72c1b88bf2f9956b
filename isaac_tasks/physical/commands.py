"""Apply the faults that no gain or limit of an actuator can express, by changing the commands that it gets."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from simgate.faults.scene_setup import Setup

from .actuators import ImplicitGroup
from .joints import JointFaults


class CommandFaults:
    """Changes a robot's commands on their way to the actuators. The task goes on seeing them as it set them.

    - An effort that the task commands is weakened and limited here, since the solver passes it on as it is.
    - An actuator with no stiffness to weaken, such as a network, is shown a share of its position error.
    - A deadband hides the first part of the position error.
    """

    def __init__(self, robot: Any, joints: JointFaults) -> None:
        self._robot = robot
        self._joints = joints
        self._half_deadbands_rad = torch.zeros_like(joints.gain_shares)
        self._has_deadbands = False
        self._is_implicit = torch.zeros_like(joints.gain_shares[0], dtype=torch.bool)
        self._lacks_gains = torch.zeros_like(self._is_implicit)
        for group in joints.actuators:
            self._is_implicit[group.joint_ids] = isinstance(group, ImplicitGroup)
            self._lacks_gains[group.joint_ids] = group.stiffness is None

    def write(self, slots: torch.Tensor, setups: Sequence[Setup]) -> None:
        """Give each slot the deadbands of its setup. The other values are those of `JointFaults`."""
        widths_rad = [setup.deadband for setup in setups]
        if any(widths_rad) or self._has_deadbands:
            self._half_deadbands_rad[slots] = self._joints.by_joint(widths_rad, np.add) / 2
            self._has_deadbands = bool(self._half_deadbands_rad.any())

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Have the robot's commands be the faulty ones in the block."""
        if not (self._joints.has_weak_gains or self._joints.has_effort_limits or self._has_deadbands):
            yield
            return
        commands = self._robot.actuators.target_command
        positions = commands.position.torch.clone()
        efforts = commands.effort.torch.clone()
        commands.set_position_index(value=self._faulty_positions(positions))
        commands.set_effort_index(value=self._faulty_efforts(efforts))
        try:
            yield
        finally:
            commands.set_position_index(value=positions)
            commands.set_effort_index(value=efforts)

    def _faulty_positions(self, targets: torch.Tensor) -> torch.Tensor:
        """Return the targets less the part of the error that is lost, which is exactly zero where there is no fault."""
        errors = targets - self._robot.data.joint_pos.torch
        noticed_errors = errors - errors.clamp(-self._half_deadbands_rad, self._half_deadbands_rad)
        shown_errors = torch.where(self._lacks_gains, noticed_errors * self._joints.gain_shares, noticed_errors)
        faulty_targets: torch.Tensor = targets - (errors - shown_errors)
        return faulty_targets

    def _faulty_efforts(self, efforts: torch.Tensor) -> torch.Tensor:
        # An explicit actuator limits the sum of this effort and its own.
        limits = torch.where(self._is_implicit, self._joints.effort_limits, torch.inf)
        return (efforts * self._joints.gain_shares).clamp(-limits, limits)
