"""Causes that differ physically from every one of simgate's faults."""

import math
from dataclasses import dataclass, field

import mujoco
import numpy as np

from plain_fleet.cause import Cause
from plain_fleet.hardware import Hardware
from plain_fleet.robots import PERIOD_S, Floats, Signals


@dataclass
class SwappedMotors(Cause):
    """Two drives have each other's address after a repair, so each follows the other's target."""

    first: str
    second: str

    def motor_torques_nm(self, hardware: Hardware, asked_nm: Floats) -> Floats:
        pair = [hardware.joint(self.first), hardware.joint(self.second)]
        targets_rad = hardware.targets_rad.copy()
        targets_rad[pair] = targets_rad[pair[::-1]]
        return hardware.servo_torques_nm(targets_rad)


@dataclass
class ReversedMotor(Cause):
    """One drive has lost its commutation, and its torque has the wrong sign."""

    joint: str

    def motor_torques_nm(self, hardware: Hardware, asked_nm: Floats) -> Floats:
        asked_nm[hardware.joint(self.joint)] *= -1
        return asked_nm


@dataclass
class TorqueRipple(Cause):
    """One drive's current loop oscillates, and adds a sine to the torque."""

    joint: str
    amplitude_nm: float
    frequency_hz: float

    def motor_torques_nm(self, hardware: Hardware, asked_nm: Floats) -> Floats:
        phase = 2 * math.pi * self.frequency_hz * (hardware.data.time - self.onset_s)
        asked_nm[hardware.joint(self.joint)] += self.amplitude_nm * math.sin(phase)
        return asked_nm


@dataclass
class TurnedImu(Cause):
    """The IMU's bracket has turned about the trunk's vertical, so it mixes up roll and pitch."""

    yaw_rad: float

    def distort(self, hardware: Hardware, readings: Signals) -> Signals:
        cosine = math.cos(self.yaw_rad)
        sine = math.sin(self.yaw_rad)
        turn = np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]])
        return {sensor: turn @ readings[sensor] for sensor in ("gyro", "gravity")}


@dataclass
class Tether(Cause):
    """An elastic cord runs from a fixed point to a point on a body, and pulls once it is taut."""

    body: str
    attached_at_m: tuple[float, float, float]
    """The cord's end, in the body's frame."""
    anchor_m: tuple[float, float, float]
    length_m: float
    stiffness_n_m: float

    def before_step(self, hardware: Hardware) -> None:
        body = hardware.data.body(self.body)
        end_m = body.xpos + body.xmat.reshape(3, 3) @ self.attached_at_m
        cord_m = self.anchor_m - end_m
        span_m = float(np.linalg.norm(cord_m))
        force_n = self.stiffness_n_m * max(span_m - self.length_m, 0) * cord_m / span_m
        body.xfrc_applied[:3] = force_n
        body.xfrc_applied[3:] = np.cross(end_m - body.xipos, force_n)


@dataclass
class HeavingFloor(Cause):
    """The robot walks on a deck, such as a lift's or a pontoon's, which begins to move up and down."""

    amplitude_m: float
    frequency_hz: float

    def edit_model(self, spec: mujoco.MjSpec) -> None:
        floor = spec.geom("floor")
        floor.pos = [0, 0, -2]
        deck = spec.worldbody.add_body(name="deck", pos=[0, 0, -0.1], gravcomp=1)
        deck.add_joint(name="deck", type=mujoco.mjtJoint.mjJNT_SLIDE, axis=[0, 0, 1])
        deck.add_geom(size=[20, 20, 0.1], type=mujoco.mjtGeom.mjGEOM_BOX, mass=1e7, conaffinity=floor.conaffinity)

    def before_step(self, hardware: Hardware) -> None:
        rate_rad_s = 2 * math.pi * self.frequency_hz
        phase = rate_rad_s * (hardware.data.time - self.onset_s)
        hardware.data.joint("deck").qvel = -self.amplitude_m * rate_rad_s * math.sin(phase)


@dataclass
class BentLink(Cause):
    """The link that carries `child` is bent at its middle, about an axis of its own frame."""

    child: str
    axis: tuple[float, float, float]
    angle_rad: float

    def begin(self, hardware: Hardware) -> None:
        child = hardware.model.body(self.child)
        bend = np.zeros(4)
        mujoco.mju_axisAngle2Quat(bend, np.array(self.axis, dtype=float), self.angle_rad)
        outer_half_m = np.zeros(3)
        mujoco.mju_rotVecQuat(outer_half_m, child.pos / 2, bend)
        child.pos = child.pos / 2 + outer_half_m
        mujoco.mju_mulQuat(child.quat, bend, child.quat.copy())
        hardware.update_constants()


@dataclass
class MisscaledSensor(Cause):
    """One sensor has restarted in another measuring range, so its driver's values are too large by a factor."""

    sensor: str
    factor: float

    def distort(self, hardware: Hardware, readings: Signals) -> Signals:
        return {self.sensor: self.factor * readings[self.sensor]}


@dataclass
class BlockedJoint(Cause):
    """A loose screw lodges in one joint, which moves freely up to an angle and stops hard there."""

    joint: str
    highest_rad: float
    _is_lodged: bool = field(default=False, init=False, repr=False)

    def before_step(self, hardware: Hardware) -> None:
        if not self._is_lodged and hardware.data.joint(self.joint).qpos[0] < self.highest_rad:
            self._is_lodged = True
            hardware.model.joint(self.joint).range[1] = self.highest_rad


@dataclass
class SwingingLoad(Cause):
    """A load hangs from a body on a strap, and swings as the robot moves. It lasts the whole episode."""

    body: str
    hook_m: tuple[float, float, float]
    """The strap's upper end, in the body's frame."""
    length_m: float
    mass_kg: float

    def edit_model(self, spec: mujoco.MjSpec) -> None:
        strap = spec.body(self.body).add_body(name="strap", pos=self.hook_m)
        strap.add_joint(name="strap", type=mujoco.mjtJoint.mjJNT_BALL, armature=0, frictionloss=0)
        strap.add_geom(size=[0.08, 0, 0], pos=[0, 0, -self.length_m], mass=self.mass_kg, contype=0, conaffinity=0)


@dataclass
class CrossedEncoders(Cause):
    """The controller reads two joints' angles and velocities in each other's places. The servos read their own."""

    first: str
    second: str

    def distort(self, hardware: Hardware, readings: Signals) -> Signals:
        order = np.arange(len(hardware.joint_names))
        pair = [hardware.joint(self.first), hardware.joint(self.second)]
        order[pair] = pair[::-1]
        return {sensor: readings[sensor][order] for sensor in ("joint_angles", "joint_velocities")}


@dataclass
class LostDamping(Cause):
    """A wrong configuration reaches every drive, and leaves only a share of the servos' damping."""

    share: float

    def begin(self, hardware: Hardware) -> None:
        hardware.damping *= self.share


@dataclass
class WrongGearRatio(Cause):
    """A spare drive is set up for another gearbox, so it and the controller misjudge the joint's travel by a factor."""

    joint: str
    factor: float

    def begin(self, hardware: Hardware) -> None:
        self._zero_error_rad = float(hardware.encoder_offsets_rad[hardware.joint(self.joint)])
        self._homed_at_rad = float(hardware.data.joint(self.joint).qpos[0])

    def before_step(self, hardware: Hardware) -> None:
        travel_rad = hardware.data.joint(self.joint).qpos[0] - self._homed_at_rad
        hardware.encoder_offsets_rad[hardware.joint(self.joint)] = self._zero_error_rad + (self.factor - 1) * travel_rad

    def distort(self, hardware: Hardware, readings: Signals) -> Signals:
        velocities_rad_s = readings["joint_velocities"].copy()
        velocities_rad_s[hardware.joint(self.joint)] *= self.factor
        return {"joint_velocities": velocities_rad_s}


@dataclass
class TurnedCamera(Cause):
    """The arm's camera is knocked, and turns about the vertical through its mount. All that it sees turns with it."""

    mount_m: tuple[float, float, float]
    yaw_rad: float

    def distort(self, hardware: Hardware, readings: Signals) -> Signals:
        cosine = math.cos(self.yaw_rad)
        sine = math.sin(self.yaw_rad)
        turn = np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]])
        return {sensor: turn @ (readings[sensor] - self.mount_m) + self.mount_m for sensor in ("load_pos", "goal_pos")}


@dataclass
class ShortedWinding(Cause):
    """A short in one motor's winding brakes its joint, in proportion to the joint's speed."""

    joint: str
    damping_nm_s_rad: float

    def begin(self, hardware: Hardware) -> None:
        hardware.model.joint(self.joint).damping += self.damping_nm_s_rad


@dataclass
class OneWayDrive(Cause):
    """One drive's current limit is zero in one direction, so its motor gives torque of only one sign."""

    joint: str
    working_sign: int

    def motor_torques_nm(self, hardware: Hardware, asked_nm: Floats) -> Floats:
        joint = hardware.joint(self.joint)
        if asked_nm[joint] * self.working_sign < 0:
            asked_nm[joint] = 0
        return asked_nm


@dataclass
class FlippedAxis(Cause):
    """One sensor's driver restarts with another convention, and one of its axes has the wrong sign."""

    sensor: str
    axis: int

    def distort(self, hardware: Hardware, readings: Signals) -> Signals:
        values = readings[self.sensor].copy()
        values[self.axis] *= -1
        return {self.sensor: values}


@dataclass
class RattlingImu(Cause):
    """The IMU has come loose and rocks about one axis, which both the gyro and the attitude show."""

    axis: tuple[float, float, float]
    amplitude_rad: float
    frequency_hz: float

    def distort(self, hardware: Hardware, readings: Signals) -> Signals:
        rate_rad_s = 2 * math.pi * self.frequency_hz
        phase = rate_rad_s * (hardware.data.time - self.onset_s)
        axis = np.array(self.axis, dtype=float)
        turn = np.zeros(4)
        mujoco.mju_axisAngle2Quat(turn, axis, -self.amplitude_rad * math.sin(phase))
        turned = {sensor: np.zeros(3) for sensor in ("gyro", "gravity")}
        for sensor, values in turned.items():
            mujoco.mju_rotVecQuat(values, readings[sensor], turn)
        turned["gyro"] += axis * self.amplitude_rad * rate_rad_s * math.cos(phase)
        return turned


@dataclass
class FalseDetections(Cause):
    """A reflection fools the camera in a share of its frames, and it reports the load at the reflection's place."""

    share: float
    reflection_m: tuple[float, float, float]

    def distort(self, hardware: Hardware, readings: Signals) -> Signals:
        is_fooled = hardware.cause_rng.random() < self.share
        return {"load_pos": np.array(self.reflection_m)} if is_fooled else {}


@dataclass
class Ledge(Cause):
    """The floor ends along x, and goes on at a lower level, as at a kerb."""

    start_m: float
    drop_m: float

    def edit_model(self, spec: mujoco.MjSpec) -> None:
        half_side_m = 10.0
        floor = spec.geom("floor")
        floor.pos = [0, 0, -self.drop_m]
        spec.worldbody.add_geom(
            type=mujoco.mjtGeom.mjGEOM_BOX,
            size=[half_side_m, half_side_m, 0.5],
            pos=[self.start_m - half_side_m, 0, -0.5],
            conaffinity=floor.conaffinity,
        )


@dataclass
class WoundCable(Cause):
    """A cable loom catches on one joint and winds up, like a spring that pulls the joint back to where it caught."""

    joint: str
    stiffness_nm_rad: float

    def begin(self, hardware: Hardware) -> None:
        self._caught_at_rad = float(hardware.data.joint(self.joint).qpos[0])

    def motor_torques_nm(self, hardware: Hardware, asked_nm: Floats) -> Floats:
        wound_rad = hardware.data.joint(self.joint).qpos[0] - self._caught_at_rad
        asked_nm[hardware.joint(self.joint)] -= self.stiffness_nm_rad * wound_rad
        return asked_nm


@dataclass
class OverfilteredSensor(Cause):
    """One sensor's low-pass filter is set far too slow, so that it smooths the robot's own motion away."""

    sensor: str
    time_constant_s: float
    _filtered: Signals = field(default_factory=dict, init=False, repr=False)

    def distort(self, hardware: Hardware, readings: Signals) -> Signals:
        kept = math.exp(-PERIOD_S / self.time_constant_s)
        previous = self._filtered.get(self.sensor, readings[self.sensor])
        self._filtered = {self.sensor: kept * previous + (1 - kept) * readings[self.sensor]}
        return self._filtered
