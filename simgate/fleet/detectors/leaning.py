"""Turn an orientation, in any of its forms, into how far a body leans from the way that it stands."""

from typing import Literal

import numpy as np

from simgate.arrays import Floats
from simgate.fleet.detectors.response import running_median
from simgate.fleet.logs.attitude import AttitudeSensor
from simgate.fleet.logs.naming import tokenize
from simgate.fleet.logs.recording import RecordingWindow, Signal
from simgate.stats.signals import quantile

QuaternionOrder = Literal["wxyz", "xyzw"]

UPRIGHT_RAD = 0.35
"""A body that leans less than this is upright."""
START_S = 0.3
"""This much of the start of a log shows how the body stands."""
_MIN_SAMPLES = 5
_FASTEST_USUAL_TURN_RAD_S = 3.0
_UP = np.array([0.0, 0.0, 1.0])


def tilt_signal(stretch: RecordingWindow, sensor: AttitudeSensor, order: QuaternionOrder | None) -> Signal | None:
    """Return the sensor's tilt in radians, or None if it gives no orientation.

    The tilt counts from how the sensor lay while the robot stood, so it may be mounted any way up. Turning about the
    vertical does not change it. `order` is that of a quaternion whose items are only numbered.
    """
    signals = {part: stretch.signal(channel) for part, channel in sensor.parts.items()}
    time_s = stretch.signal(sensor.channel).time_s
    if min(len(signal.values) for signal in signals.values()) < _MIN_SAMPLES:
        return None
    parts = {}
    for part, signal in signals.items():  # Interpolating an angle across its wrap would invent a turn.
        parts[part] = signal.values.take(np.searchsorted(signal.time_s, time_s), mode="clip")

    if sensor.form == "angles":
        vertical = _vertical_from_angles(parts, time_s, sensor)
    elif sensor.form == "gravity":
        vertical = -np.column_stack([parts[axis] for axis in "xyz"])
    else:
        vertical = _vertical_from_quaternion(parts, time_s, order)

    # A sensor that has no estimate gives zeros.
    length = np.linalg.norm(vertical, axis=1)
    is_valid = length > 0.5 * quantile(length, 0.75)
    if is_valid.sum() < _MIN_SAMPLES:
        return None
    time_s = time_s[is_valid]
    vertical = vertical[is_valid] / length[is_valid, None]
    tilt_rad = _angle_from(_standing_direction(vertical, time_s), vertical)
    return Signal(sensor.channel, time_s, running_median(tilt_rad, 3))


def _vertical_from_angles(parts: dict[str, Floats], time_s: Floats, sensor: AttitudeSensor) -> Floats:
    """Return the world's vertical in the body's frame, as (samples, 3), from roll and pitch in either unit."""
    roll = parts["roll"]
    pitch = parts["pitch"]
    if _are_degrees(parts, time_s, sensor):
        roll = np.radians(roll)
        pitch = np.radians(pitch)
    return np.column_stack([-np.sin(pitch), np.sin(roll) * np.cos(pitch), np.cos(roll) * np.cos(pitch)])


def _are_degrees(parts: dict[str, Floats], time_s: Floats, sensor: AttitudeSensor) -> bool:
    """Go by the name, or else by whether the angles would be too large or too quick in radians."""
    name = sensor.channel.name
    words = set(tokenize(name))
    if "°" in name or words & {"deg", "degrees", "rad"}:
        return "rad" not in words
    if max(np.abs(parts["roll"]).max(), np.abs(parts["pitch"]).max()) > 2 * np.pi + 0.01:
        return True
    if "yaw" in parts and np.abs(parts["yaw"][0]) > 2 * np.pi + 0.01:  # Later on, it may have counted whole turns.
        return True
    speeds = np.hypot(np.diff(parts["roll"]), np.diff(parts["pitch"])) / np.diff(time_s)
    return quantile(speeds, 0.5) > _FASTEST_USUAL_TURN_RAD_S


def _vertical_from_quaternion(parts: dict[str, Floats], time_s: Floats, order: QuaternionOrder | None) -> Floats:
    """Return the world's vertical in the body's frame. With no order, take the one in which the body starts level."""
    if "w" in parts:
        return _rotated_vertical(parts)
    at_start = time_s <= time_s[0] + START_S
    candidates = []
    for letters in [order] if order else ["wxyz", "xyzw"]:
        named = {letter: parts[str(index)] for index, letter in enumerate(letters)}
        vertical = _rotated_vertical(named)
        # Both orders are level if one of them faces backwards, and a robot more often starts facing forwards.
        score = vertical[at_start, 2].mean() + 0.02 * np.abs(named["w"][at_start]).mean()
        candidates.append((score, vertical))
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _rotated_vertical(quaternion: dict[str, Floats]) -> Floats:
    w, x, y, z = (quaternion[letter] for letter in "wxyz")
    return np.column_stack([2 * (x * z - w * y), 2 * (y * z + w * x), w * w - x * x - y * y + z * z])


def _standing_direction(vertical: Floats, time_s: Floats) -> Floats:
    """Return the vertical, in the sensor's frame, while the robot stands.

    That is where the log starts, unless the robot lay still then, and later moved about with the sensor level.
    """
    start: Floats = np.median(vertical[time_s <= time_s[0] + START_S], axis=0)
    start /= max(float(np.linalg.norm(start)), 1e-12)
    as_at_start = _angle_from(start, vertical[1:]) < UPRIGHT_RAD
    is_level = _angle_from(_UP, vertical[1:]) < UPRIGHT_RAD
    steps = np.linalg.norm(np.diff(vertical, axis=0), axis=1)
    starts_nearly_level = start[2] > np.cos(UPRIGHT_RAD)
    if starts_nearly_level or quantile(steps[is_level], 0.5) > quantile(steps[as_at_start], 0.5):
        return _UP
    return start


def _angle_from(direction: Floats, vectors: Floats) -> Floats:
    angles: Floats = np.arccos(np.clip(vectors @ direction, -1, 1))
    return angles
