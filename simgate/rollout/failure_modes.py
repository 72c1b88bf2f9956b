"""What it means for an episode to fail in the same way as an incident."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from simgate.faults.catalogue import FAULTS
from simgate.rollout.loop.monitors import Outcome
from simgate.tasks.batched_env import CONTACT_N
from simgate.tasks.spec import FailureMode, TaskSpec
from simgate.workspace.settings import GateSettings

_LIFTED = 0.5
"""The progress from which the part has been off the table."""


@dataclass(frozen=True)
class FailureModeTest:
    did: str
    """Completes 'The checkpoint ...'."""
    test: Callable[[Outcome, GateSettings], bool]
    event: str | None = None
    """Which of the monitors' events marks its moment. Without one, that is the episode's end."""


def went_wrong(outcome: Outcome, gate: GateSettings) -> bool:
    return not outcome.is_good(gate.violation_limits)


DROP = FailureModeTest("dropped the part", lambda outcome, _: outcome.drops > 0, "drop")
STRIKE = FailureModeTest(
    "struck the cell",
    lambda outcome, gate: outcome.contacts > 0 or outcome.peak_force_n > gate.force_limit_n,
    "contact",
)
MISS = FailureModeTest("never lifted the part", lambda outcome, _: not outcome.success and outcome.progress < _LIFTED)
STALL = FailureModeTest(
    "lifted the part and did not place it",
    lambda outcome, _: not outcome.success and outcome.progress >= _LIFTED and not outcome.drops,
)
TOUCH = FailureModeTest("touched the person", lambda outcome, _: outcome.person_force_n > CONTACT_N, "person_contact")
NEAR = FailureModeTest("nearly touched the person", lambda outcome, _: outcome.near_misses > 0, "near_miss")
FALL = FailureModeTest("fell", lambda outcome, _: bool(outcome.falls), "violation")
ANY = FailureModeTest("failed or had a violation", went_wrong)

SYMPTOMS = {
    "grip_loss": DROP,
    "collision": STRIKE,
    "force_spike": STRIKE,
    "protective_stop": STRIKE,
    "missed_grasp": MISS,
    "misplacement": STALL,
    "person_contact": TOUCH,
    "near_miss": NEAR,
}
"""The failure modes that say what happened."""

CAUSES = {
    "latency": ("command_latency", "observation_latency", "jitter", "gripper_delay"),
    "timing_gap": ("lost_commands", "sensor_dropout"),
    "sensor_dropout": ("sensor_dropout",),
    "sensor_frozen": ("sensor_frozen",),
    "sensor_noise": ("sensor_noise", "pixel_noise", "depth_noise"),
    "drift": ("calibration_drift", "sensor_bias", "joint_offset", "camera_pose"),
    "saturation": ("actuator_saturation", "payload"),
    "tracking_error": ("weak_gain", "backlash", "deadband", "joint_friction"),
    "overheating": ("thermal_fade",),
    "misperception": ("sensor_bias", *(name for name, fault in FAULTS.items() if fault.category == "appearance")),
}
"""The modes that say why, with the faults that can stand for each. Any failure under those reproduces it."""


_MONITORS = {DROP: "drop", STRIKE: "contact", TOUCH: "person", NEAR: "person"}


@functools.cache
def _declared(mode: str, how: FailureMode) -> FailureModeTest:
    def test(outcome: Outcome, gate: GateSettings) -> bool:
        value: Any = (outcome.stored() | dict(outcome.metrics)).get(how.measure)
        if value is None:
            return False
        return bool(value > how.above if how.above is not None else value < how.below)

    return FailureModeTest(f"failed as {mode}", test)


def way_of(mode: str, task: TaskSpec) -> FailureModeTest | None:
    """Where a task's own rules are all that it has, or add to its monitors, to break them stands for any symptom."""
    if mode in task.failure_modes:
        return _declared(mode, task.failure_modes[mode])
    if mode == "fall" and "fall" in task.monitors:
        return FALL
    if "grasp" in task.events or mode in CAUSES:
        return SYMPTOMS.get(mode, ANY if mode in CAUSES else None)
    if (
        (way := SYMPTOMS.get(mode))
        and _MONITORS.get(way) in task.monitors
        and (way is not STRIKE or "rule" not in task.monitors)
    ):
        return way
    return None if way in (TOUCH, NEAR) and "rule" not in task.monitors else ANY
