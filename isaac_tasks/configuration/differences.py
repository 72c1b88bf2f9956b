"""Find how two configurations of a task differ, and keep track of why.

The differences come from comparing the whole trees, so they include what a task's own `play_mode` does.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from simgate.tasks.config_changes import ConfigChange
from simgate.tasks.source import TaskSource

from .tree import Keys, fields_of, function_name, is_section, name_of, overlap

_OF_THE_RUN = (("seed",), ("num_envs",), ("scene", "num_envs"), ("sim", "device"))
"""These belong to a run, and say nothing of the task."""
_DISPLAY_WORDS = ("visualizer", "debug_vis", "_vis_")


@dataclass(frozen=True)
class _Section:
    """A copy of one part of a configuration."""

    label: str
    """The name of its function if it is a term, or else that of its class."""
    fields: dict[str, Any]


class ChangeLog:
    """The changes that are made to a configuration, each with its reason."""

    def __init__(self, trained: Any, gated: Any, source: TaskSource) -> None:
        """Start from `trained`. `gated` is the configuration that is going to be changed."""
        from isaaclab.utils.assets import NUCLEUS_ASSET_ROOT_DIR

        self._trained = _snapshot(trained)
        self._latest = self._trained
        self._gated = gated
        self._reasons: list[tuple[Keys, str]] = []
        self._names_of_folders = {
            source.folder: "{folder}",
            source.root: "{workspace}",
            NUCLEUS_ASSET_ROOT_DIR: "{assets}",
        }

    @contextmanager
    def because(self, why: str) -> Iterator[None]:
        """Give a reason to all that has changed by the end of the block, since the end of the last one."""
        yield
        current = _snapshot(self._gated)
        self._reasons += [(keys, why) for keys, _, _ in _differences(self._latest, current)]
        self._latest = current

    def changes(self) -> list[ConfigChange]:
        """Return each value that differs from the trained one, in the order of the reasons for their last changes."""
        changes = []
        for keys, trained, gated in _differences(self._trained, self._latest, into_lists=True):
            if keys in _OF_THE_RUN or is_for_display(keys):
                continue
            why = next(why for changed, why in reversed(self._reasons) if overlap(changed, keys))
            changes.append(ConfigChange(".".join(keys), self._as_json(trained), self._as_json(gated), why))
        order = list(dict.fromkeys(why for _, why in self._reasons))
        return sorted(changes, key=lambda change: order.index(change.why))

    def _as_json(self, value: Any) -> Any:
        """Return a value of a snapshot in a form that is the same on any machine."""
        if isinstance(value, _Section):
            return value.label
        if isinstance(value, list):
            return [self._as_json(item) for item in value]
        if isinstance(value, str):
            for folder, name in self._names_of_folders.items():
                if folder and value.startswith(folder + "/"):
                    return name + value.removeprefix(folder)
        return value


def changed_paths(before: Any, after: Any) -> list[Keys]:
    """Return the paths at which two configurations differ. A section that only one of them has is one path."""
    return [keys for keys, _, _ in _differences(_snapshot(before), _snapshot(after))]


def is_for_display(keys: Keys) -> bool:
    """Return whether a path leads to a viewer or a marker, which are for a person who watches."""
    return keys[0] == "viewer" or any(word in key for key in keys for word in _DISPLAY_WORDS)


def _snapshot(value: Any) -> Any:
    """Return a copy of a value that is made of sections, lists and JSON's scalars."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, list | tuple):
        return [_snapshot(item) for item in value]
    if is_section(value):
        fields = {str(key): _snapshot(field) for key, field in fields_of(value).items()}
        is_term = not isinstance(value, dict) and "func" in fields and "params" in fields
        return _Section(function_name(value) if is_term else type(value).__name__, fields)
    if callable(value):
        return name_of(value)
    if hasattr(value, "tolist"):  # An array or a tensor.
        return _snapshot(value.tolist())
    return str(value) if isinstance(value, slice) else type(value).__name__


def _differences(before: Any, after: Any, keys: Keys = (), into_lists: bool = False) -> Iterator[tuple[Keys, Any, Any]]:
    """Yield each path at which two snapshots differ, with both values. What one of them lacks counts as None.

    With `into_lists`, a path also leads into two lists of the same kinds of section, by an index.
    """
    if before == after:
        return
    if isinstance(before, _Section) and isinstance(after, _Section):
        for key in before.fields | after.fields:
            yield from _differences(before.fields.get(key), after.fields.get(key), (*keys, key), into_lists)
    elif into_lists and _labels(before) and _labels(before) == _labels(after):
        for index, (item_before, item_after) in enumerate(zip(before, after, strict=True)):
            yield from _differences(item_before, item_after, (*keys, str(index)), into_lists)
    else:
        yield keys, before, after


def _labels(value: Any) -> list[str]:
    """Return the labels in a list of sections, and none for any other value."""
    if isinstance(value, list) and all(isinstance(item, _Section) for item in value):
        return [item.label for item in value]
    return []
