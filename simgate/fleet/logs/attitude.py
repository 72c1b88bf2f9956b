"""Find, by their names, the signals that show how a body leans and how high it stands."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from simgate.fleet.logs.naming import COMMAND_WORDS, tokenize
from simgate.fleet.logs.recording import Channel

Form = Literal["angles", "gravity", "quaternion", "height"]

_PARTS_NEEDED: dict[Form, tuple[set[str], ...]] = {
    "angles": ({"roll", "pitch"},),
    "gravity": ({"x", "y", "z"},),
    "quaternion": ({"w", "x", "y", "z"}, {"0", "1", "2", "3"}),
    "height": ({"height"}, {"z"}),
}
"""Each set of parts is enough for its form."""
_BODY_WORDS = {"base", "body", "trunk", "torso", "pelvis", "root", "chassis", "com"}
_LIMB_WORDS = {
    *("wrist", "hand", "gripper", "finger", "tool", "tcp", "ee", "eef", "effector", "flange", "arm", "forearm"),
    *("elbow", "shoulder", "head", "neck", "gimbal", "camera", "cam", "foot", "ankle", "knee", "hip", "thigh"),
    *("shin", "shank", "calf", "leg", "waist", "joint", "link", "object", "part", "cube", "marker", "tag", "left"),
    "right",
}
"""A sensor with one of these words is on something that turns over in ordinary work."""
_LEG_WORDS = {"hip", "knee", "ankle", "thigh", "calf", "leg", "wheel", "haa", "hfe", "kfe"}
_ARM_WORDS = {"shoulder", "elbow", "wrist", "gripper", "arm"}
_OTHER_QUANTITY_WORDS = COMMAND_WORDS | {
    *("rate", "vel", "velocity", "speed", "gyro", "acc", "accel", "acceleration", "dot", "torque", "force", "ang"),
    *("angular", "lin", "linear", "error", "err", "covariance", "cov", "std", "limit", "max", "min", "offset", "bias"),
    *("comp", "compensation", "raise"),
}
_UNIT_WORDS = {"rad", "deg", "degrees", "m", "angle", "data", "b"}
_AXES = {"x": "x", "y": "y", "z": "z", "0": "x", "1": "y", "2": "z"}
_EULER_ANGLES = {"x": "roll", "y": "pitch", "z": "yaw"}
_MOST_JOINTS_OF_AN_ARM = 9


class _Reading(NamedTuple):
    """What one name means: `base_quat_w` is the part `w` of the quaternion of `base`."""

    owner: tuple[str, ...]
    form: Form
    part: str


@dataclass(frozen=True)
class AttitudeSensor:
    """The channels that together give one body's orientation or height."""

    words: frozenset[str]
    """The words of its name and its topic."""
    form: Form
    parts: Mapping[str, Channel]

    @property
    def channel(self) -> Channel:
        """The channel that stands for the sensor in a finding."""
        return next(iter(self.parts.values()))

    def place(self, channels: Sequence[Channel]) -> Literal["body", "limb", "arm", "unknown"]:
        """Tell where the sensor is, from its name or else from the joints among the log's channels.

        `arm` means that its name does not say, and the robot seems to be an arm with no legs or wheels.
        """
        words = self.words - {"link"} if self.words & {*_BODY_WORDS, "imu"} else self.words
        if words & _LIMB_WORDS:
            return "limb"
        joints = {channel.name for channel in channels if channel.role == "position"}
        joints -= {part.name for part in self.parts.values()}
        joint_words = {word for joint in joints for word in tokenize(joint)}
        if words & {*_BODY_WORDS, "projected"} or joint_words & _LEG_WORDS:
            return "body"
        if self.form == "gravity" and self.channel.role == "policy":
            return "body"
        joints = {joint for joint in joints if not set(tokenize(joint)) & {"x", "y", "z"}}
        if joint_words & _ARM_WORDS or 3 <= len(joints) <= _MOST_JOINTS_OF_AN_ARM:
            return "arm"
        return "unknown"


def guess_attitude(names: Mapping[int, str], topic: str = "") -> dict[int, Channel]:
    """Return a channel, by its index, for each of these names that is part of a whole orientation or is a height."""
    channels = {index: Channel("attitude", name, topic) for index, name in names.items()}
    used = {part for sensor in attitude_sensors(channels.values()) for part in sensor.parts.values()}
    return {index: channel for index, channel in channels.items() if channel in used}


def attitude_sensors(channels: Iterable[Channel]) -> list[AttitudeSensor]:
    """Group channels into sensors. A policy's observation or an IMU's column may be part of one, whatever its role."""
    groups: dict[tuple[str, tuple[str, ...], Form], dict[str, Channel]] = {}
    for channel in channels:
        reading = _read_name(channel.name) if channel.role in ("attitude", "sensor", "policy", "position") else None
        if reading is None:
            continue
        if channel.role == "position" and not {"base", "body", "root"}.intersection(reading.owner):
            continue  # It is a joint, such as `torso_pitch`, or a tool's pose.
        groups.setdefault((channel.topic, reading.owner, reading.form), {})[reading.part] = channel

    sensors = []
    for (topic, owner, form), parts in groups.items():
        if any(needed <= parts.keys() for needed in _PARTS_NEEDED[form]):
            sensors.append(AttitudeSensor(frozenset([*owner, *tokenize(topic)]), form, parts))
    return sensors


@functools.lru_cache(maxsize=1 << 14)
def _read_name(name: str) -> _Reading | None:
    """Read names such as imu_roll, rpy.1, orientation.w, base_qx, projected_gravity[2] and base_height."""
    tokens = [token for token in tokenize(name) if token not in _UNIT_WORDS]
    if not tokens or _OTHER_QUANTITY_WORDS.intersection(tokens):
        return None
    *owner, last = tokens
    words = set(owner)
    for angle in ("roll", "pitch", "yaw"):
        if angle in tokens:
            return _Reading(tuple(token for token in tokens if token != angle), "angles", angle)
    if words & {"rpy", "euler"} and last in _AXES:
        return _Reading(tuple(owner), "angles", _EULER_ANGLES[_AXES[last]])
    if words & {"gravity", "grav"} and last in _AXES:
        return _Reading(tuple(owner), "gravity", _AXES[last])
    if last in ("qw", "qx", "qy", "qz"):
        return _Reading(tuple(owner), "quaternion", last[1])
    if words & {"quat", "quaternion", "orientation", "ori", "rot"} and last in ("w", "3", *_AXES):
        return _Reading(tuple(owner), "quaternion", last)
    if words & _BODY_WORDS and last == "height":
        return _Reading(tuple(owner), "height", "height")
    is_third_coordinate = last == "z" or (last == "2" and words & {"pos", "position"})
    if words & _BODY_WORDS and is_third_coordinate and words <= {*_BODY_WORDS, "pos", "position", "link"}:
        return _Reading(tuple(owner), "height", "z")
    return None
