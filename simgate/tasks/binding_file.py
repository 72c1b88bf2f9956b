"""A YAML file in tasks/, which binds one task, or many under its key `tasks`.

The keys outside `tasks` apply to every member, and each member lists the keys that differ for it.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from simgate.errors import InputError
from simgate.system.text import slug
from simgate.tasks.binding import KINDS, Binding, KindKey
from simgate.workspace import documents

MEMBERS = "tasks"
_CONDITION_KEYS = ("success", "violation")


class BindingFile:
    """The parsed file. A task's keys are validated only when its binding is asked for."""

    def __init__(self, name: str, path: Path) -> None:
        self.name = name
        self.path = path
        self._document = documents.parse_one(path)
        keys = self._document.value
        self.binds_many = isinstance(keys, dict) and MEMBERS in keys
        self._overrides = self._read_members(keys[MEMBERS]) if self.binds_many else {}

    @property
    def task_names(self) -> list[str]:
        """The names of the tasks that it binds."""
        return list(self._overrides) if self.binds_many else [self.name]

    def place_of(self, task: str) -> str:
        """Return where a task is written, to begin an error with."""
        if not self.binds_many:
            return str(self.path)
        return f"{self.path}:{self._document.line_of([MEMBERS, task])}: the task {task}"

    def binding(self, task: str) -> Binding:
        """Validate a task's keys, as the class of its `kind`."""
        document = self._document
        if self.binds_many:
            document = document.variant(self._keys_of(task), f"the task {task}", written_at=[MEMBERS, task])
        return document.validate(KINDS[document.validate(KindKey).kind])

    def named_by(self, task: str) -> set[Path]:
        """Return the files and folders that a member names."""
        return self._named_paths.get(task, set())

    def named_only_by_others(self, task: str) -> set[Path]:
        """Return the files and folders that other members name, and this one does not."""
        return self._named_by_any - self.named_by(task)

    @cached_property
    def _named_paths(self) -> dict[str, set[Path]]:
        folder = self.path.parent
        return {task: {folder / name for name in _file_names(self._keys_of(task))} for task in self._overrides}

    @cached_property
    def _named_by_any(self) -> set[Path]:
        return set().union(*self._named_paths.values())

    def _keys_of(self, task: str) -> dict[str, Any]:
        shared = {key: value for key, value in self._document.value.items() if key != MEMBERS}
        overrides = self._overrides[task]
        for key in _CONDITION_KEYS:
            if isinstance(overrides.get(key), dict) and "signal" in overrides[key]:
                shared.pop(key, None)  # The limits on one signal must not carry over to another.
        return _merged(shared, overrides)

    def _read_members(self, written: object) -> dict[str, dict[str, Any]]:
        """Return the keys that differ for each member, by its name."""
        if not isinstance(written, dict) or not written:
            raise self._error([], "it takes a line for each task, as in `reach: {id: Reach-v3}`.")
        members = {}
        for key, overrides in written.items():
            name = str(key)
            if not name or name != slug(name):
                raise self._error([name], f"a task's name is in small letters and hyphens, as '{slug(name)}'.")
            if name == self.name:
                raise self._error([name], "that is the name of the whole binding. Rename one of the two.")
            if not isinstance(overrides, dict | None):
                raise self._error([name], f"found {overrides!r:.60}, and it takes lines of 'key: value'.")
            members[name] = overrides or {}
        return members

    def _error(self, keys: list[str], message: str) -> InputError:
        keys = [MEMBERS, *keys]
        return InputError(f"{self.path}:{self._document.line_of(keys)}: {'.'.join(keys)}: {message}")


def _merged(shared: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Merge mappings key by key, at any depth. Any other value, such as a list, replaces the shared one."""
    merged = dict(shared)
    for key, value in overrides.items():
        are_mappings = isinstance(value, dict) and isinstance(shared.get(key), dict)
        merged[key] = _merged(shared[key], value) if are_mappings else value
    return merged


def _file_names(keys: Mapping[str, Any]) -> Iterator[str]:
    """Yield the names of the files and folders that a task's keys refer to. The keys need not be valid."""
    for key in ("model", "files", "requirements"):
        yield from _texts(keys.get(key))
    for key in ("entry", "expert"):
        for entry in _texts(keys.get(key)):
            yield entry.rpartition(":")[0] or entry
    for module in _texts(keys.get("import")):
        package = module.partition(".")[0]
        yield package
        yield f"{package}.py"
    for key in ("scenery", "parts"):
        meshes = keys.get(key)
        for mesh in meshes.values() if isinstance(meshes, dict) else ():
            if isinstance(mesh, dict):
                yield from _texts(mesh.get("mesh"))


def _texts(written: object) -> list[str]:
    values = written if isinstance(written, list) else [written]
    return [value for value in values if isinstance(value, str) and value]
