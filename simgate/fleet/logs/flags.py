"""Columns and fields by which a robot marks an incident."""

from collections.abc import Mapping
from dataclasses import dataclass

from simgate.fleet.fields import INCIDENT_TYPES, incident_type
from simgate.fleet.tables.cells import word_key
from simgate.system.text import slug

_UR_SAFETY = {
    "3": "protective_stop",
    "protective-stop": "protective_stop",
    **dict.fromkeys(("6", "7", "system-emergency-stop", "robot-emergency-stop"), "emergency_stop"),
    **dict.fromkeys(("8", "violation"), "safety_violation"),
    **dict.fromkeys(("9", "fault"), "robot_fault"),
}
"""Universal Robots' safety status. A safeguard stop is a door or a light curtain at work, and no incident."""


@dataclass(frozen=True)
class Flag:
    type: str
    values: frozenset[str] | None = None
    """The word keys that raise it, in a column of codes. None where the column is true or false."""


def flags_meant(meaning: str | Mapping[str, str]) -> list[Flag]:
    """From a mapping: a type of incident, or a type for each code."""
    if isinstance(meaning, str):
        return [Flag(incident_type(meaning))]
    types = {word_key(code): incident_type(kind) for code, kind in meaning.items()}
    return [Flag(kind, frozenset(c for c in types if types[c] == kind)) for kind in dict.fromkeys(types.values())]


def flags_named(name: str) -> list[Flag]:
    if slug(name) in ("safety-status", "safety-mode"):
        return flags_meant(_UR_SAFETY)
    bare = slug(name).removeprefix("is-").removeprefix("flag-").removesuffix("-flag")
    return [Flag(INCIDENT_TYPES[bare])] if bare in INCIDENT_TYPES and bare not in ("contact", "noise") else []
