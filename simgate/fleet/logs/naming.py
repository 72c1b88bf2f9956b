"""Tell which signal a column, or a field of a message, contains: from its name, or from a mapping's patterns."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from simgate.fleet.logs.recording import Channel, SignalRole

Patterns = Mapping[SignalRole, Sequence[str] | Mapping[str, str]]
"""For each role, either patterns in which * is the joint, or a column for each joint."""

COMMAND_WORDS = {
    "action",
    "actions",
    "cmd",
    "command",
    "commands",
    "commanded",
    "target",
    "desired",
    "des",
    "setpoint",
    "reference",
    "ref",
    "goal",
}
_MEASURED_WORDS = {
    "actual",
    "act",
    "measured",
    "meas",
    "feedback",
    "fb",
    "present",
    "obs",
    "observed",
    "observation",
    "state",
}
_QUANTITY_WORDS: dict[str, SignalRole] = {
    **dict.fromkeys(("q", "pos", "position", "positions", "angle", "qpos"), "position"),
    **dict.fromkeys(("qd", "dq", "vel", "velocity", "velocities", "speed", "qvel"), "velocity"),
    **dict.fromkeys(("effort", "efforts", "torque", "tau", "current", "moment"), "effort"),
}
_FILLER_WORDS = {"robot", "rad", "deg", "degrees", "nm", "n", "ms", "s", "data"}
_NOT_PART_OF_NAME = COMMAND_WORDS | _MEASURED_WORDS | _FILLER_WORDS | set(_QUANTITY_WORDS)
_NOT_SIGNAL_WORDS = {
    *("error", "err", "deviation", "covariance", "limit", "max", "min", "scaling", "fraction"),
    *("qdd", "acc", "accel", "accelerations", "temperature", "temp", "voltage", "output", "battery"),
    *("time", "mode", "status", "id", "index", "updated"),
}
"""A name with one of these words is a quantity that simgate does not read."""
_SENSOR_WORDS = {"sensor", "imu", "gyro", "accelerometer", "lidar", "depth"}
_FORCE_AXIS_WORDS = ("fx", "fy", "fz")
_FORCE_WORDS = {"force", *_FORCE_AXIS_WORDS}
_AXES = {"x": "x", "y": "y", "z": "z", "0": "x", "1": "y", "2": "z"}
_JOINT_ROLES = ("command", "position", "velocity", "effort")
_LONGEST_NAME = 200


def guess_signals(names: Sequence[str]) -> dict[int, Channel]:
    """Guess from a table's headers which columns are signals, and return their channels by column.

    A column that bears only the name of a commanded joint is that joint's position.
    """
    signals = {}
    for index, name in enumerate(names):
        channel = guess_channel(name) if len(name) < _LONGEST_NAME else None
        if channel:
            signals[index] = channel
    commanded_joints = {channel.name for channel in signals.values() if channel.role == "command"}
    for index, name in enumerate(names):
        if commanded_joints and index not in signals:
            position = guess_channel(f"{name} pos")
            if position and position.name in commanded_joints:
                signals[index] = position
    return rename_duplicates(signals, names)


@functools.lru_cache(maxsize=1 << 14)
def guess_channel(name: str) -> Channel | None:
    """Guess the channel of a name, or return None if it is no signal.

    Examples are target_q_0, robot_actual_3, 'Elbow torque (Nm)', wrench.force.x and observation.state.wrist.pos.
    """
    lerobot = re.fullmatch(r"(action|observation\.state)(?:\.(.+))?", name)
    if lerobot:
        return Channel("command" if lerobot[1] == "action" else "position", lerobot[2] or "0")
    policy = re.fullmatch(r"policy[./](\w+(?:[.\[]\w+\]?)?)", name)
    if policy:
        return Channel("policy", policy[1])

    tokens = tokenize(name)
    words = set(tokens)
    if words & {"latency", "rtt"} and not words & {"spike", "max", "limit"}:
        return Channel("latency", "_".join(token for token in tokens if token not in _FILLER_WORDS))
    if words & _NOT_SIGNAL_WORDS or {"wrench", "torque"} <= words:
        return None
    name_tokens = [token for token in tokens if token not in _NOT_PART_OF_NAME]
    if words & _FORCE_WORDS:
        return None if words & COMMAND_WORDS else _force_channel(name_tokens)
    if words & _SENSOR_WORDS:
        return Channel("sensor", name)
    return _joint_channel(tokens, name_tokens)


def tokenize(name: str) -> list[str]:
    """Split a name into lower-case words: at punctuation, in camelCase, and before the number in names such as q0."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower().replace("_", " ")
    spaced = re.sub(r"\b(q|qd|dq|pos|vel|tau|cmd|target|actual|action|torque)(?=\d)", r"\1 ", spaced)
    return re.findall(r"[^\W_]+", spaced)


def _force_channel(name_tokens: list[str]) -> Channel | None:
    axes = [token[1] for token in name_tokens if token in _FORCE_AXIS_WORDS]
    last = name_tokens[-1]
    axis = axes[0] if axes else _AXES.get(last, "")
    if last.isdigit() and not axis:  # The last three items of a wrench are torques.
        return None
    sensor = [token for token in name_tokens if token not in (*_FORCE_WORDS, "wrench", *_AXES)]
    return Channel("force", "_".join(sensor), axis=axis)


def _joint_channel(tokens: list[str], name_tokens: list[str]) -> Channel | None:
    words = set(tokens)
    quantity = next((_QUANTITY_WORDS[token] for token in tokens if token in _QUANTITY_WORDS), None)
    is_whole_robots_effort = "robot" in words and quantity == "effort" and not name_tokens
    if words & {"tcp", "pose"} or is_whole_robots_effort:
        return None
    if len(name_tokens) > 1 and name_tokens[0] in ("joint", "joints"):
        name_tokens = name_tokens[1:]
    joint = "_".join(name_tokens) or "joint"
    if words & COMMAND_WORDS:
        return Channel("command", joint) if quantity in (None, "position") else None
    if quantity:
        return Channel(quantity, joint)
    return Channel("position", joint) if words & _MEASURED_WORDS else None


def rename_duplicates(signals: Mapping[int, Channel], names: Sequence[str]) -> dict[int, Channel]:
    """Give a column its full name where an earlier one has the same channel, as a joint's current and torque would."""
    taken: set[Channel] = set()
    distinct = {}
    for index, channel in signals.items():
        distinct[index] = replace(channel, name=names[index]) if channel in taken else channel
        taken.add(channel)
    return distinct


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Compile a mapping's pattern, with a group for each *. One with no * also matches the items of an array."""
    parts = [re.escape(part) for part in pattern.lstrip("/").split("*")]
    body = "(.+)".join(parts)
    if len(parts) == 1:
        body += r"(?:\.(.+))?"
    return re.compile(f"/?{body}", re.IGNORECASE)


def matches_any(pattern: str, names: Iterable[str]) -> bool:
    """Return whether a mapping's pattern matches any of these names."""
    return any(map(compile_pattern(pattern).fullmatch, names))


def each_pattern(patterns: Patterns) -> Iterable[tuple[SignalRole, str | None, str]]:
    """Yield each pattern as its role, its joint if the mapping names one, and its text."""
    for role, entries in patterns.items():
        if isinstance(entries, Mapping):
            for joint, pattern in entries.items():
                yield role, joint, pattern
        else:
            for pattern in entries:
                yield role, None, pattern


def match_signals(names: Sequence[str], patterns: Patterns) -> dict[int, Channel]:
    """Return the channel of each name that a mapping's patterns match, by index. The first pattern to match counts."""
    signals: dict[int, Channel] = {}
    for role, joint, pattern in each_pattern(patterns):
        regex = compile_pattern(pattern)
        for index, name in enumerate(names):
            match = None if index in signals else regex.fullmatch(name)
            if not match:
                continue
            wildcard = "_".join(filter(None, match.groups()))
            if role == "force":  # The columns of one pattern are the axes of one force. Items from 3 on are torques.
                if not wildcard.isdigit() or wildcard in _AXES:
                    signals[index] = Channel(role, joint or pattern.strip("*._/ "), axis=wildcard)
            else:
                signals[index] = Channel(role, _matched_name(role, joint, wildcard, column=name))
    return rename_duplicates(dict(sorted(signals.items())), names)


def _matched_name(role: SignalRole, joint: str | None, wildcard: str, column: str) -> str:
    """Name a signal after the mapping's `joint`, or what the * matched, or else its column."""
    if role == "policy":
        return ".".join(filter(None, (joint, wildcard))) or column
    if role in ("sensor", "attitude"):
        return joint or column
    if role in _JOINT_ROLES:
        return joint or wildcard or "joint"
    return joint or wildcard or column


def with_joint_names(signals: Mapping[int, Channel], joints: Sequence[str]) -> dict[int, Channel]:
    """Give these names, in order, to the joints that are only numbered."""
    named = dict(signals)
    for role in _JOINT_ROLES:
        numbered = []
        for index, channel in signals.items():
            if channel.role == role and channel.name.isdecimal():
                numbered.append((int(channel.name), index))
        for (_, index), joint in zip(sorted(numbered), joints, strict=False):
            named[index] = replace(signals[index], name=joint)
    return named


def is_position_command_topic(topic: str) -> bool:
    """Return whether a topic is named like /joint_commands or /forward_position_controller/commands."""
    tokens = tokenize(topic)
    quantities = {_QUANTITY_WORDS[token] for token in tokens if token in _QUANTITY_WORDS}
    return quantities <= {"position"} and not COMMAND_WORDS.isdisjoint(tokens)


def looks_like_telemetry(signals: Iterable[Channel]) -> bool:
    """Return whether a table with these signals is a log: it has six or more, or a joint's command and position.

    A sheet of trials may have a column named `position`, but not that joint's command beside it.
    """
    channels = list(signals)
    commanded_joints = {channel.name for channel in channels if channel.role == "command"}
    measured_joints = {channel.name for channel in channels if channel.role == "position"}
    return len(channels) >= 6 or bool(commanded_joints & measured_joints)
