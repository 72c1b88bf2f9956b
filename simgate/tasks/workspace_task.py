"""A task in a workspace's folder tasks/, as the commands see it.

Its code runs only in workers. One opens it to describe it, and the description is cached until its files change.
"""

import functools
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from simgate import __version__
from simgate.errors import InputError
from simgate.system.hashing import files_in, hash_code, hash_file, hash_file_once, hash_value
from simgate.system.interpreter import ask
from simgate.system.terminal import note
from simgate.tasks.binding import ImportedBinding, RunnableBinding
from simgate.tasks.binding_file import BindingFile
from simgate.tasks.causes import Causes
from simgate.tasks.interpreters import Interpreters, TaskInterpreter
from simgate.tasks.plugins import WorkerPlugins
from simgate.tasks.source import TaskDescription, TaskSource
from simgate.tasks.spec import Actions, TaskSpec
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import write_atomic

TASK_FILE = "task.yaml"
"""The name of a task's file, if the task has a folder of its own."""

_PACKAGE = Path(__file__).parents[1]
_KEY_DIGITS = 16
_UNHASHED_KEYS = {"description", "format", "expert", "python", "requirements"}
"""These keys change no episode by themselves. What an interpreter has installed counts once the task imports it."""


class WorkspaceTask:
    """A task that the user wrote: its file, the hashes that identify it, and what a worker reports of it."""

    def __init__(
        self,
        name: str,
        file: BindingFile,
        root: Path,
        workspace: WorkspaceFolder,
        plugins: WorkerPlugins,
        interpreters: Interpreters,
    ) -> None:
        """Validate the task's keys in its file.

        `root` is the workspace's root, or that of a copy if the task is read as it was at an earlier commit.
        """
        self.name = name
        self.path = file.path
        self.place = file.place_of(name)
        self._file = file
        self._root = root
        self._workspace = workspace
        self._faults = plugins.faults
        self._interpreters = interpreters
        self._from_cache: TaskDescription | None = None
        self.binding = file.binding(name)
        self.kind = self.binding.kind

        all_keys = self.binding.model_dump(mode="json")
        self.source = TaskSource(
            name,
            kind=self.kind,
            folder=str(self.path.parent),
            root=str(workspace.root),
            binding=all_keys,
            plugins=plugins.folder,
        )
        effective_keys = self.binding.model_dump(mode="json", exclude=_UNHASHED_KEYS, exclude_defaults=True)
        # A hash ignores the order of a mapping's keys, and the order of the observations matters.
        observation_order = list(all_keys.get("observations", ()))
        self._hashed_binding = [effective_keys, observation_order]
        if isinstance(effective_keys.get("stages"), dict):  # So does that of the stages.
            self._hashed_binding.append(list(effective_keys["stages"]))

    @cached_property
    def spec(self) -> TaskSpec:
        """What the task offers, with the workspace's catalogue of faults."""
        return replace(self.description.spec, faults=self._faults)

    @cached_property
    def interpreter(self) -> TaskInterpreter:
        """Where its code runs, as its binding and the settings ask."""
        with suppress(InputError):  # The copy of an earlier commit may lack a file, so look in the workspace itself.
            return self._interpreters.declared(self.name, self.binding, self.path.parent)
        with self._naming_errors():
            return self._interpreters.declared(self.name, self.binding, self._folder_in_workspace)

    @cached_property
    def python(self) -> str | None:
        """The interpreter of its workers, or None for simgate's. Its environment is built when this is first read."""
        interpreter = self.interpreter
        with self._naming_errors():
            return self._interpreters.executable(self.name, interpreter)

    @property
    def requirement_files(self) -> tuple[Path, ...]:
        """The local files from which its environment is built."""
        environment = self.interpreter.environment
        return environment.requirements.files if environment else ()

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.place}: {error}") from error

    @property
    def _folder_in_workspace(self) -> Path:
        return self._workspace.root / self.path.parent.relative_to(self._root)

    @cached_property
    def causes(self) -> Causes:
        """What the task declares of its causes, which may be nothing."""
        return self.description.causes or Causes()

    @cached_property
    def files(self) -> dict[str, Path]:
        """The files in its folder and those that it lists under `files`, without its YAML file and any Markdown.

        What only other members of its binding name is left out. The keys are hashed, and are the same on any machine.
        """
        files = {key: path for key, path in self._folder_files.items() if key not in self._files_of_others}
        if isinstance(self.binding, RunnableBinding):
            for name in self.binding.files:
                files.update(self._listed_files(name))
        return {key: path for key, path in files.items() if path != self.path and path.suffix != ".md"}

    @cached_property
    def _folder_files(self) -> dict[str, Path]:
        if self.path.name != TASK_FILE:
            return {}
        folder = self.path.parent
        paths = [path for path in files_in(folder) if path.resolve() not in self.requirement_files]
        return {f"./{path.relative_to(folder).as_posix()}": path for path in paths}

    @cached_property
    def _files_of_others(self) -> dict[str, Path]:
        """The files in its folder that only other members of its binding name."""
        of_others = self._file.named_only_by_others(self.name)
        of_own = self._file.named_by(self.name)
        return {
            key: path
            for key, path in self._folder_files.items()
            if not of_others.isdisjoint([path, *path.parents]) and of_own.isdisjoint([path, *path.parents])
        }

    def _listed_files(self, name: str) -> dict[str, Path]:
        """Return the file that one entry under `files` names, or all files of the folder that it names."""
        listed = self.path.parent / name
        if not listed.exists():  # The copy of an earlier commit may lack it, so look in the workspace itself.
            listed = self._folder_in_workspace / name
        if not listed.exists():
            raise InputError(f"{self.place}: files: there is no '{name}'.")
        paths = files_in(listed) if listed.is_dir() else [listed]
        return {f"{name}/{path.relative_to(listed)}": path for path in paths}

    @cached_property
    def _files_sha256(self) -> str:
        """The hash of its binding and its files, which is known without opening the task."""
        file_hashes = {name: hash_file_once(path) for name, path in self.files.items()}
        return hash_value([self._hashed_binding, file_hashes])

    @property
    def sha256(self) -> str:
        """The hash of all that can change one of its episodes."""
        return hash_value([self._files_sha256, sorted(self.description.stamps.values())])

    @cached_property
    def rules_sha256(self) -> str:
        """The hash of what the user wrote, apart from comments and layout."""
        outlines = {name: hash_code(path) for name, path in self.files.items()}
        opened = {Path(path).resolve() for path in self.description.stamps} if self._files_of_others else set()
        for name, path in self._files_of_others.items():
            in_workspace = self._workspace.root / path.relative_to(self._root)
            if not opened.isdisjoint([path.resolve(), in_workspace.resolve()]):  # It imports or includes the file.
                outlines[name] = hash_code(path)
        is_earlier_commit = self._root != self._workspace.root
        for name, described_outline in self.description.rules.items():
            earlier_file = self._root / name
            if is_earlier_commit and earlier_file.is_file():
                outlines[name] = hash_code(earlier_file)
            else:
                outlines[name] = described_outline
        return hash_value([self._hashed_binding, outlines])

    @cached_property
    def description(self) -> TaskDescription:
        """What a worker reports of the task. It comes from the cache if no file that it rests on has changed."""
        if isinstance(self.binding, ImportedBinding):
            return _describe_imported(self.name, self.binding)
        return self._cached_description() or self._describe_in_worker(self._cache_path())

    @property
    def is_described(self) -> bool:
        """Whether its description is at hand, so that no worker need open it."""
        return "description" in vars(self) or self._cached_description() is not None

    def cache_description(self, encoded: bytes) -> None:
        """Store a description that a worker has written as JSON."""
        write_atomic(self._cache_path(), encoded)

    def _cached_description(self) -> TaskDescription | None:
        self._from_cache = self._from_cache or _read_cached(self._cache_path())
        return self._from_cache

    def _cache_path(self) -> Path:
        workspace = self._workspace
        expert = self.source.binding.get("expert")
        key = hash_value(
            [self._files_sha256, expert, self.python, str(workspace.root), __version__, _describing_code()]
        )
        return workspace.state / "tasks" / f"{self.name}-{key[:_KEY_DIGITS]}.json"

    def _describe_in_worker(self, cache_path: Path) -> TaskDescription:
        if self.kind == "isaaclab":
            note(f"Opening the task {self.name} in Isaac Lab, to see what it offers")
        workspace = self._workspace
        with tempfile.TemporaryDirectory() as scratch:
            scenery_file = Path(scratch) / "scenery.npz"
            question = vars(self.source) | {"scenery_file": str(scenery_file)}
            python = self.python
            with self._naming_errors():
                encoded = ask(python, "simgate.engines.describe", question, workspace.log("tasks"))
            if scenery_file.is_file():
                self._keep_scenery(scenery_file.read_bytes(), cache_path)
        self.cache_description(json.dumps(encoded).encode())
        return TaskDescription.decode(encoded)

    @property
    def has_scenery(self) -> bool:
        """Whether its videos are drawn from shapes that a worker exported, since simgate has no model of it."""
        return self.kind == "isaaclab"

    def scenery_file(self) -> Path:
        """Return the file of its shapes, which is cached with its description. Open the task again if that is gone."""
        cache_path = self._cache_path()
        path = cache_path.with_suffix(".npz")
        if not (path.is_file() and _read_cached(cache_path)):
            self._describe_in_worker(cache_path)
        return path

    def _keep_scenery(self, data: bytes, cache_path: Path) -> None:
        """Store the scenery beside the description. It may be large, so those of the task's other versions go."""
        if self._root != self._workspace.root:
            return  # No video is made of a task as it was at an earlier commit.
        for path in cache_path.parent.glob(f"{self.name}-{'?' * _KEY_DIGITS}.npz"):
            path.unlink(missing_ok=True)
        write_atomic(cache_path.with_suffix(".npz"), data)


def _describe_imported(name: str, binding: ImportedBinding) -> TaskDescription:
    """Describe a task that simgate does not run. Its times are placeholders."""
    spec = TaskSpec(
        name,
        period_s=1.0,
        time_limit_s=1.0,
        settle_s=None,
        observations={},
        actions=Actions(rest=()),
        monitors=() if binding.violation == "none" else ("rule",),
        imported=True,
    )
    return TaskDescription(spec, exact=False, notes=[], stamps={}, rules={})


def _read_cached(cache_path: Path) -> TaskDescription | None:
    """Return a cached description, or None if it is missing or damaged, or a file that it rests on has changed."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        description = TaskDescription.decode(json.loads(cache_path.read_bytes()))
        if all(hash_file_once(Path(path)) == sha256 for path, sha256 in description.stamps.items()):
            return description
    return None


@functools.cache
def _describing_code() -> list[str]:
    """Return the hashes of simgate's source files that describe a task, so that a change to one empties the cache."""
    folders = [_PACKAGE / name for name in ("engines", "faults", "metrics", "tasks")]
    # isaac_tasks is inside the package in a wheel, and beside it in a checkout.
    isaac_folders = (_PACKAGE / "isaac_tasks", _PACKAGE.parent / "isaac_tasks")
    folders.append(next(folder for folder in isaac_folders if folder.is_dir()))
    return [hash_file(path) for folder in folders for path in files_in(folder)]
