"""Decide which fields of a topic's messages are read, and as what. A field's address is /topic.field.item."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from simgate.fleet.fields import FIELDS, MEASURES
from simgate.fleet.logs import naming
from simgate.fleet.logs.attitude import guess_attitude
from simgate.fleet.logs.containers import Topic
from simgate.fleet.logs.decoding import short_type
from simgate.fleet.logs.flags import Flag, flags_from_mapping, flags_from_name
from simgate.fleet.logs.flattening import FlatMessage, NamedCode
from simgate.fleet.logs.recording import Channel
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.tables.cells import UNITS, YES_NO, word_key

_STANDARD_PACKAGES = (
    "std_",
    "sensor_",
    "geometry_",
    "nav_",
    "tf",
    "visualization_",
    "trajectory_",
    "foxglove",
    "rcl_",
    "ros",
)
"""How the names of the standard message types begin."""
_STANDARD_TYPES_READ = (
    "JointState",
    "JointStates",
    "JointTrajectory",
    "Wrench",
    "WrenchStamped",
    "Imu",
    "Bool",
    "Float64MultiArray",
    "Float32MultiArray",
)
"""The other standard types, images and point clouds among them, are decoded only where a mapping names them."""

_ReadText = Callable[[FlatMessage], str]


@dataclass
class TopicFields:
    """What is read from the messages of one topic that have one shape. It is false if nothing is."""

    numbers: dict[int, Channel] = field(default_factory=dict)
    """The channel of each number that is read, by its index in the flat message."""
    scales: dict[int, float] = field(default_factory=dict)
    """The factor that converts a number to simgate's unit, by the same index."""
    derived: dict[Channel, Callable[[FlatMessage], float]] = field(default_factory=dict)
    """For each flag, a function that returns 1 if it is raised, 0 if it is not, and NaN if that is unknown."""
    derived_from: dict[Channel, int] = field(default_factory=dict)
    """For each flag that is a number and not a text, the index of that number."""
    texts: dict[str, _ReadText] = field(default_factory=dict)
    """For each field such as `checkpoint` or `message`, a function that returns its text."""
    matched_addresses: set[str] = field(default_factory=set)
    """The mapping's addresses that matched a field."""

    def __bool__(self) -> bool:
        return bool(self.numbers or self.derived or self.texts)


def mapped_addresses(mapping: SourceMapping) -> list[str]:
    """Return every address, or pattern of addresses, that the mapping looks for in a bag."""
    addresses = [pattern for _, _, pattern in naming.each_pattern(mapping.signals or {})]
    addresses.extend(mapping.flags)
    for name, column_addresses in mapping.columns.items():
        if name != "time":
            addresses.extend(column_addresses)
    return addresses


def is_mapped(topic: Topic, mapping: SourceMapping) -> bool:
    """Return whether any address in the mapping could match a field of this topic."""
    name = topic.name.lstrip("/").lower()
    for address in mapped_addresses(mapping):
        prefix, wildcard, _ = address.lstrip("/").lower().partition("*")
        if f"{prefix}.".startswith(f"{name}.") or (wildcard and name.startswith(prefix)):
            return True
    return False


def is_read_by_default(topic: Topic) -> bool:
    """Return whether the topic is decoded with no mapping, as custom types and a few standard ones are."""
    type_name = short_type(topic)
    return not type_name.startswith(_STANDARD_PACKAGES) or type_name.rpartition("/")[2] in _STANDARD_TYPES_READ


def select_fields(topic: Topic, flat: FlatMessage, mapping: SourceMapping) -> TopicFields:
    """Choose what to read from the messages of a topic that have the shape of `flat`."""
    fields = TopicFields()
    paths = flat.number_paths()
    number_addresses = [f"{topic.name}.{path}.{joint}" if joint else f"{topic.name}.{path}" for path, joint in paths]
    _select_signals(fields, topic, paths, number_addresses, mapping)

    readers = {address: _number_reader(index) for index, address in enumerate(number_addresses)}
    for path in flat.texts:
        readers[f"{topic.name}.{path}"] = _text_reader(path)
    _select_flags(fields, topic, number_addresses, readers, mapping)
    _select_columns(fields, number_addresses, readers, mapping)
    return fields


def _select_signals(
    fields: TopicFields,
    topic: Topic,
    paths: Sequence[tuple[str, str | None]],
    addresses: list[str],
    mapping: SourceMapping,
) -> None:
    signals = {}
    if mapping.signals is not None:
        signals = naming.match_signals(addresses, mapping.signals)
        for _, _, pattern in naming.each_pattern(mapping.signals):
            if naming.matches_any(pattern, addresses):
                fields.matched_addresses.add(pattern)
    elif is_read_by_default(topic):
        signals = _guess_signals(topic, paths)
        unread = {index: path for index, (path, joint) in enumerate(paths) if index not in signals and not joint}
        signals |= guess_attitude(unread, topic.name)
    for index, channel in naming.with_joint_names(signals, mapping.joints).items():
        fields.numbers[index] = replace(channel, topic=topic.name)
        if channel.role == "latency":
            fields.scales[index] = mapping.latency_scale(addresses[index])


def _guess_signals(topic: Topic, paths: Sequence[tuple[str, str | None]]) -> dict[int, Channel]:
    """Guess which numbers are signals, from the topic's type and name and from the names of the fields."""
    type_name = short_type(topic)
    is_command = naming.is_position_command_topic(topic.name)
    if type_name == "sensor_msgs/Imu":
        axes = ("angular_velocity.", "linear_acceleration.")
        return {index: Channel("sensor", path) for index, (path, _) in enumerate(paths) if path.startswith(axes)}
    if type_name == "trajectory_msgs/JointTrajectory":
        return _trajectory_commands(paths)
    if type_name.endswith("MultiArray"):
        return {index: Channel("command", str(index)) for index in range(len(paths))} if is_command else {}
    if type_name.endswith("/JointStates"):
        paths = [_field_and_joint(path) if joint is None else (path, joint) for path, joint in paths]
    signals = {}
    for index, (path, joint) in enumerate(paths):
        channel = naming.guess_channel(f"command {path}" if is_command else path)
        if channel:
            signals[index] = replace(channel, name=joint) if joint else channel
    names = [f"{path}.{joint}" if joint else path for path, joint in paths]
    return naming.rename_duplicates(signals, [name.rstrip(".") for name in names])


def _field_and_joint(path: str) -> tuple[str, str | None]:
    """Split a path in Foxglove's JointStates, such as joints.elbow.position, into the field and its joint."""
    if not path.startswith("joints."):
        return path, None
    joint, _, field_name = path.removeprefix("joints.").rpartition(".")
    return field_name, joint or None


def _trajectory_commands(paths: Sequence[tuple[str, str | None]]) -> dict[int, Channel]:
    """Return the commands in a trajectory of a single point. A longer one is a plan, and has none."""
    commands = {}
    for index, (path, joint) in enumerate(paths):
        if path.endswith(".positions") and joint:
            if path != "points.0.positions":
                return {}
            commands[index] = Channel("command", joint)
    return commands


def _select_flags(
    fields: TopicFields,
    topic: Topic,
    number_addresses: list[str],
    readers: Mapping[str, _ReadText],
    mapping: SourceMapping,
) -> None:
    index_of = {address: index for index, address in enumerate(number_addresses)}
    for address, read in readers.items():
        flags = [] if mapping.flags else _guess_flags(topic, address)
        for pattern, meaning in mapping.flags.items():
            if naming.compile_pattern(pattern).fullmatch(address):
                fields.matched_addresses.add(pattern)
                flags = flags_from_mapping(meaning)
                break
        for flag in flags:
            channel = Channel("flag", flag.type, address)
            fields.derived[channel] = _flag_reader(read, flag, index_of.get(address))
            if address in index_of:
                fields.derived_from[channel] = index_of[address]


def _guess_flags(topic: Topic, address: str) -> list[Flag]:
    name = address.rpartition(".")[2]
    if name in ("data", "mode", "status"):  # Such a name says nothing, so go by the topic's.
        name = topic.name.rpartition("/")[2]
    return flags_from_name(name)


def _select_columns(
    fields: TopicFields, number_addresses: list[str], readers: Mapping[str, _ReadText], mapping: SourceMapping
) -> None:
    """Select the measures and the texts that the mapping names under `columns`."""
    for name, patterns in mapping.columns.items():
        for pattern in patterns:
            for address in filter(naming.compile_pattern(pattern).fullmatch, readers):
                fields.matched_addresses.add(pattern)
                if name not in MEASURES:
                    fields.texts[name] = readers[address]
                elif address in number_addresses:
                    index = number_addresses.index(address)
                    scales = UNITS[FIELDS["log"][name].unit]
                    fields.numbers[index] = Channel("measure", name, address)
                    fields.scales[index] = scales[mapping.units[name]] if name in mapping.units else 1.0


def _number_reader(index: int) -> _ReadText:
    def number_as_text(flat: FlatMessage) -> str:
        number = flat.numbers[index]
        return number.name if isinstance(number, NamedCode) else str(number)

    return number_as_text


def _text_reader(path: str) -> _ReadText:
    return lambda flat: flat.texts.get(path, "")


def _flag_reader(read: _ReadText, flag: Flag, index: int | None) -> Callable[[FlatMessage], float]:
    """Return the function that reads a flag. An enum, which is at `index`, counts by its name and by its number."""

    def flag_value(flat: FlatMessage) -> float:
        words = [word_key(read(flat))]
        if index is not None and isinstance(flat.numbers[index], NamedCode):
            words.append(word_key(str(int(flat.numbers[index]))))
        if flag.values is not None:
            return float(not flag.values.isdisjoint(words))
        return {"true": 1.0, "false": 0.0}.get(YES_NO.get(words[-1], ""), math.nan)

    return flag_value
