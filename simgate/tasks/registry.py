"""A workspace's tasks by name: the built-in ones, and those in its folder tasks/."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from simgate.errors import InputError, suggest
from simgate.faults.catalogue import Catalogue
from simgate.system.terminal import note
from simgate.system.text import short_list, slug
from simgate.tasks.batched import build_task, scene_contents_by_faults
from simgate.tasks.binding_file import BindingFile
from simgate.tasks.causes import Causes
from simgate.tasks.describing import describe_together
from simgate.tasks.interpreters import Interpreters, TaskInterpreter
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

    def __init__(
        self, name: str, plugins: WorkerPlugins | None = None, workspace: WorkspaceFolder | None = None
    ) -> None:
        task = zoo_task(name)
        self.name = name
        self._workspace = workspace
        self.source = TaskSource(name, plugins=plugins.folder if plugins else "")
        faults = plugins.faults if plugins else Catalogue()
        self.spec = replace(build_task(task).spec, faults=faults)
        self.causes = task.causes or Causes()

    @property
    def python(self) -> str | None:
        """The interpreter of its workers, or None for simgate's."""
        return self._workspace.python if self._workspace else None

    @property
    def interpreter(self) -> TaskInterpreter:
        """Where its code runs."""
        return TaskInterpreter(self.python)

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

    def __init__(
        self, workspace: WorkspaceFolder, files: WorkspaceFolder | None = None, interpreters: Interpreters | None = None
    ) -> None:
        """Read the tasks from `files` if that is given: a copy of the workspace as it was at an earlier commit."""
        self._workspace = workspace
        self._files = files or workspace
        self._interpreters = interpreters or Interpreters(workspace)
        self._tasks: dict[str, Task] = {}
        self._problems: dict[str, str | None] = {}
        self.plugins = WorkerPlugins(workspace, self._files.plugins)
        self.specs: Specs = _LazySpecs(self)

    @cached_property
    def _index(self) -> "_Index":
        return _read_index(self._files.tasks)

    def __getitem__(self, name: str) -> Task:
        if name not in self._tasks:
            self._tasks[name] = self._load(name)
        return self._tasks[name]

    def _load(self, name: str) -> Task:
        if name in ZOO:
            return ZooTask(name, self.plugins, self._workspace)
        file = self._index.files[name]
        if isinstance(file, InputError):
            raise file
        return WorkspaceTask(name, file, self._files.root, self._workspace, self.plugins, self._interpreters)

    def __contains__(self, name: object) -> bool:
        return name in ZOO or name in self._index.files

    def __iter__(self) -> Iterator[str]:
        return iter([*ZOO, *self._index.files])

    def __len__(self) -> int:
        return len(ZOO) + len(self._index.files)

    @property
    def members(self) -> Mapping[str, list[str]]:
        """The tasks of each binding that has many, by the binding's name."""
        return self._index.members

    @property
    def named_pythons(self) -> dict[str, str]:
        """The `python` of each task that has one. A task whose keys are wrong is left out."""
        pythons = {}
        with suppress(InputError):
            for name in self._index.files:
                with suppress(InputError):
                    pythons[name] = self[name].source.binding.get("python")
        return {name: python for name, python in pythons.items() if python}

    def find(self, name: str) -> Task:
        """Return the task of that name, or raise an InputError that suggests another."""
        if name in self.members:
            raise InputError(f"{name} binds several tasks. Name one of them: {short_list(self.members[name])}.")
        if name not in self:
            self._check_all_are_listed(f"There is no task '{name}'")
            raise InputError(f"There is no task '{name}'. {suggest(name, self)}")
        return self[name]

    def select(self, selectors: Iterable[str]) -> list[str]:
        """Return the names of the tasks that the selectors stand for, each once.

        A selector is a task's name, the name of a binding of many, or a glob pattern over the workspace's own tasks.
        One that begins with `!` leaves its tasks out. Each must stand for at least one task.
        """
        included: list[str] = []
        excluded: set[str] = set()
        for selector in selectors:
            if selector.startswith("!"):
                excluded.update(self._matches(selector.removeprefix("!")))
            else:
                included += self._matches(selector)
        selected = [name for name in dict.fromkeys(included) if name not in excluded]
        if not selected:
            raise InputError("That selects no task. Name at least one that no `!` leaves out.")
        return selected

    def _matches(self, selector: str) -> list[str]:
        if selector in self.members:
            return self.members[selector]
        if selector in self:
            return [selector]
        if not any(character in selector for character in "*?["):
            self._check_all_are_listed(f"There is no task '{selector}'")
            raise InputError(f"There is no task '{selector}'. {suggest(selector, [*self, *self.members])}")
        self._check_all_are_listed(f"It is not known which tasks match '{selector}'")
        matches = [name for name in self._index.files if fnmatchcase(name, selector)]
        if not matches:
            raise InputError(f"No task in tasks/ matches '{selector}'. A built-in task must be named in full.")
        return matches

    def _check_all_are_listed(self, consequence: str) -> None:
        """Raise if a file cannot be read, since it may bind any number of tasks."""
        for file in self._index.files.values():
            if isinstance(file, InputError):
                raise InputError(f"{consequence}, and a task's file cannot be read: {file}")

    def open_all(self, names: Iterable[str]) -> None:
        """Open these tasks together, which is quicker than one by one. One that is broken says so when it is used."""
        tasks = []
        for name in dict.fromkeys(names):
            with suppress(InputError, KeyError):
                tasks.append(self[name])
        describe_together(self._workspace, [task for task in tasks if isinstance(task, WorkspaceTask)])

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


@dataclass(frozen=True)
class _Index:
    """What the folder tasks/ binds."""

    files: dict[str, BindingFile | InputError]
    """The file of each task, by the task's name. A file that cannot be read is listed as one task, with its error."""
    members: dict[str, list[str]]


def _read_index(folder: Path) -> _Index:
    index = _Index({}, {})

    def check_is_free(name: str, place: object) -> None:
        if name in ZOO or name in index.files or name in index.members:
            raise InputError(f"{place}: there is already a task '{name}'. Rename this one.")

    for entry in sorted(folder.glob("[!._]*")):
        path = _task_file_of(entry)
        if path is None:
            continue
        name = entry.name if entry.is_dir() else entry.stem
        check_is_free(name, entry)
        if name != slug(name):  # A task's name in a sheet of trials is read as a slug, and must match.
            raise InputError(f"{entry}: a task's name is in small letters and hyphens, as '{slug(name)}'.")
        try:
            file = BindingFile(name, path)
        except InputError as error:
            index.files[name] = error
            continue
        if file.binds_many:
            index.members[name] = file.task_names
        for task in file.task_names:
            check_is_free(task, file.place_of(task))
            index.files[task] = file
    return index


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

    def __init__(self, tasks: TaskRegistry) -> None:
        self._tasks = tasks
        self.select = tasks.select

    def __getitem__(self, name: str) -> TaskSpec:
        return self._tasks[name].spec

    def __contains__(self, name: object) -> bool:
        return name in self._tasks

    def __iter__(self) -> Iterator[str]:
        return iter(self._tasks)

    def __len__(self) -> int:
        return len(self._tasks)


def select_specs(specs: Specs, selectors: Iterable[str]) -> list[TaskSpec]:
    """Return the specs of the tasks that the selectors stand for, as in `TaskRegistry.select`."""
    if not isinstance(specs, _LazySpecs):
        raise InputError("other tasks can be named only in a workspace's scenario file.")
    return [specs[name] for name in specs.select(selectors)]


def zoo_specs() -> Specs:
    """Return the specs of the built-in tasks, which need no workspace."""
    return {name: ZooTask(name).spec for name in ZOO}


def tasks_of(workspace: WorkspaceFolder) -> TaskRegistry:
    """Return the workspace's registry of tasks, which is created once."""
    return workspace.remembered(TaskRegistry)
