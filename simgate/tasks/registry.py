"""A workspace's tasks by name: the built-in ones, and those in its folder tasks/."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from simgate.errors import InputError, suggest
from simgate.faults.catalogue import Catalogue
from simgate.system.terminal import note
from simgate.system.text import slug
from simgate.tasks.batched import build_task, scene_contents_by_faults
from simgate.tasks.causes import guess_causes
from simgate.tasks.plugins import WorkerPlugins
from simgate.tasks.source import BUILTIN_KIND, TaskDescription, TaskSource
from simgate.tasks.spec import TaskSpec
from simgate.tasks.workspace_task import TASK_FILE, WorkspaceTask
from simgate.tasks.zoo import ZOO, zoo_task
from simgate.workspace.folder import WorkspaceFolder

Specs = Mapping[str, TaskSpec]
"""The spec of each task, by the task's name."""


class ZooTask:
    """A built-in task as the commands see it, with the same attributes as a `WorkspaceTask`.

    Its declared version identifies it, so it has no hash. Its code is simgate's, which any process may run.
    """

    kind = BUILTIN_KIND
    sha256 = ""

    def __init__(self, name: str, plugins: WorkerPlugins | None = None) -> None:
        task = zoo_task(name)
        self.name = name
        self.source = TaskSource(name, plugins=plugins.folder if plugins else "")
        faults = plugins.faults if plugins else Catalogue()
        self.spec = replace(build_task(task).spec, faults=faults)
        self.causes = task.causes or guess_causes(self.spec)

    @cached_property
    def description(self) -> TaskDescription:
        """What a worker would report of it."""
        contents = scene_contents_by_faults(zoo_task(self.name))
        return TaskDescription(
            self.spec, exact=True, notes=[], stamps={}, rules={}, causes=self.causes, contents=contents
        )


Task = ZooTask | WorkspaceTask


class TaskRegistry(Mapping[str, Task]):
    """A workspace's tasks by name. Each is read when it is first asked for, so that a broken one blocks no other."""

    def __init__(self, workspace: WorkspaceFolder, files: WorkspaceFolder | None = None) -> None:
        """Read the tasks from `files` if that is given: a copy of the workspace as it was at an earlier commit."""
        self._workspace = workspace
        self._files = files or workspace
        self._tasks: dict[str, Task] = {}
        self._problems: dict[str, str | None] = {}
        self.plugins = WorkerPlugins(workspace, self._files.plugins)
        self.specs: Specs = _LazySpecs(self)

    @cached_property
    def _paths(self) -> dict[str, Path]:
        """The YAML file of each workspace task, by name."""
        paths: dict[str, Path] = {}
        for entry in sorted(self._files.tasks.glob("[!._]*")):
            task_file = _task_file_of(entry)
            if task_file is None:
                continue
            name = entry.name if entry.is_dir() else entry.stem
            if name in ZOO or name in paths:
                raise InputError(f"{entry}: there is already a task '{name}'. Rename this one.")
            if name != slug(name):  # A task's name in a sheet of trials is read as a slug, and must match.
                raise InputError(f"{entry}: a task's name is in small letters and hyphens, as '{slug(name)}'.")
            paths[name] = task_file
        return paths

    def __getitem__(self, name: str) -> Task:
        if name not in self._tasks:
            self._tasks[name] = self._load(name)
        return self._tasks[name]

    def _load(self, name: str) -> Task:
        if name in ZOO:
            return ZooTask(name, self.plugins)
        return WorkspaceTask(name, self._paths[name], self._files.root, self._workspace, self.plugins)

    def __contains__(self, name: object) -> bool:
        return name in ZOO or name in self._paths

    def __iter__(self) -> Iterator[str]:
        return iter([*ZOO, *self._paths])

    def __len__(self) -> int:
        return len(ZOO) + len(self._paths)

    def find(self, name: str) -> Task:
        """Return the task of that name, or raise an InputError that suggests another."""
        if name not in self:
            raise InputError(f"There is no task '{name}'. {suggest(name, self)}")
        return self[name]

    def opening_error(self, name: str) -> str | None:
        """Open a task, and return the message of the error that this raises, or None."""
        if name not in self._problems:
            try:
                self[name].description  # noqa: B018 (it opens the task)
                self._problems[name] = None
            except InputError as error:
                self._problems[name] = str(error)
        return self._problems[name]

    def skip_if_broken(self, name: str) -> bool:
        """Return whether a task that is not needed fails to open. If this call finds that out, tell the user."""
        was_opened = name in self._problems
        problem = self.opening_error(name)
        if problem and not was_opened:
            note(f"The task {name} does not open, so its scenarios are left out. {problem}")
        return bool(problem)


def _task_file_of(entry: Path) -> Path | None:
    """Return the YAML file of an entry in tasks/, or None if the entry is not a task."""
    if not entry.is_dir():
        is_yaml = entry.suffix in (".yaml", ".yml") and entry.is_file()
        return entry if is_yaml else None
    misnamed = entry / "task.yml"
    if misnamed.is_file():
        raise InputError(f"{misnamed} must be named {TASK_FILE}.")
    task_file = entry / TASK_FILE
    return task_file if task_file.is_file() else None


class _LazySpecs(Specs):
    """The tasks' specs. A task is opened only when its spec is asked for."""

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
    """Return the specs of the built-in tasks, which need no workspace."""
    return {name: ZooTask(name).spec for name in ZOO}


def tasks_of(workspace: WorkspaceFolder) -> TaskRegistry:
    """Return the workspace's registry of tasks, which is created once."""
    return workspace.remembered(TaskRegistry)
