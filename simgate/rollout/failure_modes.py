"""What it means for an episode to fail in the same way as an incident."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from simgate.faults.catalogue import FAULTS
from simgate.rollout.loop.failure_watch import watches_stillness
from simgate.rollout.loop.monitors import Outcome
from simgate.tasks.batched_env import CONTACT_THRESHOLD_N
from simgate.tasks.spec import STALL, WRONG_OBJECT, WRONG_TASK, FailureMode, TaskSpec
from simgate.workspace.settings import GateSettings

_LIFTED_PROGRESS = 0.5
"""The progress from which the part has been off the table."""


@dataclass(frozen=True)
class FailureModeTest:
    """How to recognise a failure mode in an episode's outcome."""

    phrase: str
    """The words that complete 'The checkpoint ...'."""
    test: Callable[[Outcome, GateSettings], bool]
    """Returns whether the episode failed in this mode."""
    event: str | None = None
    """The monitors' event that marks the moment of the failure. Without one, that is the episode's end."""


def _struck_cell(outcome: Outcome, gate: GateSettings) -> bool:
    return outcome.contacts > 0 or outcome.peak_force_n > gate.force_limit_n


def _never_lifted(outcome: Outcome, gate: GateSettings) -> bool:
    return not outcome.success and outcome.progress < _LIFTED_PROGRESS


def _lifted_but_not_placed(outcome: Outcome, gate: GateSettings) -> bool:
    return not outcome.success and outcome.progress >= _LIFTED_PROGRESS and not outcome.drops


def _went_wrong(outcome: Outcome, gate: GateSettings) -> bool:
    return not outcome.is_good(gate.violation_limits)


def _acted_in_vain(outcome: Outcome, gate: GateSettings) -> bool:
    return not outcome.success and STALL not in outcome.seen_modes


DROP = FailureModeTest("dropped the part", lambda outcome, _: outcome.drops > 0, "drop")
COLLISION = FailureModeTest("struck the cell", _struck_cell, "contact")
MISSED_GRASP = FailureModeTest("never lifted the part", _never_lifted)
MISPLACEMENT = FailureModeTest("lifted the part and did not place it", _lifted_but_not_placed)
PERSON_CONTACT = FailureModeTest(
    "touched the person", lambda outcome, _: outcome.person_force_n > CONTACT_THRESHOLD_N, "person_contact"
)
NEAR_MISS = FailureModeTest("nearly touched the person", lambda outcome, _: outcome.near_misses > 0, "near_miss")
FALL = FailureModeTest("fell", lambda outcome, _: bool(outcome.falls), "violation")
ANY_FAILURE = FailureModeTest("failed or had a violation", _went_wrong)
ACTED_IN_VAIN = FailureModeTest("acted and did not do its task", _acted_in_vain)
"""For a wrong object or task, where a task cannot tell those. Only a fault on the instruction may explain it."""

SYMPTOMS = {
    "grip_loss": DROP,
    "collision": COLLISION,
    "force_spike": COLLISION,
    "protective_stop": COLLISION,
    "missed_grasp": MISSED_GRASP,
    "misplacement": MISPLACEMENT,
    "person_contact": PERSON_CONTACT,
    "near_miss": NEAR_MISS,
}
"""The failure modes that say what happened, each with its test."""

_APPEARANCE_FAULTS = [name for name, fault in FAULTS.items() if fault.category == "appearance"]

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
    "misperception": ("sensor_bias", *_APPEARANCE_FAULTS),
}
"""The failure modes that say why, with the faults that can simulate each. Any failure under those reproduces it."""

_NEEDED_MONITOR = {DROP: "drop", COLLISION: "contact", PERSON_CONTACT: "person", NEAR_MISS: "person"}


def find_failure_mode_test(mode: str, task: TaskSpec) -> FailureModeTest | None:
    """Return the test for a failure mode on this task, or None if the task's episodes cannot show that mode.

    The task's own declaration comes first. Where a task's own rules are all that it has, or add to its monitors, any
    failure or violation counts as the symptom.
    """
    if mode in task.failure_modes:
        return _declared_test(mode, task.failure_modes[mode])
    if mode in recognised_modes(task):
        return _seen_test(mode)
    if mode in (WRONG_OBJECT, WRONG_TASK):
        return ACTED_IN_VAIN if task.has_instruction else None
    if mode == "fall" and "fall" in task.monitors:
        return FALL
    if mode in CAUSES:
        return ANY_FAILURE

    symptom = SYMPTOMS.get(mode)
    if "grasp" in task.events:
        return symptom

    has_rules = "rule" in task.monitors
    if symptom is COLLISION and has_rules:
        return ANY_FAILURE
    if symptom and _NEEDED_MONITOR.get(symptom) in task.monitors:
        return symptom
    if symptom in (PERSON_CONTACT, NEAR_MISS) and not has_rules:
        return None
    return ANY_FAILURE


def is_recognised(mode: str, test: FailureModeTest) -> bool:
    """Return whether the test tells this mode from other failures. A mode that names a cause needs no such test."""
    return mode in CAUSES or test not in (ANY_FAILURE, ACTED_IN_VAIN)


def recognised_modes(task: TaskSpec) -> list[str]:
    """Return the failure modes that a task declares, and those that are seen while its episodes run."""
    by_stillness = [STALL] if watches_stillness(task) else []
    return list(dict.fromkeys([*task.failure_modes, *task.flagged_modes, *by_stillness]))


@functools.cache
def _seen_test(mode: str) -> FailureModeTest:
    return FailureModeTest(f"failed as {mode}", lambda outcome, _: mode in outcome.seen_modes)


@functools.cache
def _declared_test(mode: str, declared: FailureMode) -> FailureModeTest:
    """Build the test for a mode that a task declares. It is cached, so that two tests of one mode compare equal."""

    def test(outcome: Outcome, gate: GateSettings) -> bool:
        measures = outcome.stored() | dict(outcome.metrics)
        value: Any = measures.get(declared.measure)
        if value is None:
            return False
        if declared.above is not None:
            return bool(value > declared.above)
        return bool(value < declared.below)

    return FailureModeTest(f"failed as {mode}", test)
