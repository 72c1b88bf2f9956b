"""Flags: the columns and fields by which a robot itself marks an incident."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from simgate.fleet.fields import INCIDENT_TYPES, incident_type
from simgate.fleet.tables.cells import word_key
from simgate.system.text import slug

_UR_SAFETY_STATUS = {
    "3": "protective_stop",
    "protective-stop": "protective_stop",
    "6": "emergency_stop",
    "system-emergency-stop": "emergency_stop",
    "7": "emergency_stop",
    "robot-emergency-stop": "emergency_stop",
    "8": "safety_violation",
    "violation": "safety_violation",
    "9": "robot_fault",
    "fault": "robot_fault",
}
"""Universal Robots' codes and their names. A safeguard stop is a door or a light curtain at work, and no incident."""
_FALL = re.compile(
    r"((robot|base|body|status|state|event|safety)-)?((is|has)-?)?"
    r"(fall|fell|fallen|falling|toppled|tipped|tip-?over)(-?(down|over|detected|event|state))?"
)


@dataclass(frozen=True)
class Flag:
    """The type of incident that a column or field marks."""

    type: str
    values: frozenset[str] | None = None
    """In a column of codes, the word keys that raise the flag. It is None where the column is true or false."""
    in_fingerprint: bool = True
    """False for a flag that earlier releases did not read, so that the ids of their incidents stay the same."""


def flags_from_mapping(meaning: str | Mapping[str, str]) -> list[Flag]:
    """Return the flags of one entry under `flags` in a mapping, which is a type of incident or a type for each code."""
    if isinstance(meaning, str):
        return [Flag(incident_type(meaning))]
    type_by_code = {word_key(code): incident_type(name) for code, name in meaning.items()}
    codes_by_type: dict[str, set[str]] = {}
    for code, type_name in type_by_code.items():
        codes_by_type.setdefault(type_name, set()).add(code)
    return [Flag(type_name, frozenset(codes)) for type_name, codes in codes_by_type.items()]


def flags_from_name(name: str) -> list[Flag]:
    """Return the flags that a column or field of this name usually is, if any."""
    if slug(name) in ("safety-status", "safety-mode"):
        return flags_from_mapping(_UR_SAFETY_STATUS)
    bare_name = slug(name).removeprefix("is-").removeprefix("flag-").removesuffix("-flag")
    if bare_name in INCIDENT_TYPES and bare_name not in ("contact", "noise"):
        return [Flag(INCIDENT_TYPES[bare_name])]
    if _FALL.fullmatch(bare_name):
        return [Flag("fall", in_fingerprint=False)]
    return []
