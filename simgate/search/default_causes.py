"""Give plausible ranges to every fault that a task offers, for a task that declares no causes of its own.

The ranges are our own estimates. In each entry the first range is the fault's strength.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from simgate.arrays import Floats
from simgate.faults.base import DURATION, ONSET, Quantity
from simgate.faults.catalogue import FAULTS
from simgate.faults.parameters import PARAMETER
from simgate.scenarios.fault_specs import PARAMETERS
from simgate.tasks.causes import LONGEST_DELAY_S, Faults, between
from simgate.tasks.spec import TaskSpec

_Ranges = Mapping[str, tuple[float, float]]
"""The lowest and the highest plausible value of each of a fault's quantities."""

_FIXED_RANGES: Mapping[str, tuple[_Ranges, ...]] = {
    "friction": ({"coefficient": (0.05, 0.4)},),
    "slip": ({"coefficient": (0.05, 0.3)},),
    "contact_stiffness": ({"share": (0.01, 0.4)},),
    "restitution": ({"coefficient": (0.2, 0.6)},),
    "part_size": ({"scale": (0.5, 0.95)}, {"scale": (1.05, 1.7)}),
    "centre_of_mass": ({"share": (0.2, 0.9)},),
    "joint_offset": ({"offset_rad": (-0.3, -0.01)}, {"offset_rad": (0.01, 0.3)}),
    "part_pose": ({"x_m": (-0.09, 0.09), "y_m": (-0.09, 0.09), "yaw_rad": (-0.78, 0.78)},),
    "obstacle": ({"height_m": (0.03, 0.3)},),
    "clutter": ({"gap_m": (0.0, 0.04), "count": (1, 4)},),
    "person": ({"x_m": (0.1, 0.6), "y_m": (-0.2, 0.2)},),
    "walker": ({"speed_m_s": (0.5, 2.0)},),
    "slope": ({"angle_rad": (-0.45, -0.03)}, {"angle_rad": (0.03, 0.45)}),
    "stairs": ({"rise_m": (0.02, 0.25)},),
    "rough_ground": ({"height_m": (0.01, 0.2)},),
    "friction_patch": ({"coefficient": (0.02, 0.4), "x_m": (1.0, 3.0)},),
    "actuator_saturation": ({"effort_share": (0.05, 0.5)},),
    "weak_gain": ({"share": (0.05, 0.7)},),
    "backlash": ({"width_rad": (0.01, 0.3)},),
    "deadband": ({"width_rad": (0.01, 0.3)},),
    "joint_friction": ({"effort_share": (0.03, 0.6)},),
    "camera_pose": ({"turn_rad": (0.005, 0.15), "shift_m": (0.0, 0.02)},),
    "colour": ({"red": (0.0, 1.0), "green": (0.0, 1.0), "blue": (0.0, 1.0)},),
    "texture": ({"contrast": (0.2, 1.0)},),
    "shadow": ({"darkness": (0.5, 0.97)},),
    "dim_light": ({"light_share": (0.02, 0.5)},),
    "motion_blur": ({"shake_rad_s": (0.1, 1.5), "seconds": (0.02, 0.06)},),
    "rolling_shutter": ({"shake_rad_s": (0.1, 1.5), "seconds": (0.02, 0.06)},),
    "camera_intrinsics": ({"focal_error": (-0.2, -0.02)}, {"focal_error": (0.02, 0.3)}),
    "lens_distortion": ({"k": (-0.15, -0.02)}, {"k": (0.02, 0.3)}),
    "glare": ({"strength": (0.1, 2.0)},),
    "occlusion": ({"share": (0.03, 0.4)},),
    "pixel_noise": ({"std": (0.03, 0.3)},),
    "depth_noise": ({"std_m": (0.005, 0.06)},),
    "depth_holes": ({"share": (0.1, 0.6)},),
    "gripper_delay": ({"seconds": (0.1, 1.5)},),
    "instruction_typos": ({"share": (0.02, 0.2)},),
    "instruction_misheard": ({"share": (0.05, 0.5)},),
}
"""The faults whose ranges do not depend on the task. One that can err either way has a range for each side."""

_ON_THE_INSTRUCTION = ("instruction_typos", "instruction_misheard")
_SHARE_OF_TIME_LOST = (0.2, 0.7)
_LARGEST_ERROR_BY_UNIT = {"m": 0.1, "rad": 0.5, "m/s": 1.0, "rad/s": 3.0}
_LARGEST_ERROR_OF_UNKNOWN_UNIT = 1.0
_SMALLEST_ERROR_SHARE = 0.02
"""The smallest plausible error of a sensor or a plug-in, as a share of the largest."""


def default_faults(task: TaskSpec, largest_errors: Mapping[str, float]) -> list[Faults]:
    """Return each of the task's faults on each of its targets, as a scenario's file would write it.

    `largest_errors` is what `largest_sensor_errors` measured. An observation that it lacks is judged by its unit.
    """
    if not task.actions.size:
        return []
    faults = []
    for name in FAULTS:
        if name == PARAMETER or name in _ON_THE_INSTRUCTION:
            continue
        for target in task.targets(name):
            if target != task.echo:  # That is the policy's own memory, and no sensor.
                faults += _written(task, name, target, _built_in_ranges(task, name, target, largest_errors))
    return faults + faults_of_any_task(task)


def faults_of_any_task(task: TaskSpec) -> list[Faults]:
    """Return what a task's own list of causes seldom has: its parameters, plug-ins, and errors in its instruction."""
    faults: list[Faults] = []
    for name, parameter in task.parameters.items():
        for low, high in ((parameter.low, parameter.default), (parameter.default, parameter.high)):
            if low < high and math.isfinite(high - low):
                faults.append({PARAMETERS: {name: between(low, high)}})
    for name in task.faults.fault_names:
        if name in FAULTS and name not in _ON_THE_INSTRUCTION:
            continue
        ranges = _FIXED_RANGES.get(name) or _plugin_ranges(task, name)
        for target in task.targets(name):
            if target != task.echo:
                faults += _written(task, name, target, ranges)
    return faults


def largest_sensor_errors(observations: Mapping[str, Floats]) -> dict[str, float]:
    """Return the length of each observation's largest plausible error, from its values, each (ticks, width).

    That is three times its spread, or 40% of its size if it hardly moves. Medians keep a fall from inflating either.
    """
    errors = {}
    for name, values in observations.items():
        centre = np.median(values, axis=0)
        spread = np.median(np.linalg.norm(values - centre, axis=1))
        error = max(3 * spread, 0.4 * np.linalg.norm(centre))
        if math.isfinite(error) and error > 0:
            errors[name] = float(f"{error:.1g}")  # Rounded, so that like logs give the same ranges.
    return errors


def _built_in_ranges(
    task: TaskSpec, name: str, target: str, largest_errors: Mapping[str, float]
) -> tuple[_Ranges, ...]:
    if name in _FIXED_RANGES:
        return _FIXED_RANGES[name]
    error_by_unit = _LARGEST_ERROR_BY_UNIT.get(task.units.get(target, ""), _LARGEST_ERROR_OF_UNKNOWN_UNIT)
    ranges_by_fault = {
        **_timing_ranges(task),
        **_load_ranges(task, target),
        **_sensor_ranges(task, target, largest_errors.get(target, error_by_unit)),
    }
    return (ranges_by_fault[name],) if name in ranges_by_fault else ()


def _timing_ranges(task: TaskSpec) -> dict[str, _Ranges]:
    """Return the ranges that follow from the length of a control tick or of an episode."""
    command_s = (task.period_s / 2, min(8 * task.period_s, LONGEST_DELAY_S))
    observation_s = (task.period_s, min(10 * task.period_s, LONGEST_DELAY_S))
    episode_s = task.time_limit_s
    return {
        "command_latency": {"seconds": command_s},
        "jitter": {"seconds": command_s},
        "lost_commands": {"seconds": command_s, "share": _SHARE_OF_TIME_LOST},
        "observation_latency": {"seconds": observation_s},
        "sensor_dropout": {"seconds": observation_s, "share": _SHARE_OF_TIME_LOST},
        "sensor_frozen": {DURATION: (3 * task.period_s, episode_s), ONSET: (0, episode_s / 2)},
        "thermal_fade": {"effort_share": (0.02, 0.4), "time_constant_s": (episode_s / 20, episode_s / 2)},
    }


def _load_ranges(task: TaskSpec, target: str) -> dict[str, _Ranges]:
    """Return the ranges that are in proportion to an object's mass."""
    masses_kg = {
        body: min(max(low, 0.001), 1000.0) for (fault, body, _), (low, _) in task.nominal.items() if fault == "payload"
    }
    mass_kg = masses_kg.get(target, 1.0)
    # What pushes a foot pushes the whole robot.
    pushed_kg = max(masses_kg.values(), default=mass_kg) if "fall" in task.monitors else mass_kg
    return {
        "payload": {"mass_kg": (1.2 * mass_kg, 4 * mass_kg)},
        "added_mass": {"mass_kg": (0.2 * mass_kg, 3 * mass_kg)},
        "push": {"force_n": (2 * mass_kg, 30 * pushed_kg), ONSET: (0, task.time_limit_s / 2), DURATION: (0.1, 0.4)},
    }


def _sensor_ranges(task: TaskSpec, target: str, largest_error: float) -> dict[str, _Ranges]:
    """Return the ranges that are in an observation's own unit."""
    smallest_error = _SMALLEST_ERROR_SHARE * largest_error
    values = math.sqrt(max(task.reading_width(target), 1))  # An error on every value is this much longer.
    drift_s = task.time_limit_s / 3
    return {
        "sensor_bias": {"size": (smallest_error, largest_error)},
        "calibration_drift": {"per_s": (smallest_error / drift_s, largest_error / drift_s)},
        "sensor_noise": {"std": (smallest_error / values, largest_error / values)},
        "quantisation": {"step": (2 * smallest_error / values, 2 * largest_error / values)},
    }


def _plugin_ranges(task: TaskSpec, name: str) -> tuple[_Ranges, ...]:
    """Return the ranges that a plug-in allows for its required quantities, or else for its first."""
    quantities = task.faults[name].quantities
    keys = [key for key, quantity in quantities.items() if quantity.required] or list(quantities)[:1]
    if not keys:  # It is either on or off, so how long it lasts is its strength.
        return () if task.faults[name].sets_start else (_timing_ranges(task)["sensor_frozen"],)
    ranges = {key: (quantities[key].low, quantities[key].high) for key in keys}
    if not all(math.isfinite(high - low) for low, high in ranges.values()):
        return ()
    return tuple({**ranges, keys[0]: side} for side in _strengths(quantities[keys[0]]))


def _strengths(quantity: Quantity) -> Iterator[tuple[float, float]]:
    """Yield a quantity's range on each side of zero, without the values next to zero, at which nothing happens."""
    if quantity.harsher == "lower" or not quantity.low <= 0 <= quantity.high:
        yield quantity.low, quantity.high
        return
    if quantity.low < 0:
        yield quantity.low, _SMALLEST_ERROR_SHARE * quantity.low
    if quantity.high > 0:
        yield _SMALLEST_ERROR_SHARE * quantity.high, quantity.high


def _written(task: TaskSpec, name: str, target: str, all_ranges: tuple[_Ranges, ...]) -> list[Faults]:
    """Write the fault once for each set of ranges, cut to what the task allows. Leave out a set that lies outside."""
    faults: list[Faults] = []
    for ranges in all_ranges:
        entry: dict[str, Any] = {"target": target}
        for key, (low, high) in ranges.items():
            allowed = task.quantity(name, key, target)
            low = max(low, allowed.low)
            high = min(high, allowed.high)
            if low <= high:
                entry[key] = between(low, high) if low < high else low
        if entry.keys() >= ranges.keys():
            faults.append({name: entry})
    return faults
