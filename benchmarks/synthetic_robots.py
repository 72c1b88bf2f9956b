"""Synthetic logs of a walker, a dexterous hand and an arm with delta actions. Nothing here uses simgate."""

import numpy as np
import polars as pl
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation
from synthetic_logs import START_S, Floats, PlantedFault, SyntheticLog

ATTITUDE_FORMS = ("quaternion", "wxyz", "xyzw", "gravity", "radians", "degrees", "height")
FINGERS = ("HandThumb", "HandIndex", "HandMiddle", "HandRing", "HandPinky")


def walker_log(
    rng: np.random.Generator, form: str, event: str | None = None, sideways: bool = False, seconds: float = 20
) -> SyntheticLog:
    """Make the log of a robot that sways, turns and climbs a ramp. `event` is `fall`, `tilt` or None."""
    time_s = np.arange(int(seconds * 50)) / 50
    onset_s = rng.uniform(0.3, 0.8) * seconds
    topple_s = rng.uniform(0.3, 0.7)
    progress = np.clip((time_s - onset_s) / topple_s, 0, None)
    lean_rad = np.zeros(len(time_s))
    if event == "fall":
        lean_rad = 1.55 * np.minimum(progress, 1) ** 2
    elif event == "tilt":
        lean_rad = 0.98 * np.sin(np.pi * np.minimum(progress / 2, 1))

    sway = rng.uniform(0.01, 0.06) * np.sin(9 * time_s)
    ramp = rng.uniform(0, 0.3) * np.exp(-((time_s - 0.15 * seconds) ** 2))
    yaw = rng.uniform(-2, 2) + rng.uniform(-0.6, 0.6) * time_s
    direction = rng.uniform(0, 2 * np.pi)
    toppling = Rotation.from_rotvec(np.outer(lean_rad, [np.cos(direction), np.sin(direction), 0]))
    body = Rotation.from_euler("ZYX", np.column_stack([yaw, ramp, sway])) * toppling
    if sideways:
        body = body * Rotation.from_rotvec([np.pi / 2, 0, 0])
    sensor = body * Rotation.from_rotvec(rng.normal(0, 0.002, (len(time_s), 3)))

    height_m = 0.1 + 0.55 * np.cos(lean_rad) + rng.normal(0, 0.004, len(time_s))
    columns = {"timestamp": START_S + time_s, **_attitude_columns(form, sensor, height_m)}
    planted = [PlantedFault(event, onset_s, onset_s + topple_s)] if event else []
    return SyntheticLog(pl.DataFrame(columns), planted)


def _attitude_columns(form: str, sensor: Rotation, height_m: Floats) -> dict[str, Floats]:
    quaternion = dict(zip("xyzw", sensor.as_quat().T, strict=True))
    if form == "quaternion":
        return {f"imu_q{letter}": values for letter, values in quaternion.items()}
    if form in ("wxyz", "xyzw"):
        return {f"base_quat_{index}": quaternion[letter] for index, letter in enumerate(form)}
    if form == "gravity":
        gravity = sensor.inv().apply([0, 0, -1])
        return {f"projected_gravity_{axis}": values for axis, values in zip("xyz", gravity.T, strict=True)}
    if form == "height":
        return {"base_height": height_m}
    angles = sensor.as_euler("ZYX", degrees=form == "degrees")
    return dict(zip(("yaw", "pitch", "roll"), angles.T, strict=True))


def hand_log(rng: np.random.Generator, frozen: bool = False, seconds: float = 20) -> SyntheticLog:
    """Make the log of fingers that update every few rows, have a deadband, and close on a part at the end.

    With `frozen`, one finger's reading stands still for some seconds in which the fingers open and close.
    """
    time_s = np.arange(int(seconds * 30)) / 30
    onset_s = rng.uniform(0.2, 0.3) * seconds
    is_flexing = (time_s > onset_s) & (time_s < onset_s + 4)
    is_grasping = (time_s > 0.7 * seconds) & (time_s < 0.9 * seconds)
    update_rows = int(rng.integers(1, 5))
    deadband = rng.uniform(0.004, 0.015)
    columns = {"timestamp": START_S + time_s}
    for finger in FINGERS:
        tremor = gaussian_filter1d(rng.normal(0, 0.03, len(time_s)), 4)
        flexing = 0.3 * is_flexing * np.sin(np.pi * (time_s - onset_s))
        command = 0.6 + tremor + flexing - 0.4 * gaussian_filter1d(is_grasping.astype(float), 3)
        position = np.full(len(time_s), command[0])
        for row in range(5, len(time_s)):
            goal = max(command[row - 5], 0.45) if is_grasping[row] else command[row - 5]
            moves = row % update_rows == 0 and abs(goal - position[row - 1]) > deadband
            position[row] = goal if moves else position[row - 1]
        if frozen and finger == FINGERS[0]:
            position[is_flexing] = position[is_flexing][0]
        columns[f"cmd_{finger}"] = command
        columns[f"{finger} position"] = position.round(3)
    planted = [PlantedFault("sensor_frozen", onset_s, onset_s + 4)] if frozen else []
    return SyntheticLog(pl.DataFrame(columns), planted)


def delta_log(rng: np.random.Generator, frozen: bool = False, mixed: bool = False, seconds: float = 40) -> SyntheticLog:
    """Make the log of an arm whose actions are deltas. With `mixed` they are a tool's, and each moves every joint."""
    time_s = np.arange(int(seconds * 20)) / 20
    actions = gaussian_filter1d(rng.normal(0, 1, (len(time_s), 6)), rng.uniform(2, 10), axis=0)
    speeds = np.roll(actions, int(rng.integers(1, 4)), axis=0)
    if mixed:
        speeds = speeds @ Rotation.random(rng=rng).as_matrix().repeat(2, 0).repeat(2, 1) + np.roll(speeds, 1, axis=1)
    positions = rng.uniform(-1, 1, 6) + 0.02 * speeds.cumsum(axis=0) + rng.normal(0, 1e-4, speeds.shape)
    onset_s = rng.uniform(0.3, 0.7) * seconds
    if frozen:
        window = (time_s > onset_s) & (time_s < onset_s + 1.5)
        positions[window, 0] = positions[window, 0][0]
    columns = {"timestamp": START_S + time_s}
    for joint in range(6):
        columns[f"action.{joint}"] = actions[:, joint]
        columns[f"observation.state.{joint}"] = positions[:, joint]
    planted = [PlantedFault("sensor_frozen", onset_s, onset_s + 1.5)] if frozen else []
    return SyntheticLog(pl.DataFrame(columns), planted)
