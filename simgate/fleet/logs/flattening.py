"""Flatten a decoded message, whether from ROS, Protobuf or JSON, into its numbers and its texts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from simgate.fleet import limits

_LONGEST_ARRAY = 1000
"""A longer array is a picture or a scan, and is left out."""
_JOINT_NAME_FIELDS = ("name", "names", "joint_names", "joints")
_IGNORED_FIELDS = ("__msgtype__", "header", "layout")


class NamedCode(int):
    """The value of an enum: a number that also has a name."""

    name: str

    def __new__(cls, number: int, name: str) -> Self:
        """Give `number` its name."""
        code = super().__new__(cls, number)
        code.name = name
        return code


@dataclass
class FlatMessage:
    """A message's numbers, in the order of its `shape`, and its texts by path."""

    shape: list[tuple[str, tuple[str, ...] | int | None]] = field(default_factory=list)
    """Each numeric field's path, with the names of its items, or their count, or None for a single number."""
    numbers: list[Any] = field(default_factory=list)
    texts: dict[str, str] = field(default_factory=dict)

    def number_paths(self) -> list[tuple[str, str | None]]:
        """Return the path of each number, and its joint if it is in an array of named joints."""
        paths: list[tuple[str, str | None]] = []
        for path, items in self.shape:
            if isinstance(items, int):
                paths.extend((f"{path}.{index}", None) for index in range(items))
            elif items:
                paths.extend((path, joint) for joint in items)
            else:
                paths.append((path, None))
        return paths


def fields_of(message: Any) -> Mapping[str, Any]:
    """Return a message's fields by name. A ROS message's constants, which are in capitals, are left out."""
    if isinstance(message, dict):
        return message
    attributes = getattr(message, "__dict__", {})
    # One capital letter is a field, as in CameraInfo.K.
    return {name: value for name, value in attributes.items() if not (name.isupper() and len(name) > 1)}


def flatten(message: Any) -> FlatMessage:
    """Flatten a message. A bare value, which JSON allows, becomes the field `data`."""
    fields = fields_of(message)
    if not isinstance(message, dict) and not fields:
        fields = {"data": message}
    flat = FlatMessage()
    _add_fields(flat, fields, "", _joint_names(fields), depth=0)
    return flat


def header_stamp_ns(message: Any) -> int:
    """Return the time in a message's header, or 0 if it has none."""
    header = fields_of(fields_of(message).get("header"))
    stamp = fields_of(header.get("stamp"))
    seconds = stamp.get("sec", stamp.get("secs", 0))
    nanoseconds = stamp.get("nanosec", stamp.get("nsec", stamp.get("nsecs", 0)))
    if isinstance(seconds, int) and isinstance(nanoseconds, int):
        return seconds * 10**9 + nanoseconds
    return 0


def _joint_names(fields: Mapping[str, Any]) -> tuple[str, ...]:
    for key in _JOINT_NAME_FIELDS:
        names = fields.get(key)
        if isinstance(names, list):
            return tuple(names) if all(isinstance(name, str) for name in names) else ()
    return ()


def _add_fields(flat: FlatMessage, fields: Mapping[str, Any], prefix: str, joints: tuple[str, ...], depth: int) -> None:
    """Add fields to `flat`. An array of numbers that is as long as `joints` has one item for each joint."""
    limits.check(depth, limits.NESTING, "levels of nesting", "Flatten it.")
    for key, value in fields.items():
        if key in _IGNORED_FIELDS or value is None:
            continue
        path = prefix + key
        if isinstance(value, int | float):
            flat.shape.append((path, None))
            flat.numbers.append(value)
        elif isinstance(value, str):
            flat.texts[path] = value
        elif not isinstance(value, np.ndarray | list):
            _add_fields(flat, fields_of(value), f"{path}.", joints, depth + 1)
        elif 0 < len(value) <= _LONGEST_ARRAY:
            items = value.tolist() if isinstance(value, np.ndarray) else value
            first = items[0]
            if first is None or isinstance(first, int | float) or first in ("NaN", "nan"):
                flat.shape.append((path, joints if len(joints) == len(items) else len(items)))
                flat.numbers += items
            elif not isinstance(first, str):
                for index, item in enumerate(items):
                    item_fields = fields_of(item)
                    label = item_fields.get("name") or index
                    _add_fields(flat, item_fields, f"{path}.{label}.", joints, depth + 1)
