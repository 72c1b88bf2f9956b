"""Say which faults usually cause each failure mode, on any task. `mild_faults.py` gives them their ranges."""

from dataclasses import dataclass

from simgate.tasks.spec import STALL, WRONG_OBJECT, WRONG_TASK


@dataclass(frozen=True)
class UsualCauses:
    """The faults that usually cause a failure mode."""

    choices: tuple[tuple[str, ...], ...]
    """A scenario takes one fault from each of these lists, where the task offers one. The likeliest comes first.

    A fault for which `mild_faults.py` has no range of its own is taken only where someone has declared it plausible.
    """
    measures: tuple[str, ...] = ()
    """The measurements that can explain the mode. The first that an incident has is used."""
    category: str | None = None
    """The usual category of a mode that says only what happened. An incident of another category has said why."""


_LATE = ("command_latency",)
_BIASED = ("sensor_bias",)
_LOADED = ("added_mass", "payload")
_WEAK = ("actuator_saturation", "weak_gain")
_SLIPPERY = ("friction", "slip", "friction_patch")
_LOST = ("lost_commands", "sensor_dropout", "jitter")
_HARD_TO_SEE = ("dim_light", "glare", "shadow", "occlusion", "motion_blur", "texture", "pixel_noise")
_GARBLED = ("instruction_misheard", "instruction_typos")
_SENSOR_MEASURES = ("noise_m", "dropout_s", "latency_s")

_COLLISION = UsualCauses((("obstacle", "walker", *_BIASED), _LATE), ("obstacle_height_m", "latency_s"), "content")
_LOST_BALANCE = UsualCauses(
    (("push", "sensor_noise"), (*_SLIPPERY, "rough_ground", "slope", *_LATE)),
    ("friction", "payload_kg", "latency_s", "obstacle_height_m"),
    "physics",
)
_PERSON_NEARBY = UsualCauses((("person", "walker"),))

CAUSES_BY_MODE = {
    "person_contact": _PERSON_NEARBY,
    "near_miss": _PERSON_NEARBY,
    "collision": _COLLISION,
    "force_spike": UsualCauses(_COLLISION.choices, _COLLISION.measures, "physics"),
    "protective_stop": UsualCauses(_COLLISION.choices, ("obstacle_height_m", "payload_kg", "latency_s"), "physics"),
    "grip_loss": UsualCauses(((*_SLIPPERY, "gripper_delay"), _LOADED), ("friction", "payload_kg"), "physics"),
    "missed_grasp": UsualCauses((_BIASED, ("gripper_delay", "sensor_noise")), _SENSOR_MEASURES, "sensing"),
    "misplacement": UsualCauses((_BIASED, ("centre_of_mass", *_LATE)), _SENSOR_MEASURES, "modelling"),
    "fall": _LOST_BALANCE,
    "tilt": _LOST_BALANCE,
    "sensor_dropout": UsualCauses((("sensor_dropout",),), ("dropout_s",)),
    "sensor_frozen": UsualCauses((("sensor_frozen", "sensor_dropout"),), ("dropout_s",)),
    "sensor_noise": UsualCauses((("sensor_noise", "pixel_noise", "depth_noise"),), ("noise_m",)),
    "drift": UsualCauses((("calibration_drift", "sensor_bias", "joint_offset", "camera_pose"),)),
    # The bias is what a camera's fault does to a policy that takes estimates, and no images.
    "camera_moved": UsualCauses((("camera_pose",), _BIASED)),
    "misperception": UsualCauses((_HARD_TO_SEE, _BIASED), ("noise_m",)),
    "latency": UsualCauses((("command_latency", "observation_latency", "jitter"),), ("latency_s",)),
    "timing_gap": UsualCauses((_LOST,), ("dropout_s",)),
    "saturation": UsualCauses((_WEAK, _LOADED), ("payload_kg",)),
    "tracking_error": UsualCauses((("weak_gain", "backlash", "deadband", "joint_friction", *_LATE),), ("payload_kg",)),
    "overheating": UsualCauses((("thermal_fade", *_WEAK),)),
    WRONG_OBJECT: UsualCauses((("clutter",), _GARBLED)),
    WRONG_TASK: UsualCauses((_GARBLED,)),
    STALL: UsualCauses((), ("payload_kg",)),
}

CAUSES_BY_CATEGORY = {
    "sensing": UsualCauses((_BIASED, ("sensor_noise", "pixel_noise"))),
    "actuation": UsualCauses(((*_WEAK, "joint_friction", "backlash", "gripper_delay"),)),
    "physics": UsualCauses((_SLIPPERY, ("push",))),
    "modelling": UsualCauses((_LOADED, ("centre_of_mass",))),
    "timing": UsualCauses((("command_latency", "observation_latency", *_LOST),)),
    "appearance": CAUSES_BY_MODE["misperception"],
    "content": UsualCauses((("obstacle", "clutter", "rough_ground", "part_pose"),)),
}
"""For a team's own mode, and for an incident whose report says why it happened."""

MODES_WITHOUT_CAUSES = {
    "unclassified": "triage could not tell what went wrong",
    "emergency_stop": "an emergency stop does not say what went wrong",
}
"""The built-in modes that say nothing of a cause, each with the reason."""
