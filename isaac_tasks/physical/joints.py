"""Write the faults of a robot's joints: weak gains, less effort, and dry friction."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from simgate.faults.scene_setup import Setup

from ..solver import runs_on_newton
from ..tensors import as_tensor
from .actuators import ActuatorGroup
from .values import FaultedValues, tabulate


class JointFaults:
    """The joints of one robot. Each tensor has a column for each joint, in the robot's order."""

    def __init__(
        self, env: Any, robot: Any, actuators: Collection[ActuatorGroup], targets: Mapping[str, list[int]]
    ) -> None:
        """Take the robot's actuators, and the joints of each target. Targets may overlap, and their faults add up."""
        self._env = env
        self._robot = robot
        self.actuators = actuators
        self._targets = targets
        self.gain_shares = torch.ones((env.num_envs, robot.num_joints), device=env.device)
        self.effort_limits = torch.full_like(self.gain_shares, torch.inf)
        """The limits that faults set, in N m or N."""
        self.has_weak_gains = False
        self.has_effort_limits = False

        self._frictions = [FaultedValues(lambda: robot.data.joint_friction_coeff.torch, self._write_static_friction)]
        if not runs_on_newton(env):  # PhysX has a second friction, for a joint that moves.
            self._frictions.append(
                FaultedValues(lambda: robot.data.joint_dynamic_friction_coeff.torch, self._write_dynamic_friction)
            )
        self.faulted_values = [*self._frictions, *(values for group in actuators for values in group.faulted_values)]

    def rated_efforts(self) -> torch.Tensor:
        """Return the most that each joint can exert with no fault. It is infinite where nothing limits it."""
        efforts = torch.full_like(self.gain_shares, torch.inf)
        for group in self.actuators:
            efforts[:, group.joint_ids] = group.rated_efforts()
        return efforts

    def by_joint(self, drawn: Sequence[Mapping[str, float]], combine: np.ufunc) -> torch.Tensor:
        """Return one field of some setups as (setups, joints)."""
        return as_tensor(tabulate(drawn, self._targets, (self._robot.num_joints,), combine), self._env)

    def write(self, slots: torch.Tensor, setups: Sequence[Setup]) -> None:
        """Give each slot the values of its setup."""
        gain_shares = [setup.gain_share for setup in setups]
        if any(gain_shares) or self.has_weak_gains:
            self._write_gains(slots, self.by_joint(gain_shares, np.multiply))

        effort_shares = [setup.effort_share for setup in setups]
        if any(effort_shares) or self.has_effort_limits:
            self._write_limits(slots, self.by_joint(effort_shares, np.multiply))

        friction_shares = [setup.friction_share for setup in setups]
        if any(friction_shares) or any(friction.has_faults for friction in self._frictions):
            self._write_friction(slots, self.by_joint(friction_shares, np.add))

    def _write_gains(self, slots: torch.Tensor, shares: torch.Tensor) -> None:
        """Scale the gains. A position servo keeps its damping, but for a velocity servo that is the gain."""
        self.gain_shares[slots] = shares
        self.has_weak_gains = bool((self.gain_shares != 1).any())
        for group in self.actuators:
            if group.stiffness and group.damping:
                group_shares = shares[:, group.joint_ids]
                group.stiffness.set(slots, scales=group_shares)
                group.damping.set(slots, scales=torch.where(group.stiffness.base()[slots] > 0, 1.0, group_shares))

    def _write_limits(self, slots: torch.Tensor, shares: torch.Tensor) -> None:
        limits = torch.where(shares < 1, shares * self.rated_efforts()[slots], torch.inf)
        self.effort_limits[slots] = limits
        self.has_effort_limits = bool(self.effort_limits.isfinite().any())
        for group in self.actuators:
            group.limit_efforts(slots, limits[:, group.joint_ids])

    def _write_friction(self, slots: torch.Tensor, shares: torch.Tensor) -> None:
        efforts = torch.where(shares > 0, shares * self.rated_efforts()[slots], 0.0)
        for friction in self._frictions:
            friction.set(slots, offsets=efforts)

    def _write_static_friction(self, efforts: torch.Tensor, env_ids: torch.Tensor) -> None:
        self._robot.write_joint_friction_coefficient_to_sim_index(joint_friction_coeff=efforts, env_ids=env_ids)

    def _write_dynamic_friction(self, efforts: torch.Tensor, env_ids: torch.Tensor) -> None:
        self._robot.write_joint_dynamic_friction_coefficient_to_sim_index(
            joint_dynamic_friction_coeff=efforts, env_ids=env_ids
        )
