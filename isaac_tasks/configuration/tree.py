"""Read and write the values of an Isaac Lab configuration, which is a tree of objects and dicts."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from simgate.errors import InputError, suggest

Keys = tuple[str, ...]
"""A path in the tree. It is not dotted text, because a key may be a pattern of joint names, with dots of its own."""


def is_section(value: object) -> bool:
    """Return whether a value has fields of its own."""
    return isinstance(value, dict) or (dataclasses.is_dataclass(value) and not isinstance(value, type))


def fields_of(section: Any) -> dict[str, Any]:
    """Return the fields of a part of the configuration, which may be a dict or an object. They can be written."""
    if isinstance(section, dict):
        return section
    return getattr(section, "__dict__", {})


def terms_of(section: Any) -> dict[str, Any]:
    """Return the terms in a manager's or a group's configuration, without those that are switched off."""
    return {name: term for name, term in fields_of(section).items() if term is not None}


def function_name(term: Any) -> str:
    """Return the name of a term's function, without its module."""
    return name_of(term.func)


def name_of(function: Any) -> str:
    """Return the name of a function or a class, which may be configured as the text `MODULE:NAME`."""
    if isinstance(function, str):
        return str(function).rpartition(":")[2]
    return str(getattr(function, "__name__", type(function).__name__))


def value_at(config: Any, keys: Sequence[str]) -> Any:
    """Return the value at a path, or None if there is none."""
    value = config
    for key in keys:
        value = fields_of(value).get(key)
    return value


def walk(section: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """Yield every value below a section with its path, each before its own fields."""
    for key, value in list(fields_of(section).items()):
        inner_keys = (*keys, str(key))
        yield inner_keys, value
        if is_section(value):
            yield from walk(value, inner_keys)


def overlap(first: Sequence[str], second: Sequence[str]) -> bool:
    """Return whether two paths are the same, or one leads into the other."""
    return all(left == right for left, right in zip(first, second, strict=False))


def set_value(config: Any, path: str, value: object) -> None:
    """Set a value of the configuration by its dotted path. A single number sets both ends of a range."""
    *parent_keys, last_key = path.split(".")
    parent = config
    for key in parent_keys:
        parent = _get_field(parent, key, path)

    old_value = _get_field(parent, last_key, path)
    _check_type(path, old_value, value)
    if isinstance(old_value, tuple):
        if isinstance(value, list):
            value = tuple(value)
        elif isinstance(value, int | float) and not isinstance(value, bool):
            value = (value,) * len(old_value)
    fields_of(parent)[last_key] = value


def _check_type(path: str, old_value: object, value: object) -> None:
    """Refuse text in place of a number or a flag, and a range that has not two ends."""
    if isinstance(old_value, int | float) and isinstance(value, str):
        raise InputError(f"set: {path}: found '{value}', and it takes a value such as {old_value}.")
    is_range = path.endswith("_range") and isinstance(old_value, tuple) and len(old_value) == 2
    if is_range and (isinstance(value, str) or (isinstance(value, list) and len(value) != 2)):
        raise InputError(f"set: {path}: found {value!r}, and it takes two numbers.")


def _get_field(section: Any, key: str, path: str) -> Any:
    fields = fields_of(section)
    if key not in fields:
        raise InputError(f"set: {path}: there is no '{key}'. {suggest(key, fields)}")
    return fields[key]
