"""Which fields of a topic's messages are read, and as what. A field is addressed as /topic.field.item."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from simgate.fleet.fields import FIELDS, MEASURES
from simgate.fleet.logs import naming
from simgate.fleet.logs.containers import Topic
from simgate.fleet.logs.decoding import FlatMessage, short_type
from simgate.fleet.logs.flags import Flag, flags_meant, flags_named
from simgate.fleet.logs.recording import Channel
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.tables.cells import UNITS, YES_NO, word_key

_STANDARD = ("std_", "sensor_", "geometry_", "nav_", "tf", "visualization_", "trajectory_", "foxglove", "rcl_", "ros")
_UNDERSTOOD = (
    "JointState",
    "JointTrajectory",
    "Wrench",
    "WrenchStamped",
    "Imu",
    "Bool",
    "Float64MultiArray",
    "Float32MultiArray",
)
"""Of the standard types. The others, images and point clouds among them, are decoded only where a mapping asks."""


@dataclass
class TopicFields:
    """For the messages of one topic that have one shape."""

    numbers: dict[int, Channel] = field(default_factory=dict)
    scales: dict[int, float] = field(default_factory=dict)
    derived: dict[Channel, Callable[[FlatMessage], float]] = field(default_factory=dict)
    texts: dict[str, Callable[[FlatMessage], str]] = field(default_factory=dict)
    """By field, such as `checkpoint` or `message`."""
    found: set[str] = field(default_factory=set)
    """The mapping's addresses that matched."""

    def __bool__(self) -> bool:
        return bool(self.numbers or self.derived or self.texts)


def addresses(mapping: SourceMapping) -> list[str]:
    """All that the mapping asks of a bag."""
    columns = [address for name, given in mapping.columns.items() if name != "time" for address in given]
    return [*(pattern for _, _, pattern in naming.each_pattern(mapping.signals or {})), *mapping.flags, *columns]


def asked_for(topic: Topic, mapping: SourceMapping) -> bool:
    name = topic.name.lstrip("/").lower()
    heads = (address.lstrip("/").lower().partition("*") for address in addresses(mapping))
    return any(f"{head}.".startswith(f"{name}.") or (star and name.startswith(head)) for head, star, _ in heads)


def understood(topic: Topic) -> bool:
    kind = short_type(topic)
    return not kind.startswith(_STANDARD) or kind.rpartition("/")[2] in _UNDERSTOOD


def plan(topic: Topic, flat: FlatMessage, mapping: SourceMapping) -> TopicFields:
    fields, made = flat.names(), TopicFields()
    names = [f"{topic.name}.{path}{f'.{joint}' if joint else ''}" for path, joint in fields]
    if mapping.signals is not None:
        signals = naming.by_patterns(names, mapping.signals)
        patterns = (pattern for _, _, pattern in naming.each_pattern(mapping.signals))
        made.found = {pattern for pattern in patterns if any(map(naming.matcher(pattern).fullmatch, names))}
    else:
        signals = _by_names(topic, fields) if understood(topic) else {}
    signals = naming.with_joint_names(signals, mapping.joints)
    made.numbers = {index: replace(channel, topic=topic.name) for index, channel in signals.items()}
    made.scales = {i: mapping.latency_scale(names[i]) for i, channel in signals.items() if channel.role == "latency"}
    readers = {name: _number_reader(index) for index, name in enumerate(names)}
    readers |= {f"{topic.name}.{path}": _text_reader(path) for path in flat.texts}
    for name, read in readers.items():
        for flag in _flags(topic, name, mapping, made):
            made.derived[Channel("flag", flag.type, name)] = _flag_reader(read, flag)
    for key, given in mapping.columns.items():
        for address, name in ((a, n) for a in given for n in readers if naming.matcher(a).fullmatch(n)):
            made.found.add(address)
            if key in MEASURES and name in names:
                index, units = names.index(name), UNITS[FIELDS["log"][key].unit]
                made.numbers[index] = Channel("measure", key, name)
                made.scales[index] = units[mapping.units[key]] if key in mapping.units else 1.0
            elif key not in MEASURES:
                made.texts[key] = readers[name]
    return made


def _by_names(topic: Topic, fields: Sequence[tuple[str, str | None]]) -> dict[int, Channel]:
    kind, commands = short_type(topic), naming.commands_positions(topic.name)
    if kind == "sensor_msgs/Imu":
        axes = ("angular_velocity.", "linear_acceleration.")
        return {index: Channel("sensor", path) for index, (path, _) in enumerate(fields) if path.startswith(axes)}
    if kind == "trajectory_msgs/JointTrajectory":  # A stream of single points is a command. A longer one is a plan.
        points = {index: joint for index, (path, joint) in enumerate(fields) if path.endswith(".positions") and joint}
        single = all(fields[index][0] == "points.0.positions" for index in points)
        return {index: Channel("command", joint) for index, joint in points.items() if single}
    if kind.endswith("MultiArray"):
        return {index: Channel("command", str(index)) for index in range(len(fields)) if commands}
    found = {}
    for index, (path, joint) in enumerate(fields):
        if channel := naming.by_name(f"command {path}" if commands else path):
            found[index] = replace(channel, name=joint) if joint else channel
    return naming.distinct(found, [f"{path}.{joint or ''}".rstrip(".") for path, joint in fields])


def _flags(topic: Topic, name: str, mapping: SourceMapping, made: TopicFields) -> list[Flag]:
    for address, meaning in mapping.flags.items():
        if naming.matcher(address).fullmatch(name):
            made.found.add(address)
            return flags_meant(meaning)
    if mapping.flags:
        return []
    last = name.rpartition(".")[2]
    return flags_named(topic.name.rpartition("/")[2] if last in ("data", "mode", "status") else last)


def _number_reader(index: int) -> Callable[[FlatMessage], str]:
    return lambda flat: str(flat.numbers[index])


def _text_reader(path: str) -> Callable[[FlatMessage], str]:
    return lambda flat: flat.texts.get(path, "")


def _flag_reader(read: Callable[[FlatMessage], str], flag: Flag) -> Callable[[FlatMessage], float]:
    def raised(flat: FlatMessage) -> float:
        if flag.values is not None:
            return float(word_key(read(flat)) in flag.values)
        return {"true": 1.0, "false": 0.0}.get(YES_NO.get(word_key(read(flat)), ""), math.nan)

    return raised
