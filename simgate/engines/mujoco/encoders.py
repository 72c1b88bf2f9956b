"""An encoder's offset, backlash and a deadband, for a task whose class reads and drives the model itself.

While the class observes and acts, the model shows it the joints as their encoders read them. Physics, the monitors and
the class's own `success` have the truth.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import mujoco
import numpy as np

from simgate.engines.gears import Gears
from simgate.engines.mujoco.names import drives_a_joint
from simgate.engines.mujoco.targets import FaultTargets
from simgate.faults.scene_setup import Setup

GEAR_FAULTS = ("joint_offset", "backlash", "deadband")
GEAR_FAULT_NEEDS = {
    "joint_offset": "a named hinge that one actuator drives",
    "backlash": "position servos on hinges, or `pd_stiffness` for its motors",
    "deadband": "position servos on hinges, or `pd_stiffness` for its motors",
}
"""What a task must have for each fault, in the words of the message to a user whose task lacks it."""
_ONLY_SLOT = np.array([0])
_POSE_STAGES = (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_tendon, mujoco.mj_transmission, mujoco.mj_sensorPos)


class DrivenHinges:
    """The named hinges of a model that exactly one actuator drives: a position servo, or a motor by torque."""

    def __init__(self, targets: FaultTargets, pd_stiffness: float | None) -> None:
        """Find the hinges. `pd_stiffness` is that of the controller by which the class sets its motors' torques."""
        model = targets.model
        joint_of = np.where(drives_a_joint(model), model.actuator_trnid[:, 0], -1)
        has_bias = model.actuator_biastype == mujoco.mjtBias.mjBIAS_AFFINE
        is_servo = has_bias & (model.actuator_biasprm[:, 1] < 0)
        is_usable = (is_servo | ~has_bias) & (model.actuator_gainprm[:, 0] != 0)
        is_usable &= model.actuator_dyntype != mujoco.mjtDyn.mjDYN_INTEGRATOR
        self.actuators: list[int] = []
        for actuator, joint in enumerate(joint_of.tolist()):
            is_only_driver = joint >= 0 and (joint_of == joint).sum() == 1
            if is_only_driver and is_usable[actuator] and _is_named_hinge(model, joint):
                self.actuators.append(actuator)

        joints = joint_of[self.actuators]
        self.names = [model.joint(joint).name for joint in joints]
        self.qpos_addresses = model.jnt_qposadr[joints]
        self.is_servo = is_servo[self.actuators]

        gears = model.actuator_gear[self.actuators, 0]
        gains = model.actuator_gainprm[self.actuators, 0]
        servo_ctrl_per_rad = -model.actuator_biasprm[self.actuators, 1] * gears / gains
        motor_ctrl_per_rad = (pd_stiffness or 1.0) / (gains * gears)
        self.ctrl_per_rad = np.where(self.is_servo, servo_ctrl_per_rad, motor_ctrl_per_rad)
        """How much each control changes when its target moves."""

        hinge_of = {actuator: hinge for hinge, actuator in enumerate(self.actuators)}
        with_known_stiffness = {actuator for actuator in self.actuators if pd_stiffness or is_servo[actuator]}
        self.groups = {
            name: [hinge_of[actuator] for actuator in group.tolist()]
            for name, group in targets.groups.items()
            if with_known_stiffness.issuperset(group.tolist())
        }
        """The groups that can have backlash and a deadband, each as indices among these hinges."""

    def fault_targets(self) -> dict[str, list[str]]:
        """Return the targets of each of `GEAR_FAULTS`."""
        return {"joint_offset": self.names, "backlash": list(self.groups), "deadband": list(self.groups)}


class Encoders:
    """The faulty encoders and gears of one episode."""

    def __init__(self, hinges: DrivenHinges, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        self._hinges = hinges
        self._model = model
        self._data = data
        self._gears = Gears(size=1, joints=hinges.names, groups=hinges.groups)
        self._commanded = data.ctrl[hinges.actuators]
        """The controls as the class last set them."""

    def adopt_controls(self) -> None:
        """Take the controls that are in the data for the class's own, after the data was put in another state."""
        self._commanded = self._data.ctrl[self._hinges.actuators]

    def change(self, setup: Setup) -> None:
        """Take on the faults of a setup."""
        self._gears.change(0, setup)

    @contextmanager
    def showing_readings(self) -> Iterator[None]:
        """Put the joints where their encoders say, and the controls as the class last set them, for the block alone."""
        actuators = self._hinges.actuators
        addresses = self._hinges.qpos_addresses
        data = self._data
        true_positions = data.qpos[addresses]
        applied_ctrl = data.ctrl[actuators]
        readings = true_positions + self._gears.encoder_error(_ONLY_SLOT)[0]
        data.qpos[addresses] = readings
        data.ctrl[actuators] = self._commanded
        self._update_poses()
        try:
            yield
        finally:
            self._commanded = data.ctrl[actuators]
            data.ctrl[actuators] = applied_ctrl
            moved_by_class = data.qpos[addresses] - readings
            data.qpos[addresses] = true_positions + moved_by_class
            self._update_poses()

    def run_control(self, control: Callable[[], object]) -> None:
        """Call the class's `control` on the readings, and pass what it commands through the gears."""
        with self.showing_readings():
            control()
        self.drive()

    def drive(self) -> None:
        """Pass what the class has commanded through the gears."""
        hinges = self._hinges
        positions = self._data.qpos[hinges.qpos_addresses]
        readings = positions + self._gears.encoder_error(_ONLY_SLOT)[0]
        # A servo's control is its target. A motor's torque implies a target that far ahead of the reading.
        targets = self._commanded / hinges.ctrl_per_rad + np.where(hinges.is_servo, 0.0, readings)
        driven_to = self._gears.transmit(_ONLY_SLOT, readings[None], targets[None])[0]
        servo_change_rad = driven_to - targets
        motor_change_rad = (driven_to - positions) - (targets - readings)
        change_rad = np.where(hinges.is_servo, servo_change_rad, motor_change_rad)
        self._data.ctrl[hinges.actuators] = self._commanded + change_rad * hinges.ctrl_per_rad

    def _update_poses(self) -> None:
        for stage in _POSE_STAGES:
            stage(self._model, self._data)


def _is_named_hinge(model: mujoco.MjModel, joint: int) -> bool:
    return bool(model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_HINGE and model.joint(joint).name)
