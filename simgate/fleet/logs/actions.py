"""Tell whether a log's commands are joint positions, or else deltas, velocities or an end effector's motion.

Only a position command says where its joint should be. Any other would look like a drift or a tracking error.
"""

from collections import Counter
from typing import Literal

import numpy as np

from simgate.arrays import Floats
from simgate.fleet.logs.lag import CrossCorrelation
from simgate.fleet.logs.motion import Motion, commands_by_position, joint_motions
from simgate.fleet.logs.naming import tokenize
from simgate.fleet.logs.recording import ActionSpace, Channel, Recording, RecordingWindow
from simgate.stats.signals import robust_range, smallest_step
from simgate.system.text import short_list

_Relation = Literal["same values", "follows", "delta", "unrelated", "unclear"]
"""How a joint's position goes with its command. With `follows` the two may differ in unit, sign or offset."""

_PERIOD_S = 0.04
"""Faster logs are averaged down to about this period."""
_MAX_SAMPLES = 1500
_MIN_SAMPLES = 20
_SPEED_SAMPLES = 3
_LONGEST_RESPONSE_S = 0.3
"""A joint's speed answers a delta this soon. A longer lag would also line a sine wave up with its own derivative."""
_END_EFFECTOR_WORDS = {"ee", "eef", "tcp", "effector", "cartesian"}
_ROTATION_NAMES = {"roll", "pitch", "yaw", "rx", "ry", "rz", "qx", "qy", "qz", "qw"}
_DESCRIPTIONS = {
    "delta": "deltas or velocities",
    "velocity": "velocities",
    "end_effector": "actions in another space, such as an end effector's",
}


def set_aside_other_actions(stretch: RecordingWindow, stated: ActionSpace | None) -> None:
    """Add the commands that are no joint positions to the recording's `other_actions`.

    What a mapping has `stated` comes first, then the commands' names, and then how the joints move in this stretch.
    """
    recording = stretch.recording
    commands = [channel for channel in recording.channels if channel.role == "command"]
    if stated:
        if stated != "position":
            recording.other_actions |= dict.fromkeys(commands, stated)
        return
    recording.other_actions |= _told_by_name(commands)
    command_of = commands_by_position(recording)
    relations = {command_of[motion.channel]: _relation(motion) for motion in joint_motions(stretch)}
    recording.other_actions |= _told_by_motion(relations)


def describe_other_actions(recording: Recording, is_stated: bool) -> list[str]:
    """Return a note for each kind of command in the recording that is not a joint's position."""
    notes = []
    for space in dict.fromkeys(recording.other_actions.values()):
        names = [command.name for command, other in recording.other_actions.items() if other == space]
        note = (
            f"The commands of {short_list(names, 3)} are {_DESCRIPTIONS[space]}, and no joint positions. "
            "They show no tracking error, drift or lag."
        )
        notes.append(note if is_stated else f"{note} If they are positions, use --set actions=position.")
    return notes


def _told_by_name(commands: list[Channel]) -> dict[Channel, ActionSpace]:
    """Recognise names such as `delta_x` and `ee.x`, and a whole pose. A gantry has x, y and z, but no rotations."""
    names = {command.name.lower() for command in commands}
    is_pose = {"x", "y", "z"} <= names and len(names & _ROTATION_NAMES) >= 3
    spaces: dict[Channel, ActionSpace] = {}
    for command in commands:
        words = set(tokenize(command.name))
        if "delta" in words and not words & {"joint", "arm", "motor"}:  # A delta robot has joints like any other.
            spaces[command] = "delta"
        elif words & _END_EFFECTOR_WORDS or (is_pose and command.name.lower() in {"x", "y", "z", *_ROTATION_NAMES}):
            spaces[command] = "end_effector"
    return spaces


def _told_by_motion(relations: dict[Channel, _Relation]) -> dict[Channel, ActionSpace]:
    """Decide from how each joint moves. One that shows little goes with most of the others.

    One or two joints that ignore their commands are a fault, so `unrelated` counts only if most of the robot is.
    """
    counts = Counter(relations.values())
    following = counts["same values"] + counts["follows"]
    others = counts["delta"] + counts["unrelated"]
    space: ActionSpace
    if counts["delta"] > following and counts["delta"] >= counts["unrelated"]:
        space = "delta"
    elif others >= 3 and others > following and counts["same values"] <= 2:
        space = "end_effector"
    elif counts["delta"] >= 2:  # The wheels of a mobile manipulator, say.
        return {command: "delta" for command, relation in relations.items() if relation == "delta"}
    else:
        return {}
    return {command: space for command, relation in relations.items() if relation != "same values"}


def _relation(logged: Motion) -> _Relation:
    """Compare the command with the joint's position and with its speed, where the command moves most."""
    motion = logged.downsampled(_PERIOD_S).most_active_part(_MAX_SAMPLES)
    if len(motion) < _MIN_SAMPLES:
        return "unclear"
    if robust_range(motion.command) < 1e-9 or robust_range(motion.measured) <= 5 * smallest_step(logged.measured):
        return "unclear"
    difference = np.abs(motion.measured - motion.command).mean()
    if difference < 0.3 * min(motion.measured.std(), motion.command.std()):
        return "same values"

    everywhere = np.ones(len(motion), bool)
    _, with_position = CrossCorrelation(motion, everywhere, horizon=0).best()
    _, of_changes = CrossCorrelation(motion, everywhere, horizon=_SPEED_SAMPLES).best()
    with_speed = _correlation_with_speed(motion)
    margin = 0.1 * np.ptp(motion.command)
    reaches_zero = motion.command.min() <= margin and motion.command.max() >= -margin
    if reaches_zero and with_speed > 0.7 and with_position < 0.95 and 1 - with_speed < 0.5 * (1 - with_position):
        return "delta"
    if with_position > 0.7 and of_changes > 0.7:
        return "follows"
    is_near = difference < max(motion.measured.std(), motion.command.std())
    only_jitters = np.diff(motion.measured).std() > motion.measured.std()
    if is_near or only_jitters or with_position > 0.95:
        return "unclear"
    return "unrelated"


def _correlation_with_speed(motion: Motion) -> float:
    """Return the best correlation of the command with how far the joint moves just afterwards."""
    best = 0.0
    command_sums = np.convolve(motion.command, np.ones(_SPEED_SAMPLES), "valid")
    for lag in range(-1, round(_LONGEST_RESPONSE_S / motion.period_s) + 1):
        starts = np.arange(1, len(motion) - _SPEED_SAMPLES - max(lag, 0))
        starts = starts[motion.segment[starts - 1] == motion.segment[starts + max(lag, 0) + _SPEED_SAMPLES]]
        travel = motion.measured[starts + lag + _SPEED_SAMPLES] - motion.measured[starts + lag]
        best = max(best, _correlation(command_sums[starts], travel))
    return best


def _correlation(first: Floats, second: Floats) -> float:
    if len(first) < _MIN_SAMPLES / 2 or not first.std() or not second.std():
        return 0.0
    return float(np.corrcoef(first, second)[0, 1])
