"""A workspace's tasks by name: those of the zoo, and those in its tasks/."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from simgate.errors import InputError, suggest
from simgate.faults.catalogue import Catalogue
from simgate.system.terminal import note
from simgate.system.text import slug
from simgate.tasks.batched import build_task, contents_of
from simgate.tasks.causes import guess_causes
from simgate.tasks.plugins import WorkerPlugins
from simgate.tasks.source import IN_ZOO, TaskDescription, TaskSource
from simgate.tasks.spec import TaskSpec
from simgate.tasks.workspace_task import FILE, WorkspaceTask
from simgate.tasks.zoo import ZOO, zoo_task
from simgate.workspace.folder import WorkspaceFolder

Specs = Mapping[str, TaskSpec]


class ZooTask:
    """It counts by its declared version, and so has no hash. Its code is simgate's own, which any process may run."""

    kind = IN_ZOO
    sha256 = ""

    def __init__(self, name: str, plugins: WorkerPlugins | None = None) -> None:
        task = zoo_task(name)
        self.name = name
        self.source = TaskSource(name, plugins=plugins.folder if plugins else "")
        self.spec = replace(build_task(task).spec, faults=plugins.faults if plugins else Catalogue())
        self.causes = task.causes or guess_causes(self.spec)

    @cached_property
    def description(self) -> TaskDescription:
        return TaskDescription(self.spec, True, [], {}, {}, self.causes, contents_of(zoo_task(self.name)))


Task = ZooTask | WorkspaceTask


class TaskRegistry(Mapping[str, Task]):
    """Each is read when it is first asked for, so that a broken one stands in the way of no other."""

    def __init__(self, workspace: WorkspaceFolder, files: WorkspaceFolder | None = None) -> None:
        """`files` is a copy of the workspace as it stood at an earlier commit."""
        self._workspace = workspace
        self._files = files or workspace
        self._read: dict[str, Task] = {}
        self._problems: dict[str, str | None] = {}
        self.plugins = WorkerPlugins(workspace, self._files.plugins)
        self.specs: Specs = _Specs(self)

    @cached_property
    def _paths(self) -> dict[str, Path]:
        paths: dict[str, Path] = {}
        for entry in sorted(self._files.tasks.glob("[!._]*")):
            if entry.is_dir() and (entry / "task.yml").is_file():
                raise InputError(f"{entry / 'task.yml'} must be named {FILE}.")
            if not ((entry / FILE).is_file() or (entry.suffix in (".yaml", ".yml") and entry.is_file())):
                continue
            name = entry.name if entry.is_dir() else entry.stem
            if name in ZOO or name in paths:
                raise InputError(f"{entry}: there is already a task '{name}'. Rename this one.")
            if name != slug(name):  # That is how a sheet of trials is read.
                raise InputError(f"{entry}: a task's name is in small letters and hyphens, as '{slug(name)}'.")
            paths[name] = entry / FILE if entry.is_dir() else entry
        return paths

    def __getitem__(self, name: str) -> Task:
        if name not in self._read:
            if name in ZOO:
                self._read[name] = ZooTask(name, self.plugins)
            else:
                self._read[name] = WorkspaceTask(
                    name, self._paths[name], self._files.root, self._workspace, self.plugins
                )
        return self._read[name]

    def __contains__(self, name: object) -> bool:
        return name in ZOO or name in self._paths

    def __iter__(self) -> Iterator[str]:
        return iter([*ZOO, *self._paths])

    def __len__(self) -> int:
        return len(ZOO) + len(self._paths)

    def find(self, name: str) -> Task:
        if name not in self:
            raise InputError(f"There is no task '{name}'. {suggest(name, self)}")
        return self[name]

    def problem_of(self, name: str) -> str | None:
        """Say why a task does not open, if it does not."""
        if name not in self._problems:
            try:
                self[name].description  # noqa: B018 (it opens the task)
                self._problems[name] = None
            except InputError as error:
                self._problems[name] = str(error)
        return self._problems[name]

    def is_passed_over(self, name: str) -> bool:
        """Say whether a task that is not needed fails to open. The first time, that is noted."""
        is_known = name in self._problems
        problem = self.problem_of(name)
        if problem and not is_known:
            note(f"The task {name} does not open, so its scenarios are left out. {problem}")
        return bool(problem)


class _Specs(Specs):
    def __init__(self, tasks: Mapping[str, Task]) -> None:
        self._tasks = tasks

    def __getitem__(self, name: str) -> TaskSpec:
        return self._tasks[name].spec

    def __contains__(self, name: object) -> bool:
        return name in self._tasks

    def __iter__(self) -> Iterator[str]:
        return iter(self._tasks)

    def __len__(self) -> int:
        return len(self._tasks)


def zoo_specs() -> Specs:
    """Return the tasks that there are with no workspace."""
    return {name: ZooTask(name).spec for name in ZOO}


def tasks_of(workspace: WorkspaceFolder) -> TaskRegistry:
    return workspace.remembered(TaskRegistry)
