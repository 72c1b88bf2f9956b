"""An encoder's offset, backlash and a deadband, for a task whose class reads and drives the model itself.

While the class observes and acts, the model shows it the joints as their encoders read them. Physics, the monitors and
the class's own `success` have the truth.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import mujoco
import numpy as np

from simgate.engines.gears import Gears
from simgate.engines.mujoco.names import on_joints
from simgate.engines.mujoco.targets import FaultTargets
from simgate.faults.scene_setup import Setup

ON_GEARS = ("joint_offset", "backlash", "deadband")
NEEDS = {
    "joint_offset": "a named hinge that one actuator drives",
    **dict.fromkeys(("backlash", "deadband"), "position servos on hinges, or `pd_stiffness` for its motors"),
}
_ONLY = np.array([0])


class DrivenHinges:
    """The hinges of a model that one actuator each drives, by position or by torque."""

    def __init__(self, targets: FaultTargets, pd_stiffness: float | None) -> None:
        model = targets.model
        joints = np.where(on_joints(model), model.actuator_trnid[:, 0], -1)
        has_bias = model.actuator_biastype == mujoco.mjtBias.mjBIAS_AFFINE
        is_servo = has_bias & (model.actuator_biasprm[:, 1] < 0)
        is_usable = (is_servo | ~has_bias) & (model.actuator_gainprm[:, 0] != 0)
        is_usable &= model.actuator_dyntype != mujoco.mjtDyn.mjDYN_INTEGRATOR
        self.actuators = [
            actuator
            for actuator, joint in enumerate(joints.tolist())
            if joint >= 0 and is_usable[actuator] and (joints == joint).sum() == 1 and _is_named_hinge(model, joint)
        ]
        self.names = [model.joint(joint).name for joint in joints[self.actuators]]
        self.positions = model.jnt_qposadr[joints[self.actuators]]
        self.is_servo = is_servo[self.actuators]
        gears = model.actuator_gear[self.actuators, 0]
        gains = model.actuator_gainprm[self.actuators, 0]
        of_servos = -model.actuator_biasprm[self.actuators, 1] * gears / gains
        self.ctrl_per_rad = np.where(self.is_servo, of_servos, (pd_stiffness or 1.0) / (gains * gears))
        """How much the control changes when the target moves."""
        places = {actuator: place for place, actuator in enumerate(self.actuators)}
        known = {actuator for actuator in self.actuators if pd_stiffness or is_servo[actuator]}
        self.groups = {
            name: [places[actuator] for actuator in group.tolist()]
            for name, group in targets.groups.items()
            if known.issuperset(group.tolist())
        }

    def by_fault(self) -> dict[str, list[str]]:
        return {"joint_offset": self.names, "backlash": list(self.groups), "deadband": list(self.groups)}


class Encoders:
    """Those of one episode."""

    def __init__(self, hinges: DrivenHinges, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        self._hinges = hinges
        self._model = model
        self._data = data
        self._gears = Gears(1, hinges.names, hinges.groups)
        self._commanded = data.ctrl[hinges.actuators]

    def change(self, setup: Setup) -> None:
        self._gears.change(0, setup)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Inside, the joints are where their encoders say, and the controls are as the class last set them."""
        hinges = self._hinges
        data = self._data
        true_positions = data.qpos[hinges.positions]
        applied = data.ctrl[hinges.actuators]
        readings = data.qpos[hinges.positions] = true_positions + self._gears.encoder_error(_ONLY)[0]
        data.ctrl[hinges.actuators] = self._commanded
        self._update_poses()
        try:
            yield
        finally:
            self._commanded = data.ctrl[hinges.actuators]
            data.ctrl[hinges.actuators] = applied
            data.qpos[hinges.positions] = true_positions + (data.qpos[hinges.positions] - readings)
            self._update_poses()

    def drive(self) -> None:
        """Pass what the class has commanded through the gears."""
        hinges = self._hinges
        positions = self._data.qpos[hinges.positions]
        readings = positions + self._gears.encoder_error(_ONLY)[0]
        # A motor's torque stands for a target that far ahead of the reading.
        targets = self._commanded / hinges.ctrl_per_rad + np.where(hinges.is_servo, 0.0, readings)
        driven_to = self._gears.pass_on(_ONLY, readings[None], targets[None])[0]
        moved = np.where(hinges.is_servo, driven_to - targets, (driven_to - positions) - (targets - readings))
        self._data.ctrl[hinges.actuators] = self._commanded + moved * hinges.ctrl_per_rad

    def _update_poses(self) -> None:
        stages = (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_tendon, mujoco.mj_transmission, mujoco.mj_sensorPos)
        for stage in stages:
            stage(self._model, self._data)


def _is_named_hinge(model: mujoco.MjModel, joint: int) -> bool:
    return bool(model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_HINGE and model.joint(joint).name)
