"""From a message's bytes to its fields, with no ROS installed."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.msg import normalize_msgtype

from simgate.errors import InputError, describe
from simgate.fleet import limits
from simgate.fleet.logs.containers import Topic, decompress
from simgate.fleet.packing import ZSTD_MAGIC

Decode = Callable[[bytes | memoryview], Any]
_LONGEST_ARRAY = 1000
"""A longer one is a picture or a scan."""
_NAME_KEYS = ("name", "names", "joint_names", "joints")


def short_type(topic: Topic) -> str:
    """sensor_msgs/JointState, whichever way it is spelled."""
    return topic.type.replace("/msg/", "/").replace(".", "/")


def decoder(topic: Topic, definitions: Mapping[str, str]) -> Decode:
    """`definitions` gives the types that the file does not define."""
    if topic.encoding == "json":
        return lambda data: json.loads(bytes(data))
    if topic.encoding not in ("cdr", "ros1"):
        raise InputError(f"its messages are encoded as '{topic.encoding}', and simgate decodes CDR, ROS 1 and JSON")
    decoders, given = [], tuple(definitions.items())
    for definition in dict.fromkeys((topic.definition, "")):  # A file's definition of a standard type can be wrong.
        try:
            decoders.append(_decoder(topic.type, topic.encoding, definition, topic.is_idl, given))
        except InputError:
            if not decoders and not (
                definition and short_type(topic).replace("/", "/msg/") in _standard(topic.encoding)
            ):
                raise

    def decode(data: bytes | memoryview) -> object:
        if data[:4] == ZSTD_MAGIC:  # rosbag2 can pack each message by itself.
            data = decompress("zstd", data, limits.IN_MEMORY_BYTES)
        try:
            return decoders[0](data)
        except SerdeError:
            decoders.reverse()
            return decoders[0](data)

    return decode


@functools.lru_cache(maxsize=256)
def _decoder(kind: str, encoding: str, definition: str, is_idl: bool, given: Sequence[tuple[str, str]]) -> Decode:
    """Each gets a store of its own, since two publishers may define one type in two ways."""
    try:
        kind, types = normalize_msgtype(kind), dict(_standard(encoding))
        if is_idl:
            for part in definition.split("=" * 80 + "\n"):
                text = part.partition("\n")[2] if part.startswith("IDL: ") else part
                types |= get_types_from_idl(text) if text.strip() else {}
        elif definition.strip():
            types |= get_types_from_msg(definition, kind)
        for name, text in given:
            types |= get_types_from_msg(text, normalize_msgtype(name))
        store = get_typestore(Stores.EMPTY)
        store.register(_needed(kind, types))
    except InputError:
        raise
    except Exception as error:  # The parser raises many kinds.
        raise InputError(f"the definition of {kind} cannot be read ({describe(error)[:200]})") from error
    decode: Callable[[Any, str], object] = store.deserialize_cdr if encoding == "cdr" else store.deserialize_ros1
    return lambda data: decode(data, kind)


@functools.cache
def _standard(encoding: str) -> dict[str, Any]:
    return dict(get_typestore(Stores.ROS2_HUMBLE if encoding == "cdr" else Stores.ROS1_NOETIC).fielddefs)


def _needed(kind: str, types: Mapping[str, Any]) -> dict[str, Any]:
    needed, waiting = {}, [kind]
    while waiting:
        if (name := waiting.pop()) not in types:
            raise InputError(f"the file does not define {name}. Give its fields under `definitions` in a mapping")
        if name not in needed:
            needed[name] = types[name]
            for _, (_, detail) in types[name][1]:
                inner = detail[0][1] if isinstance(detail, tuple) and isinstance(detail[0], tuple) else detail
                waiting += [inner] if isinstance(inner, str) else []
    return {name: found for name, found in needed.items() if not name.startswith("builtin_interfaces/")}


def fields_of(message: Any) -> Mapping[str, Any]:
    """Without a ROS message's constants, which are in capitals."""
    if isinstance(message, dict):
        return message
    return {key: value for key, value in getattr(message, "__dict__", {}).items() if not (key.isupper() and key[1:])}


@dataclass
class FlatMessage:
    """A message's numbers, in the order of its shape, and its texts."""

    shape: list[tuple[str, tuple[str, ...] | int | None]] = field(default_factory=list)
    """Each field's path, and the names of its items, or their count, or None for a single number."""
    numbers: list[Any] = field(default_factory=list)
    texts: dict[str, str] = field(default_factory=dict)

    def names(self) -> list[tuple[str, str | None]]:
        """For each number: its field's path, and its name within an array of named joints."""
        found: list[tuple[str, str | None]] = []
        for path, items in self.shape:
            if isinstance(items, int):
                found += ((f"{path}.{index}", None) for index in range(items))
            else:
                found += ((path, item) for item in items or [None])
        return found


def flatten(message: Any) -> FlatMessage:
    flat, fields = FlatMessage(), fields_of(message)
    if not isinstance(message, dict) and not fields:
        fields = {"data": message}
    joints: list[Any] = next((fields[key] for key in _NAME_KEYS if isinstance(fields.get(key), list)), [])
    _walk(fields, "", tuple(joints) if all(isinstance(joint, str) for joint in joints) else (), flat, 0)
    return flat


def _walk(fields: Mapping[str, Any], prefix: str, joints: tuple[str, ...], flat: FlatMessage, depth: int) -> None:
    limits.check(depth, limits.NESTING, "levels of nesting", "Flatten it.")
    for key, value in fields.items():
        if key in ("__msgtype__", "header", "layout") or value is None:
            continue
        path = prefix + key
        if isinstance(value, int | float):
            flat.shape.append((path, None))
            flat.numbers.append(value)
        elif isinstance(value, str):
            flat.texts[path] = value
        elif not isinstance(value, np.ndarray | list):
            _walk(fields_of(value), f"{path}.", joints, flat, depth + 1)
        elif 0 < len(value) <= _LONGEST_ARRAY:
            items = value.tolist() if isinstance(value, np.ndarray) else value
            if items[0] is None or isinstance(items[0], int | float) or items[0] in ("NaN", "nan"):
                flat.shape.append((path, joints if len(joints) == len(items) else len(items)))
                flat.numbers += items
            elif not isinstance(items[0], str):
                for index, item in enumerate(items):
                    inner = fields_of(item)
                    _walk(inner, f"{path}.{inner.get('name') or index}.", joints, flat, depth + 1)


def stamp_ns(message: Any) -> int:
    """Of its header, or 0."""
    stamp = fields_of(fields_of(fields_of(message).get("header")).get("stamp"))
    seconds = stamp.get("sec", stamp.get("secs", 0))
    nanoseconds = stamp.get("nanosec", stamp.get("nsec", stamp.get("nsecs", 0)))
    return seconds * 10**9 + nanoseconds if isinstance(seconds, int) and isinstance(nanoseconds, int) else 0
