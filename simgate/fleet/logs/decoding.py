"""Decode a message's bytes into an object with fields. It needs no ROS: `rosbags` parses the types and the data."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.msg import normalize_msgtype
from rosbags.typesys.store import Typestore

from simgate.errors import InputError, describe_error
from simgate.fleet.logs.containers import Topic
from simgate.fleet.logs.fixed_layout import FixedLayout, find_layout
from simgate.fleet.logs.flattening import FlatMessage
from simgate.fleet.logs.protobuf_messages import make_protobuf_decoder

Decode = Callable[[bytes | memoryview], Any]
_IDL_SEPARATOR = "=" * 80 + "\n"


def short_type(topic: Topic) -> str:
    """Return the topic's type in the form sensor_msgs/JointState, however the file spells it."""
    return topic.type.replace("/msg/", "/").replace(".", "/")


class Decoder:
    """Decodes the messages of one topic. `definitions` has the ROS types that the file lacks."""

    def __init__(self, topic: Topic, definitions: Mapping[str, str]) -> None:
        self._ros_types: list[_RosType] = []
        self.decode: Decode
        if topic.encoding == "json":
            self.decode = lambda data: json.loads(bytes(data))
        elif topic.encoding == "protobuf":
            self.decode = make_protobuf_decoder(topic.type, topic.descriptors)
        elif topic.encoding in ("cdr", "ros1"):
            self._ros_types = _ros_types(topic, definitions)
            self.decode = self._decode_ros
        else:
            raise InputError(
                f"its messages are encoded as '{topic.encoding}', and simgate decodes CDR, ROS 1, Protobuf and JSON"
            )

    def layout_of(self, data: bytes, flat: FlatMessage) -> FixedLayout | None:
        """Return the layout of the message that was just decoded to `flat`, if its like can be read in bulk."""
        if not self._ros_types:
            return None
        ros_type = self._ros_types[0]
        return find_layout(data, flat, ros_type.name, ros_type.store.fielddefs, ros_type.is_cdr)

    def _decode_ros(self, data: bytes | memoryview) -> object:
        try:
            return self._ros_types[0].decode(data)
        except SerdeError:
            self._ros_types.reverse()  # Try the other definition, and try it first for the next message.
            return self._ros_types[0].decode(data)


@dataclass(frozen=True)
class _RosType:
    """One definition of a message type, with a store of its own, since two publishers may define a type in two ways."""

    name: str
    store: Typestore
    is_cdr: bool

    def decode(self, data: bytes | memoryview) -> object:
        deserialize = self.store.deserialize_cdr if self.is_cdr else self.store.deserialize_ros1
        return deserialize(data, self.name)


def _ros_types(topic: Topic, definitions: Mapping[str, str]) -> list[_RosType]:
    """Return the file's definition of the type, and then the standard definition.

    A file's definition of a standard type can be wrong. Either is left out if it cannot be built.
    """
    extra_definitions = tuple(definitions.items())
    ros_types = []
    for definition in dict.fromkeys((topic.definition, "")):
        try:
            ros_types.append(_build_type(topic.type, topic.encoding, definition, topic.is_idl, extra_definitions))
        except InputError:
            is_standard = short_type(topic).replace("/", "/msg/") in _standard_types(topic.encoding)
            can_fall_back = definition and is_standard
            if not ros_types and not can_fall_back:
                raise
    return ros_types


@functools.lru_cache(maxsize=256)
def _build_type(
    type_name: str, encoding: str, definition: str, is_idl: bool, extra_definitions: Sequence[tuple[str, str]]
) -> _RosType:
    try:
        type_name = normalize_msgtype(type_name)
        types = dict(_standard_types(encoding))
        if is_idl:
            types |= _parse_idl(definition)
        elif definition.strip():
            types |= get_types_from_msg(definition, type_name)
        for name, text in extra_definitions:
            types |= get_types_from_msg(text, normalize_msgtype(name))
        store = get_typestore(Stores.EMPTY)
        store.register(_needed_types(type_name, types))
    except InputError:
        raise
    except Exception as error:  # The parser raises many kinds.
        raise InputError(f"the definition of {type_name} cannot be read ({describe_error(error)[:200]})") from error
    return _RosType(type_name, store, is_cdr=encoding == "cdr")


@functools.cache
def _standard_types(encoding: str) -> dict[str, Any]:
    store = get_typestore(Stores.ROS2_HUMBLE if encoding == "cdr" else Stores.ROS1_NOETIC)
    return dict(store.fielddefs)


def _parse_idl(definition: str) -> dict[str, Any]:
    """Parse several IDL files that are joined into one text. Each may start with a line that names it."""
    types: dict[str, Any] = {}
    for text in definition.split(_IDL_SEPARATOR):
        if text.startswith("IDL: "):
            text = text.partition("\n")[2]
        if text.strip():
            types |= get_types_from_idl(text)
    return types


def _needed_types(type_name: str, types: Mapping[str, Any]) -> dict[str, Any]:
    """Return a type and all the types nested in it, except the built-in ones that every store has."""
    needed = {}
    waiting = [type_name]
    while waiting:
        name = waiting.pop()
        if name not in types:
            raise InputError(f"the file does not define {name}. Give its fields under `definitions` in a mapping")
        if name in needed:
            continue
        needed[name] = types[name]
        _constants, fields = types[name]
        for _field_name, (_node_type, field_type) in fields:
            is_array = isinstance(field_type, tuple) and isinstance(field_type[0], tuple)
            item_type = field_type[0][1] if is_array else field_type
            if isinstance(item_type, str):  # A primitive type is a tuple.
                waiting.append(item_type)
    return {name: definition for name, definition in needed.items() if not name.startswith("builtin_interfaces/")}
