"""Reach the gains and the effort limits of a robot's actuators, whichever part of Isaac Lab executes them."""

from typing import Any

import torch

from ..solver import record_graph_again, runs_on_newton
from ..tensors import as_ids
from .values import FaultedValues


class ActuatorGroup:
    """One entry of an articulation's `actuators`. Each tensor has a column for each of `joints`."""

    stiffness: FaultedValues | None = None
    """None for a model that has no such gain, as a network has none."""
    damping: FaultedValues | None = None
    _limits: FaultedValues | None = None

    def __init__(self, env: Any, robot: Any, name: str) -> None:
        self.joints: list[int] = robot.find_joints(robot.cfg.actuators[name].joint_names_expr)[0]
        self.joint_ids = as_ids(self.joints, env)
        self._stall_efforts = torch.full((env.num_envs, len(self.joints)), torch.inf, device=env.device)
        """The most that the motor gives at a standstill, where its model bounds that apart from its limit."""

    @property
    def faulted_values(self) -> list[FaultedValues]:
        """All that faults write."""
        return [values for values in (self.stiffness, self.damping, self._limits) if values]

    def rated_efforts(self) -> torch.Tensor:
        """Return the most that each joint can exert with no fault. It is infinite where nothing limits it."""
        if self._limits is None:
            return torch.full_like(self._stall_efforts, torch.inf)
        return torch.minimum(self._limits.base(), self._stall_efforts)

    def limit_efforts(self, slots: torch.Tensor, limits: torch.Tensor) -> None:
        """Replace the faults' limits in these slots. An infinite one is no limit."""
        if self._limits:
            self._limits.set(slots, ceilings=limits)


class ImplicitGroup(ActuatorGroup):
    """Servos that the physics solver runs."""

    def __init__(self, env: Any, robot: Any, name: str) -> None:
        super().__init__(env, robot, name)
        self.stiffness = self._joint_values(robot, "joint_stiffness", "write_joint_stiffness_to_sim_index", "stiffness")
        self.damping = self._joint_values(robot, "joint_damping", "write_joint_damping_to_sim_index", "damping")
        self._limits = self._joint_values(
            robot, "joint_effort_limits", "write_joint_effort_limit_to_sim_index", "limits"
        )
        actuator = robot.actuators[name]
        if actuator.cfg.actuator_effort_limit is not None:
            self._stall_efforts = actuator.actuator_effort_limit

    def _joint_values(self, robot: Any, field: str, method: str, keyword: str) -> FaultedValues:
        def write(values: torch.Tensor, env_ids: torch.Tensor) -> None:
            getattr(robot, method)(env_ids=env_ids, joint_ids=self.joint_ids, **{keyword: values})

        return FaultedValues(lambda: getattr(robot.data, field).torch[:, self.joint_ids], write)


class NewtonGroup(ActuatorGroup):
    """Explicit models that Newton's actuators run, which Isaac Lab 3 uses by default on every back end."""

    def __init__(self, env: Any, robot: Any, name: str) -> None:
        super().__init__(env, robot, name)
        self._collection = robot.actuators
        self._name = name
        executors = robot.actuators[name]
        executors = executors if isinstance(executors, tuple) else (executors,)
        if all(hasattr(executor.drive, "kp") for executor in executors):
            self.stiffness = self._parameter("controller", "kp")
            self.damping = self._parameter("controller", "kd")

        if _all_clamp_by(executors, "max_motor_effort"):
            self._limits = self._parameter("clamping", "max_motor_effort")
            self._stall_efforts = self._parameter("clamping", "saturation_effort").base()
            return
        if _all_clamp_by(executors, "lookup_efforts") and runs_on_newton(env):
            self._stall_efforts[:] = max(row[-1] for row in robot.cfg.actuators[name].joint_parameter_lookup)
            _add_effort_limits(env, executors)
        if _all_clamp_by(executors, "max_effort"):
            self._limits = self._parameter("clamping", "max_effort")

    def _parameter(self, component: str, attribute: str) -> FaultedValues:
        from isaaclab.actuators.newton import read_group_parameter, write_group_parameter

        address = (self._collection, self._name, component, attribute)
        return FaultedValues(
            lambda: read_group_parameter(*address),
            lambda values, env_ids: write_group_parameter(*address, values, env_ids.long()),
        )


def _all_clamp_by(executors: tuple[Any, ...], attribute: str) -> bool:
    return all(any(hasattr(clamp, attribute) for clamp in executor.clamping) for executor in executors)


def _add_effort_limits(env: Any, executors: tuple[Any, ...]) -> None:
    """Give remotized actuators a limit for each environment, since all environments share their table of limits."""
    import warp
    from newton.actuators import ClampingMaxEffort

    for executor in executors:
        if not _all_clamp_by((executor,), "max_effort"):
            no_limits = warp.full(executor.num_actuators, torch.inf, dtype=warp.float32, device=executor.device)
            executor.clamping.append(ClampingMaxEffort(no_limits))
    record_graph_again(env)


class TorchGroup(ActuatorGroup):
    """Explicit models that Isaac Lab computes in torch. A team's own class is one, so its output is what is limited."""

    def __init__(self, env: Any, robot: Any, name: str) -> None:
        from isaaclab.actuators import DelayedPDActuator, IdealPDActuator

        super().__init__(env, robot, name)
        actuator = robot.actuators[name]
        self._actuator = actuator
        if isinstance(actuator, DelayedPDActuator) or type(actuator).compute is IdealPDActuator.compute:
            self.stiffness = self._attribute("stiffness")
            self.damping = self._attribute("damping")
        if hasattr(actuator, "max_torque_samples"):
            self._stall_efforts[:] = actuator.max_torque_samples.max()
        self._stall_efforts = getattr(actuator, "_saturation_effort", self._stall_efforts)
        self._output_limits = torch.full_like(actuator.applied_effort, torch.inf)
        self._clamps_output = False

    def _attribute(self, name: str) -> FaultedValues:
        def write(values: torch.Tensor, env_ids: torch.Tensor) -> None:
            getattr(self._actuator, name)[env_ids] = values

        return FaultedValues(lambda: getattr(self._actuator, name), write)

    def rated_efforts(self) -> torch.Tensor:
        return self._actuator.actuator_effort_limit.clamp(max=self._stall_efforts)

    def limit_efforts(self, slots: torch.Tensor, limits: torch.Tensor) -> None:
        if not self._clamps_output:
            self._clamp_output(self._output_limits)
        self._output_limits[slots] = limits

    def _clamp_output(self, limits: torch.Tensor) -> None:
        actuator = self._actuator
        original_compute = actuator.compute

        def compute(*arguments: Any, **options: Any) -> Any:
            output = original_compute(*arguments, **options)
            output.joint_efforts = output.joint_efforts.clamp(-limits, limits)
            actuator.applied_effort = output.joint_efforts
            return output

        actuator.compute = compute
        self._clamps_output = True


def find_actuator_groups(env: Any, robot: Any) -> dict[str, ActuatorGroup]:
    """Return the robot's groups of joint actuators, by name. A drone's thrusters drive no joints, and are left out."""
    from isaaclab.actuators import ActuatorBase

    groups: dict[str, ActuatorGroup] = {}
    for name, config in robot.cfg.actuators.items():
        if not getattr(config, "joint_names_expr", None):
            continue
        actuator = robot.actuators[name]
        if not isinstance(actuator, ActuatorBase):
            groups[name] = NewtonGroup(env, robot, name)
        elif actuator.is_implicit_model:
            groups[name] = ImplicitGroup(env, robot, name)
        else:
            groups[name] = TorchGroup(env, robot, name)
    return groups
