"""The faults that plausibly make the pick and place fail, among which `simgate expand` looks for an incident's cause.

The ranges are our own estimates.
"""

from collections.abc import Mapping

from simgate.batched import Causes, Faults, Floats, between
from simgate.zoo.ur3 import robot

# When a fault begins, in s from the start of the episode.
_EARLY = between(0.0, 1.0)
_ANY_TIME = between(0.2, 1.6)

_POSITIONS = ("part_pos", "tool_pos")


def _stale_or_missing(observation: str) -> tuple[Faults, ...]:
    return (
        {"sensor_frozen": {"target": observation, "duration_s": between(0.3, 6), "onset_s": between(0.0, 1.6)}},
        {"sensor_dropout": {"target": observation, "seconds": between(0.1, 1.0), "share": between(0.2, 0.7)}},
        {"observation_latency": {"target": observation, "seconds": between(0.06, 0.6)}},
    )


def _offset_either_way(joint: str) -> tuple[Faults, ...]:
    return (
        {"joint_offset": {"target": joint, "offset_rad": between(-0.12, -0.01)}},
        {"joint_offset": {"target": joint, "offset_rad": between(0.01, 0.12)}},
    )


_BODIES: tuple[Faults, ...] = (
    {"friction": {"coefficient": between(0.05, 0.4)}},
    {"slip": {"coefficient": between(0.05, 0.3), "onset_s": between(0.0, 0.5)}},
    {"contact_stiffness": {"share": between(0.01, 0.4)}},
    {"restitution": {"coefficient": between(0.2, 0.6)}},
    {"push": {"force_n": between(5, 60), "onset_s": _ANY_TIME, "duration_s": between(0.05, 0.4)}},
    {"push": {"target": "tool", "force_n": between(20, 150), "onset_s": _ANY_TIME, "duration_s": between(0.1, 1.0)}},
    {"payload": {"mass_kg": between(0.4, 3.0)}},
    {"part_size": {"scale": between(0.5, 0.95)}},
    {"part_size": {"scale": between(1.05, 1.7)}},
    {"centre_of_mass": {"share": between(0.3, 0.9)}},
    *_offset_either_way("shoulder_pan"),
    *_offset_either_way("shoulder_lift"),
    *_offset_either_way("elbow"),
)
_DRIVES: tuple[Faults, ...] = (
    {"actuator_saturation": {"target": "arm", "effort_share": between(0.01, 0.2)}},
    {"actuator_saturation": {"target": "gripper", "effort_share": between(0.02, 0.3)}},
    {"thermal_fade": {"target": "gripper", "time_constant_s": between(0.2, 2), "effort_share": between(0, 0.1)}},
    {"weak_gain": {"target": "arm", "share": between(0.15, 0.7)}},
    {"weak_gain": {"target": "gripper", "share": between(0.08, 0.6)}},
    {"backlash": {"width_rad": between(0.01, 0.1)}},
    {"deadband": {"width_rad": between(0.005, 0.06)}},
    {"joint_friction": {"effort_share": between(0.05, 0.4)}},
    {"gripper_delay": {"seconds": between(0.15, 1.5)}},
)
_SIGNALS: tuple[Faults, ...] = (
    *({"sensor_noise": {"target": name, "std": between(0.003, 0.025)}} for name in _POSITIONS),
    *({"sensor_bias": {"target": name, "size": between(0.006, 0.05)}} for name in _POSITIONS),
    *({"calibration_drift": {"target": name, "per_s": between(0.004, 0.05)}} for name in _POSITIONS),
    *({"quantisation": {"target": name, "step": between(0.01, 0.06)}} for name in _POSITIONS),
    *_stale_or_missing("part_pos"),
    *_stale_or_missing("tool_pos"),
    *_stale_or_missing("rgb"),
    {"command_latency": {"seconds": between(0.06, 0.35)}},
    {"jitter": {"seconds": between(0.1, 0.6)}},
    {"lost_commands": {"seconds": between(0.05, 0.6), "share": between(0.2, 0.7)}},
)
_CONTENT: tuple[Faults, ...] = (
    {"obstacle": {"height_m": between(0.05, 0.15), "x_m": between(-0.03, 0.03)}},
    {"clutter": {"gap_m": between(0.0, 0.04), "count": between(1, 4)}},
    {"part_pose": {"x_m": between(-0.09, 0.09), "y_m": between(-0.09, 0.09), "yaw_rad": between(-0.78, 0.78)}},
    {
        "person": {
            "x_m": between(0.25, 0.5),
            "y_m": between(-0.2, 0.2),
            "height_m": between(0.09, 0.25),
            "onset_s": _EARLY,
        }
    },
)
_CAMERA: tuple[Faults, ...] = (
    {"dim_light": {"light_share": between(0.02, 0.4)}},
    {"glare": {"strength": between(0.1, 2)}},
    {"shadow": {"darkness": between(0.5, 0.97)}},
    {"texture": {"contrast": between(0.2, 1)}},
    {"occlusion": {"share": between(0.03, 0.4)}},
    {"camera_pose": {"turn_rad": between(0.005, 0.08), "shift_m": between(0, 0.01)}},
    {"motion_blur": {"shake_rad_s": between(0.1, 1.5), "seconds": between(0.02, 0.06)}},
    {"pixel_noise": {"std": between(0.03, 0.3)}},
    {"depth_noise": {"std_m": between(0.005, 0.06)}},
    {"depth_holes": {"share": between(0.1, 0.6)}},
)


_COMPARED = (
    ("part_pos", "tool_pos"),
    ("part_pos", "bin_pos"),
    ("part_yaw", "tool_yaw"),
    ("tool_pos", "tool_pos_from_joints"),
)


def _pairs(observations: Mapping[str, Floats]) -> list[tuple[Floats, Floats]]:
    """Return the pairs of signals whose difference means something, as far as a log has them."""
    signals = dict(observations)
    if "joint_pos" in signals:
        signals["tool_pos_from_joints"] = robot.tool_pose(signals["joint_pos"])[:, :3]
    return [(signals[first], signals[second]) for first, second in _COMPARED if first in signals and second in signals]


CAUSES = Causes(
    plausible=(*_BODIES, *_DRIVES, *_SIGNALS, *_CONTENT, *_CAMERA),
    everyday={
        "command_latency": {"seconds": between(0, 0.04)},
        "sensor_noise": {"target": "part_pos", "std": between(0, 0.002)},
        "sensor_bias": {"target": "part_pos", "size": between(0, 0.004)},
        "weak_gain": [{"target": group, "share": between(0.8, 1)} for group in ("arm", "gripper")],
        "contact_stiffness": {"share": between(0.6, 1)},
    },
    drives={0: ("tool_pos", 0), 1: ("tool_pos", 1), 2: ("tool_pos", 2), 3: ("tool_yaw", 0), 4: ("gripper_width", 0)},
    pairs=_pairs,
)
