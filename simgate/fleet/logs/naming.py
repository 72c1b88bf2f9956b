"""Tell which signal a column, or a field of a message, holds: by its name, or by a mapping's patterns."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from simgate.fleet.logs.recording import Channel, SignalRole

Patterns = Mapping[SignalRole, Sequence[str] | Mapping[str, str]]
"""By role: patterns in which * stands for the joint, or a column for each joint."""

_COMMAND = {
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
_MEASURED = {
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
_QUANTITIES: dict[str, SignalRole] = {
    **dict.fromkeys(("q", "pos", "position", "positions", "angle", "qpos"), "position"),
    **dict.fromkeys(("qd", "dq", "vel", "velocity", "velocities", "speed", "qvel"), "velocity"),
    **dict.fromkeys(("effort", "efforts", "torque", "tau", "current", "moment"), "effort"),
}
_FILLER = {"robot", "rad", "deg", "degrees", "nm", "n", "ms", "s", "data"}
_OTHER = {"error", "err", "limit", "max", "min", "qdd", "acc", "accel", "accelerations", "scaling", "fraction", "mode"}
_OTHER |= {"temperature", "temp", "voltage", "time", "deviation", "output", "covariance", "id", "status", "index"}
_SENSORS = {"sensor", "imu", "gyro", "accelerometer", "lidar", "depth"}
_AXES = {"x": "x", "y": "y", "z": "z", "0": "x", "1": "y", "2": "z"}


def _tokens(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    spaced = re.sub(r"\b(q|qd|dq|pos|vel|tau|cmd|target|actual|action|torque)(?=\d)", r"\1 ", spaced.replace("_", " "))
    return re.findall(r"[^\W_]+", spaced)


@functools.lru_cache(maxsize=1 << 14)
def by_name(name: str) -> Channel | None:
    """As in target_q_0, robot_actual_3, 'Elbow torque (Nm)', wrench.force.x or observation.state.wrist.pos."""
    if lerobot := re.fullmatch(r"(action|observation\.state)(?:\.(.+))?", name):
        return Channel("command" if lerobot[1] == "action" else "position", lerobot[2] or "0")
    if policy := re.fullmatch(r"policy[./](\w+(?:[.\[]\w+\]?)?)", name):
        return Channel("policy", policy[1])
    tokens = _tokens(name)
    words, commanded = set(tokens), not {*_COMMAND, "action"}.isdisjoint(tokens)
    if words & {"latency", "rtt"} and not words & {"spike", "max", "limit"}:
        return Channel("latency", "_".join(token for token in tokens if token not in _FILLER))
    if words & _OTHER or ("wrench" in words and "torque" in words):
        return None
    rest = [t for t in tokens if t not in _COMMAND | _MEASURED | _FILLER | {"action"} and t not in _QUANTITIES]
    if words & {"force", "fx", "fy", "fz"}:
        axes = [token[1] for token in rest if token in ("fx", "fy", "fz")] or [_AXES.get(rest[-1], "")]
        if commanded or (rest[-1].isdigit() and not axes[0]):  # The last three of a wrench are torques.
            return None
        sensor = [t for t in rest if t not in ("force", "fx", "fy", "fz", "wrench", *_AXES)]
        return Channel("force", "_".join(sensor), axis=axes[0])
    if words & _SENSORS:
        return Channel("sensor", name)
    quantity = next((_QUANTITIES[token] for token in tokens if token in _QUANTITIES), None)
    if words & {"tcp", "pose"} or ("robot" in words and quantity == "effort" and not rest):
        return None
    joint = "_".join(rest[1:] if len(rest) > 1 and rest[0] in ("joint", "joints") else rest) or "joint"
    if commanded:
        return Channel("command", joint) if quantity in (None, "position") else None
    return Channel(quantity or "position", joint) if quantity or words & _MEASURED else None


def by_names(names: Sequence[str]) -> dict[int, Channel]:
    """By column. A column that bears only the name of a commanded joint is its position."""
    found = {index: channel for index, name in enumerate(names) if len(name) < 200 and (channel := by_name(name))}
    commanded = {channel.name for channel in found.values() if channel.role == "command"}
    for index, name in enumerate(names):
        if index not in found and commanded and (bare := by_name(f"{name} pos")) and bare.name in commanded:
            found[index] = bare
    return distinct(found, names)


def distinct(found: Mapping[int, Channel], names: Sequence[str]) -> dict[int, Channel]:
    """Where two columns would be one signal, as a joint's current and its torque would, the second keeps its name."""
    seen: set[Channel] = set()
    kept = {}
    for index, channel in found.items():
        kept[index] = replace(channel, name=names[index]) if channel in seen else channel
        seen.add(channel)
    return kept


def matcher(pattern: str) -> re.Pattern[str]:
    """A pattern with no * also matches the items of an array of that name."""
    parts = [re.escape(part) for part in pattern.lstrip("/").split("*")]
    return re.compile(r"/?" + ("(.+)".join(parts) if len(parts) > 1 else parts[0] + r"(?:\.(.+))?"), re.IGNORECASE)


def each_pattern(patterns: Patterns) -> Iterable[tuple[SignalRole, str | None, str]]:
    """The role, the joint where the mapping names it, and the pattern."""
    for role, given in patterns.items():
        for key in given:
            yield (role, key, given[key]) if isinstance(given, Mapping) else (role, None, key)


def by_patterns(names: Sequence[str], patterns: Patterns) -> dict[int, Channel]:
    found: dict[int, Channel] = {}
    for role, joint, pattern in each_pattern(patterns):
        regex = matcher(pattern)
        for index, name in enumerate(names):
            if index not in found and (match := regex.fullmatch(name)):
                part = "_".join(filter(None, match.groups()))
                if role == "force":  # The columns of one pattern are the axes of one force.
                    if not part.isdigit() or part in _AXES:
                        found[index] = Channel(role, joint or pattern.strip("*._/ "), axis=part)
                elif role == "policy":
                    found[index] = Channel(role, ".".join(filter(None, (joint, part))) or name)
                else:
                    lone = "joint" if role in ("command", "position", "velocity", "effort") else name
                    found[index] = Channel(role, joint or (name if role == "sensor" else part) or lone)
    return distinct(dict(sorted(found.items())), names)


def with_joint_names(found: Mapping[int, Channel], joints: Sequence[str]) -> dict[int, Channel]:
    """Joints that are only numbered take these names, in order."""
    named = dict(found)
    for role in ("command", "position", "velocity", "effort"):
        numbered = sorted((int(c.name), i) for i, c in found.items() if c.role == role and c.name.isdecimal())
        for (_, index), joint in zip(numbered, joints, strict=False):
            named[index] = replace(found[index], name=joint)
    return named


def commands_positions(topic: str) -> bool:
    """As /joint_commands and /forward_position_controller/commands do."""
    other = any(_QUANTITIES.get(token, "position") != "position" for token in _tokens(topic))
    return not other and not {*_COMMAND, "action"}.isdisjoint(_tokens(topic))


def looks_like_telemetry(signals: Iterable[Channel]) -> bool:
    """A sheet of trials may have a column named `position`, and not a joint's command beside it."""
    found = list(signals)
    commanded = {channel.name for channel in found if channel.role == "command"}
    return len(found) >= 6 or any(channel.role == "position" and channel.name in commanded for channel in found)
