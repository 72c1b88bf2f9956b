"""Causes that are among simgate's faults, written from what happens to a real robot.

Joints and bodies go by their names in the model. A sensor goes by the name of its observation, and its values are in
SI units, before the scaling that a policy may want.
"""

import math
from dataclasses import dataclass, field

import mujoco
import numpy as np

from plain_fleet.cause import Cause
from plain_fleet.hardware import Hardware
from plain_fleet.robots import PERIOD_S, Floats, Signals


@dataclass
class WeakServo(Cause):
    """One servo keeps only a share of its stiffness."""

    joint: str
    share: float

    def begin(self, hardware: Hardware) -> None:
        hardware.stiffness[hardware.joint(self.joint)] *= self.share


@dataclass
class CurrentLimit(Cause):
    """One drive limits its current, so that the motor gives only a share of its rated torque."""

    joint: str
    share: float

    def begin(self, hardware: Hardware) -> None:
        hardware.torque_limits_nm[hardware.joint(self.joint)] *= self.share


@dataclass
class BindingJoint(Cause):
    """A damaged bearing adds dry friction to one joint."""

    joint: str
    friction_nm: float

    def begin(self, hardware: Hardware) -> None:
        hardware.model.joint(self.joint).frictionloss += self.friction_nm


@dataclass
class WornGearbox(Cause):
    """There is play between one motor, which has the encoder, and its link. It lasts the whole episode."""

    joint: str
    width_rad: float

    def edit_model(self, spec: mujoco.MjSpec) -> None:
        motor = spec.joint(self.joint)
        play = motor.parent.add_joint(name="play", axis=motor.axis, pos=motor.pos)
        play.range = [-self.width_rad / 2, self.width_rad / 2]
        play.armature = 0.001
        play.frictionloss = 0
        play.solref_limit = [0.005, 1]


@dataclass
class SlippedEncoder(Cause):
    """One encoder has slipped on its shaft, so both the servo and the policy read too high an angle."""

    joint: str
    offset_rad: float

    def begin(self, hardware: Hardware) -> None:
        hardware.encoder_offsets_rad[hardware.joint(self.joint)] += self.offset_rad


@dataclass
class LateCommands(Cause):
    """Every command takes longer to reach the servos."""

    delay_s: float

    def command_delay_s(self, hardware: Hardware) -> float:
        return self.delay_s


@dataclass
class JitteryCommands(Cause):
    """A busy bus delays each command by its own time, from none to `longest_s`."""

    longest_s: float

    def command_delay_s(self, hardware: Hardware) -> float:
        return hardware.cause_rng.uniform(0, self.longest_s)


@dataclass
class _Outages(Cause):
    """A link that is down for a share of the time, in outages of random length (the Gilbert model)."""

    share: float = field(kw_only=True)
    mean_outage_s: float = field(kw_only=True)
    _is_down: bool = field(default=False, init=False, repr=False)

    def is_down_in_next_tick(self, rng: np.random.Generator) -> bool:
        recovery_chance = PERIOD_S / self.mean_outage_s
        outage_chance = recovery_chance * self.share / (1 - self.share)
        if rng.random() < (recovery_chance if self._is_down else outage_chance):
            self._is_down = not self._is_down
        return self._is_down


@dataclass
class LostCommands(_Outages):
    """Commands are lost in bursts, and the servos keep their last targets."""

    def command_delay_s(self, hardware: Hardware) -> float:
        return math.inf if self.is_down_in_next_tick(hardware.cause_rng) else 0.0


@dataclass
class SensorDropouts(_Outages):
    """One sensor's messages are lost in bursts, and the controller keeps the last that arrived."""

    sensor: str
    _last: Signals = field(default_factory=dict, init=False, repr=False)

    def distort(self, hardware: Hardware, readings: Signals) -> Signals:
        if not self.is_down_in_next_tick(hardware.cause_rng) or not self._last:
            self._last = {self.sensor: readings[self.sensor]}
        return self._last


@dataclass
class FrozenSensor(Cause):
    """One sensor's driver hangs, and repeats its last reading."""

    sensor: str
    _last: Signals = field(default_factory=dict, init=False, repr=False)

    def distort(self, hardware: Hardware, readings: Signals) -> Signals:
        self._last = self._last or {self.sensor: readings[self.sensor]}
        return self._last


@dataclass
class LateSensor(Cause):
    """One sensor's messages queue up, so the controller reads old ones."""

    sensor: str
    delay_s: float
    _history: list[Floats] = field(default_factory=list, init=False, repr=False)

    def watch(self, readings: Signals) -> None:
        self._history.append(readings[self.sensor])

    def distort(self, hardware: Hardware, readings: Signals) -> Signals:
        ticks_late = round(self.delay_s / PERIOD_S)
        return {self.sensor: self._history[max(len(self._history) - 1 - ticks_late, 0)]}


@dataclass
class BiasedSensor(Cause):
    """One sensor is off by a constant."""

    sensor: str
    bias: tuple[float, ...]

    def distort(self, hardware: Hardware, readings: Signals) -> Signals:
        return {self.sensor: readings[self.sensor] + self.bias}


@dataclass
class DriftingSensor(Cause):
    """One sensor's error grows steadily."""

    sensor: str
    per_s: tuple[float, ...]

    def distort(self, hardware: Hardware, readings: Signals) -> Signals:
        return {self.sensor: readings[self.sensor] + np.array(self.per_s) * (hardware.data.time - self.onset_s)}


@dataclass
class NoisySensor(Cause):
    """Interference adds white noise to one sensor."""

    sensor: str
    deviation: float

    def distort(self, hardware: Hardware, readings: Signals) -> Signals:
        return {self.sensor: hardware.cause_rng.normal(readings[self.sensor], self.deviation)}


@dataclass
class Shove(Cause):
    """Someone pushes a body with a horizontal force, given along the world's x and y."""

    body: str
    force_n: tuple[float, float]

    def before_step(self, hardware: Hardware) -> None:
        hardware.data.body(self.body).xfrc_applied[:2] = self.force_n


@dataclass
class ExtraLoad(Cause):
    """A compact load is fixed at a body's centre of mass."""

    body: str
    mass_kg: float
    radius_m: float = 0.1

    def begin(self, hardware: Hardware) -> None:
        body = hardware.model.body(self.body)
        body.mass += self.mass_kg
        body.inertia += 0.4 * self.mass_kg * self.radius_m**2
        hardware.update_constants()


@dataclass
class SnaggedFoot(Cause):
    """A foot catches in a cable on the floor, which pulls it back toward where it was caught."""

    body: str
    stiffness_n_m: float

    def begin(self, hardware: Hardware) -> None:
        self._anchor_m = hardware.data.body(self.body).xpos[:2].copy()

    def before_step(self, hardware: Hardware) -> None:
        foot = hardware.data.body(self.body)
        foot.xfrc_applied[:2] = self.stiffness_n_m * (self._anchor_m - foot.xpos[:2])


@dataclass
class SlipperyFloor(Cause):
    """The whole floor has less grip."""

    friction: float

    def begin(self, hardware: Hardware) -> None:
        hardware.model.geom_friction[hardware.feet, 0] = self.friction


@dataclass
class Spill(Cause):
    """A rectangle of the floor has less grip. The robot starts at the origin, and walks along x."""

    friction: float
    x_range_m: tuple[float, float]
    y_range_m: tuple[float, float] = (-3.0, 3.0)

    def begin(self, hardware: Hardware) -> None:
        self._dry_friction = hardware.model.geom_friction[hardware.feet, 0]

    def before_step(self, hardware: Hardware) -> None:
        lowest_m, highest_m = np.transpose([self.x_range_m, self.y_range_m])
        feet_m = hardware.data.geom_xpos[hardware.feet, :2]
        is_wet = ((lowest_m < feet_m) & (feet_m < highest_m)).all(axis=1)
        hardware.model.geom_friction[hardware.feet, 0] = np.where(is_wet, self.friction, self._dry_friction)


@dataclass
class Hillside(Cause):
    """The ground rises along x, or falls if the angle is negative. The robot starts square to it."""

    angle_rad: float

    def edit_model(self, spec: mujoco.MjSpec) -> None:
        spec.geom("floor").quat = self._tilt()

    def begin(self, hardware: Hardware) -> None:
        pose = hardware.data.qpos
        mujoco.mju_rotVecQuat(pose[:3], pose[:3].copy(), self._tilt())
        pose[3:7] = self._tilt()

    def _tilt(self) -> Floats:
        return np.array([math.cos(self.angle_rad / 2), 0, -math.sin(self.angle_rad / 2), 0])


@dataclass
class OverheatingMotor(Cause):
    """One drive lowers its current limit as its winding warms up, toward a share of the rated torque."""

    joint: str
    final_share: float
    time_constant_s: float

    def motor_torques_nm(self, hardware: Hardware, asked_nm: Floats) -> Floats:
        joint = hardware.joint(self.joint)
        warmth = 1 - math.exp(-(hardware.data.time - self.onset_s) / self.time_constant_s)
        limit_nm = hardware.torque_limits_nm[joint] * (1 - warmth * (1 - self.final_share))
        asked_nm[joint] = min(max(asked_nm[joint], -limit_nm), limit_nm)
        return asked_nm


@dataclass
class DeadZone(Cause):
    """One servo is set to ignore any position error inside a band around its target."""

    joint: str
    width_rad: float

    def motor_torques_nm(self, hardware: Hardware, asked_nm: Floats) -> Floats:
        joint = hardware.joint(self.joint)
        targets_rad = hardware.targets_rad.copy()
        error_rad = targets_rad[joint] - hardware.encoders_rad()[joint]
        targets_rad[joint] -= min(max(error_rad, -self.width_rad / 2), self.width_rad / 2)
        return hardware.servo_torques_nm(targets_rad)


@dataclass
class CoarseSensor(Cause):
    """One sensor's messages carry too few bits, so its values are rounded to a step."""

    sensor: str
    step: float

    def distort(self, hardware: Hardware, readings: Signals) -> Signals:
        return {self.sensor: np.round(readings[self.sensor] / self.step) * self.step}


@dataclass
class ShiftedMass(Cause):
    """Something heavy, such as a battery, has slid inside a body and moved its centre of mass."""

    body: str
    shift_m: tuple[float, float, float]

    def begin(self, hardware: Hardware) -> None:
        hardware.model.body(self.body).ipos += self.shift_m
        hardware.update_constants()


@dataclass
class Staircase(Cause):
    """Steps lead up along x, to a landing."""

    start_m: float
    rise_m: float
    tread_m: float
    count: int

    def edit_model(self, spec: mujoco.MjSpec) -> None:
        half_length_m = 10.0
        for step in range(self.count):
            spec.worldbody.add_geom(
                type=mujoco.mjtGeom.mjGEOM_BOX,
                size=[half_length_m, 5, self.rise_m / 2],
                pos=[self.start_m + step * self.tread_m + half_length_m, 0, (step + 0.5) * self.rise_m],
                conaffinity=spec.geom("floor").conaffinity,
            )


@dataclass
class Rubble(Cause):
    """The floor ends along x, and 12 m of random bumps and hollows follow."""

    start_m: float
    height_m: float
    """From the deepest hollow to the highest bump."""
    spacing_m: float

    def edit_model(self, spec: mujoco.MjSpec) -> None:
        half_side_m = 8.0
        points = round(2 * half_side_m / self.spacing_m) + 1
        centre_m = self.start_m + 4
        heights = np.random.default_rng(0).uniform(0, 1, (points, points))
        heights[:, centre_m + np.linspace(-half_side_m, half_side_m, points) < self.start_m] = 0.5
        size_m = [half_side_m, half_side_m, self.height_m, 0.5]
        spec.add_hfield(name="rubble", nrow=points, ncol=points, size=size_m, userdata=heights.ravel())
        floor = spec.geom("floor")
        floor.type = mujoco.mjtGeom.mjGEOM_HFIELD
        floor.hfieldname = "rubble"
        floor.pos = [centre_m, 0, -self.height_m / 2]


@dataclass
class SaggingSupply(Cause):
    """A failing supply makes every drive limit its current, to a share of the rated torque."""

    share: float

    def begin(self, hardware: Hardware) -> None:
        hardware.torque_limits_nm *= self.share


@dataclass
class OilySole(Cause):
    """One foot has stepped in oil, and has less grip from then on."""

    body: str
    friction: float

    def begin(self, hardware: Hardware) -> None:
        is_on_foot = hardware.model.geom_bodyid == hardware.model.body(self.body).id
        hardware.model.geom_friction[is_on_foot, 0] = self.friction


@dataclass
class Embankment(Hillside):
    """The ground rises to the robot's left, or falls if the angle is negative."""

    def _tilt(self) -> Floats:
        return np.array([math.cos(self.angle_rad / 2), math.sin(self.angle_rad / 2), 0, 0])
