"""A team's task as the commands know it. A worker opens it once to describe it, and again when its files change."""

import functools
import json
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from simgate import __version__
from simgate.errors import InputError
from simgate.system import interpreter
from simgate.system.hashing import files_in, hash_file, hash_value, outline_of
from simgate.system.terminal import note
from simgate.tasks.binding import ImportedBinding, RunnableBinding, read_binding
from simgate.tasks.causes import Causes, guess_causes
from simgate.tasks.plugins import WorkerPlugins
from simgate.tasks.source import TaskDescription, TaskSource
from simgate.tasks.spec import Actions, TaskSpec
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import write_atomic

FILE = "task.yaml"
_PACKAGE = Path(__file__).parents[1]


class WorkspaceTask:
    def __init__(self, name: str, path: Path, root: Path, workspace: WorkspaceFolder, plugins: WorkerPlugins) -> None:
        """`root` differs from the workspace's for a task as it stood at an earlier commit."""
        self.name, self.path, self._root, self._workspace = name, path, root, workspace
        self.binding = read_binding(path)
        self.kind = self.binding.kind
        written = self.binding.model_dump(mode="json")
        self.source = TaskSource(name, self.kind, str(path.parent), str(workspace.root), written, plugins.folder)
        self._faults = plugins.faults
        meant = self.binding.model_dump(mode="json", exclude={"description", "format", "expert"}, exclude_defaults=True)
        self._meaning = [meant, list(written.get("observations", ()))]

    @cached_property
    def spec(self) -> TaskSpec:
        return replace(self.description.spec, faults=self._faults)

    @cached_property
    def causes(self) -> Causes:
        return self.description.causes or guess_causes(self.spec)

    @cached_property
    def files(self) -> dict[str, Path]:
        """Those of its folder, and those that it names."""
        beside = files_in(self.path.parent) if self.path.name == FILE else []
        found = {f"./{path.relative_to(self.path.parent).as_posix()}": path for path in beside}
        for name in self.binding.files if isinstance(self.binding, RunnableBinding) else ():
            if not (path := self.path.parent / name).exists():
                path = self._workspace.root / self.path.parent.relative_to(self._root) / name
            if not path.exists():
                raise InputError(f"{self.path}: files: there is no '{name}'.")
            found |= {f"{name}/{one.relative_to(path)}": one for one in (files_in(path) if path.is_dir() else [path])}
        return {name: path for name, path in found.items() if path != self.path and path.suffix != ".md"}

    @cached_property
    def _written(self) -> str:
        return hash_value([self._meaning, {name: hash_file(path) for name, path in self.files.items()}])

    @property
    def sha256(self) -> str:
        """Of all that can change one of its episodes."""
        return hash_value([self._written, sorted(self.description.stamps.values())])

    @cached_property
    def rules_sha256(self) -> str:
        """Of what the team wrote, comments and layout apart."""
        rules = {name: outline_of(path) for name, path in self.files.items()}
        for name, outline in self.description.rules.items():
            then = self._root / name
            rules[name] = outline_of(then) if self._root != self._workspace.root and then.is_file() else outline
        return hash_value([self._meaning, rules])

    @cached_property
    def description(self) -> TaskDescription:
        if isinstance(self.binding, ImportedBinding):
            monitors = () if self.binding.violation else ("rule",)
            spec = TaskSpec(self.name, 1.0, 1.0, None, {}, Actions(rest=()), monitors=monitors, imported=True)
            return TaskDescription(spec, False, [], {}, {})
        workspace = self._workspace
        key = hash_value([self._written, workspace.python, str(workspace.root), __version__, _describing_code()])
        kept = workspace.state / "tasks" / f"{self.name}-{key[:16]}.json"
        with suppress(OSError, ValueError, KeyError, TypeError):
            known = TaskDescription.decode(json.loads(kept.read_bytes()))
            if all(hash_file(Path(path)) == sha256 for path, sha256 in known.stamps.items()):
                return known
        if self.kind == "isaaclab":
            note(f"Opening the task {self.name} in Isaac Lab, to see what it offers")
        try:
            found = interpreter.ask(workspace.python, "simgate.engines.describe", self.source, workspace.log("tasks"))
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from error
        write_atomic(kept, json.dumps(found).encode())
        return TaskDescription.decode(found)


@functools.cache
def _describing_code() -> list[str]:
    isaac = next(path for path in (_PACKAGE / "isaac_tasks", _PACKAGE.parent / "isaac_tasks") if path.is_dir())
    folders = (*(_PACKAGE / name for name in ("engines", "faults", "metrics", "tasks")), isaac)
    return [hash_file(path) for folder in folders for path in files_in(folder)]
