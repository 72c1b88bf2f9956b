"""How the configuration that simgate runs differs from the one that a task trains with."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from simgate.system.text import short_list

STEP_COUNTER = "env.common_step_counter"
"""Decisions store this name for a curriculum that is hidden in a task's code."""
_MAX_VALUE_CHARACTERS = 60


@dataclass(frozen=True)
class ConfigChange:
    """One value of a task's configuration that is not what it was in training."""

    path: str
    """Its dotted path, as a binding's `set` spells it."""
    trained: Any
    """The value with which training starts, as JSON. A whole term is given by the name of its function."""
    gated: Any
    """The value under simgate. None means that it is switched off."""
    why: str


@dataclass(frozen=True)
class ChangeRow:
    """One row in a table of changes, in words."""

    section: str
    names: list[str]
    """The fields of that section which all changed in this way."""
    trained: str
    gated: str

    @property
    def paths(self) -> str:
        """The path, or several in one, such as `events.{push, shake}`."""
        names = self.names[0] if len(self.names) == 1 else "{" + ", ".join(self.names) + "}"
        return f"{self.section}.{names}" if self.section else names


def rows_by_reason(changes: Iterable[ConfigChange]) -> dict[str, list[ChangeRow]]:
    """Group the changes by their reason. Fields of one section that changed in the same way share a row."""
    names_by_row: dict[tuple[str, str, str, str], list[str]] = {}
    for change in changes:
        section, _, name = change.path.rpartition(".")
        row_key = (change.why, section, _in_words(change.trained), _in_words(change.gated))
        names_by_row.setdefault(row_key, []).append(name)

    rows: dict[str, list[ChangeRow]] = {}
    for (why, section, trained, gated), names in names_by_row.items():
        rows.setdefault(why, []).append(ChangeRow(section, names, trained, gated))
    return rows


def explain_undecided(names: Sequence[str]) -> str:
    """Say that parts of a task's curriculum have no known end, and what to do about it."""
    explanation = (
        f"The task may be easier than at the end of training: simgate cannot tell where {short_list(list(names), 12)} "
        "would take it."
    )
    if STEP_COUNTER in names:
        explanation += (
            " Its own code reads that counter, so give the binding a `training_step`, such as training's last."
        )
    if set(names) != {STEP_COUNTER}:
        explanation += (
            " In the binding, give the final values under `set`, and name each term of the curriculum under "
            "`drop_curriculum`. To run a term or a setting as it is, name it under `keep_curriculum`."
        )
    return explanation


def _in_words(value: Any) -> str:
    """Return a value as short text. A long one loses its middle, since a file's name is at the end of its path."""
    text = _spell(value)
    if len(text) <= _MAX_VALUE_CHARACTERS:
        return text
    half = _MAX_VALUE_CHARACTERS // 2
    return f"{text[:half]}…{text[-half:]}"


def _spell(value: Any) -> str:
    if value is None:
        return "none"
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return f"{value:g}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_spell, value)) + "]"
    return json.dumps(value)
