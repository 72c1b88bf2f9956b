"""Find the joints of a registered task's robot on which each fault of the actuators would have an effect."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from simgate.arrays import Bools

from ..solver import runs_on_newton, solver
from ..tensors import as_numpy, as_tensor
from .actuators import ActuatorGroup, ImplicitGroup, find_actuator_groups
from .joints import JointFaults
from .scene_parts import matching

EFFORT_FAULTS = ("actuator_saturation", "thermal_fade", "joint_friction")
"""These are stated as a share of a joint's rated effort."""
_UNLIMITED_EFFORT = 1e6
"""An effort limit that is this high is taken to mean that there is none."""


class JointTargets:
    """The binding's `actuators`, the robot's own groups, and each single joint. A passive joint is in none of them."""

    def __init__(self, env: Any, robot: Any, patterns_by_group: Mapping[str, list[str]]) -> None:
        actuators = find_actuator_groups(env, robot)
        self._is_servo = np.zeros(robot.num_joints, dtype=bool)
        for group in actuators.values():
            self._is_servo[group.joints] = as_numpy(group.stiffness.base()[0] > 0) if group.stiffness else True
        is_driven = self._is_servo | _commanded_joints(env, robot, actuators, self._is_servo)

        groups = {name: _find_joints(robot, name, patterns) for name, patterns in patterns_by_group.items()}
        # A fault with no target acts on the first. Groups of implicit servos have always come first.
        for name in sorted(actuators, key=lambda name: not self._is_implicit_servos(actuators[name])):
            groups.setdefault(name, actuators[name].joints)
        singles = {name: [joint] for joint, name in enumerate(robot.joint_names) if name not in groups}
        driven = {name: [joint for joint in joints if is_driven[joint]] for name, joints in (groups | singles).items()}

        self._groups = {name: joints for name, joints in driven.items() if joints}
        self.single_joints = [name for name in singles if name in self._groups]
        self.writer = JointFaults(env, robot, actuators.values(), self._groups)
        self._is_rated = as_numpy((self.writer.rated_efforts() < _UNLIMITED_EFFORT).all(dim=0))
        if runs_on_newton(env) and not solver(env):  # Newton's other solvers may ignore limits and dry friction.
            self._is_rated[:] = False

    def _is_implicit_servos(self, group: ActuatorGroup) -> bool:
        return isinstance(group, ImplicitGroup) and bool(self._is_servo[group.joints].all())

    def by_fault(self) -> dict[str, list[str]]:
        """Return the targets of each fault."""
        rated = [name for name, joints in self._groups.items() if self._is_rated[joints].all()]
        return {
            **dict.fromkeys(EFFORT_FAULTS, rated),
            "weak_gain": list(self._groups),
            "deadband": [name for name, joints in self._groups.items() if self._is_servo[joints].all()],
        }


def _find_joints(robot: Any, group: str, patterns: list[str]) -> list[int]:
    complaint = f"actuators.{group}: the robot has no joint"
    return sorted({joint for pattern in patterns for joint in matching(pattern, robot.joint_names, complaint)})


def _commanded_joints(env: Any, robot: Any, actuators: Mapping[str, ActuatorGroup], is_servo: Bools) -> Bools:
    """Return which joints the task sends an effort, or a velocity that their damping acts on.

    Nothing else tells such a joint from a passive one, which often has an actuator with no gains too.
    """
    is_commanded = np.zeros(robot.num_joints, dtype=bool)
    if all(is_servo[group.joints].all() for group in actuators.values()) or not hasattr(env.single_action_space, "low"):
        return is_commanded
    efforts, velocities = _try_action(env, robot.actuators.target_command)
    for group in actuators.values():
        if group.damping:
            damped_velocities = velocities[:, group.joint_ids] * group.damping.base()
            is_sent = torch.logical_or(efforts[:, group.joint_ids], damped_velocities)
            is_commanded[group.joints] = as_numpy(is_sent.any(dim=0))
    return is_commanded


def _try_action(env: Any, commands: Any) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the efforts and the velocities that an action makes the task command. The physics takes no step."""
    space = env.single_action_space
    # The values differ, so that they do not cancel each other in a joint that mixes them.
    action = np.clip(np.linspace(0.2, 0.4, space.low.size), space.low.ravel(), space.high.ravel())
    actions = as_tensor(np.tile(action, (env.num_envs, 1)), env)
    buffers = [commands.position.torch, commands.velocity.torch, commands.effort.torch]
    earlier_values = [buffer.clone() for buffer in buffers]
    if hasattr(env, "action_manager"):
        env.action_manager.process_action(actions)
        env.action_manager.apply_action()
    else:
        env._pre_physics_step(actions)
        env._apply_action()
    commanded = (commands.effort.torch.clone(), commands.velocity.torch.clone())
    for buffer, values in zip(buffers, earlier_values, strict=True):
        buffer.copy_(values)
    return commanded
