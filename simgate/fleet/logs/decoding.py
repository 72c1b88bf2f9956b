"""Decode a message's bytes into an object with fields. It needs no ROS: `rosbags` parses the types and the data."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.msg import normalize_msgtype

from simgate.errors import InputError, describe_error
from simgate.fleet import limits
from simgate.fleet.logs.containers import Topic, decompress
from simgate.fleet.packing import ZSTD_MAGIC

Decode = Callable[[bytes | memoryview], Any]
_IDL_SEPARATOR = "=" * 80 + "\n"


def short_type(topic: Topic) -> str:
    """Return the topic's type in the form sensor_msgs/JointState, however the file spells it."""
    return topic.type.replace("/msg/", "/").replace(".", "/")


def make_decoder(topic: Topic, definitions: Mapping[str, str]) -> Decode:
    """Return a function that decodes the topic's messages. `definitions` has the types that the file lacks."""
    if topic.encoding == "json":
        return lambda data: json.loads(bytes(data))
    if topic.encoding not in ("cdr", "ros1"):
        raise InputError(f"its messages are encoded as '{topic.encoding}', and simgate decodes CDR, ROS 1 and JSON")
    decoders = _ros_decoders(topic, definitions)

    def decode(data: bytes | memoryview) -> object:
        if data[:4] == ZSTD_MAGIC:  # rosbag2 can compress each message by itself.
            data = decompress("zstd", data, limits.IN_MEMORY_BYTES)
        try:
            return decoders[0](data)
        except SerdeError:
            decoders.reverse()  # Try the other definition, and try it first for the next message.
            return decoders[0](data)

    return decode


def _ros_decoders(topic: Topic, definitions: Mapping[str, str]) -> list[Decode]:
    """Return a decoder for the file's definition of the type, and then one for the standard definition.

    A file's definition of a standard type can be wrong. Either decoder is left out if it cannot be built.
    """
    extra_definitions = tuple(definitions.items())
    decoders = []
    for definition in dict.fromkeys((topic.definition, "")):
        try:
            decoders.append(_build_decoder(topic.type, topic.encoding, definition, topic.is_idl, extra_definitions))
        except InputError:
            is_standard = short_type(topic).replace("/", "/msg/") in _standard_types(topic.encoding)
            can_fall_back = definition and is_standard
            if not decoders and not can_fall_back:
                raise
    return decoders


@functools.lru_cache(maxsize=256)
def _build_decoder(
    type_name: str, encoding: str, definition: str, is_idl: bool, extra_definitions: Sequence[tuple[str, str]]
) -> Decode:
    """Build a decoder with a type store of its own, since two publishers may define one type in two ways."""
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
    decode: Callable[[Any, str], object] = store.deserialize_cdr if encoding == "cdr" else store.deserialize_ros1
    return lambda data: decode(data, type_name)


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
