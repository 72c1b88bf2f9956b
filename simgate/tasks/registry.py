"""Tasks by name: the built-in ones, and those in the workspace's tasks/."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path

from simgate.errors import InputError, suggest
from simgate.tasks.builtin import BUILTIN
from simgate.tasks.own import FILE, OwnTask
from simgate.tasks.source import Source
from simgate.text import slug
from simgate.workspace import Workspace


class StockTask:
    """A built-in task as the commands know it."""

    kind, sha256 = "builtin", ""

    def __init__(self, name: str) -> None:
        self.name, self.source, self.spec, self.causes = name, Source(name), BUILTIN[name].spec, BUILTIN[name].causes


Task = StockTask | OwnTask
_STOCK = {name: StockTask(name) for name in BUILTIN}


class _Folder:
    def __init__(self, workspace: Workspace, root: Path) -> None:
        self.workspace, self._root, self._read = workspace, root, dict[str, OwnTask]()

    @cached_property
    def paths(self) -> dict[str, Path]:
        found: dict[str, Path] = {}
        for entry in sorted(Workspace(self._root).tasks.glob("[!._]*")):
            if entry.is_dir() and (entry / "task.yml").is_file():
                raise InputError(f"{entry / 'task.yml'} must be named {FILE}.")
            if (entry / FILE).is_file() or (entry.suffix in (".yaml", ".yml") and entry.is_file()):
                name, path = (entry.name, entry / FILE) if entry.is_dir() else (entry.stem, entry)
                if name in BUILTIN or name in found:
                    raise InputError(f"{entry}: there is already a task '{name}'. Rename this one.")
                if name != slug(name):  # That is how a sheet of trials is read.
                    raise InputError(f"{entry}: a task's name is in small letters and hyphens, as '{slug(name)}'.")
                found[name] = path
        return found

    def read(self, name: str) -> OwnTask:
        if name not in self._read:
            self._read[name] = OwnTask(name, self.paths[name], self._root, self.workspace)
        return self._read[name]


class _Tasks(Mapping[str, Task]):
    """Files name their tasks deep inside validators, so the workspace is not passed along."""

    def __init__(self) -> None:
        self._folder = ContextVar[_Folder | None]("tasks", default=None)
        self._found: _Folder | None = None

    @contextmanager
    def of(self, workspace: Workspace, root: Path | None = None) -> Iterator[None]:
        """`root` is a copy of the workspace as it stood at an earlier commit."""
        before = self._folder.set(_Folder(workspace, root or workspace.root))
        try:
            yield
        finally:
            self._folder.reset(before)

    def _own(self) -> _Folder | None:
        """Outside `of`, those of the workspace that the command last found."""
        if (folder := self._folder.get()) or not (workspace := Workspace.last_found):
            return folder
        if not self._found or self._found.workspace is not workspace:
            self._found = _Folder(workspace, workspace.root)
        return self._found

    def __getitem__(self, name: str) -> Task:
        if name in _STOCK or not (own := self._own()):
            return _STOCK[name]
        return own.read(name)

    def __contains__(self, name: object) -> bool:
        return name in _STOCK or name in list(self)

    def __iter__(self) -> Iterator[str]:
        return iter([*_STOCK, *(own.paths if (own := self._own()) else ())])

    def __len__(self) -> int:
        return sum(1 for _ in self)


TASKS = _Tasks()


def find_task(name: str) -> Task:
    if name not in TASKS:
        raise InputError(f"There is no task '{name}'. {suggest(name, TASKS)}")
    return TASKS[name]
