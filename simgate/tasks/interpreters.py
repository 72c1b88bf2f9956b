"""Choose the interpreter in which a task's workers run: its own, one that is built for it, or the workspace's."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from simgate.errors import InputError
from simgate.system.environments import Environment
from simgate.system.requirements import Requirements
from simgate.system.terminal import note
from simgate.tasks.binding import Binding, MujocoBinding, RunnableBinding
from simgate.workspace.folder import WorkspaceFolder

_WORKER_PACKAGES = ("numpy", "msgpack", "onnx", "onnxruntime", "pyzmq", "websockets")
"""What a worker needs to run ONNX and served policies. The task's own requirements decide their versions."""
_ENGINE_PACKAGES = {"gymnasium": ("gymnasium",), "mujoco": ("mujoco",), "batched": ("mujoco",), "isaaclab": ()}


@dataclass(frozen=True)
class TaskInterpreter:
    """Where a task's code runs. With neither field set, that is simgate's own interpreter."""

    python: str | None = None
    environment: Environment | None = None
    """The environment to build for it, which takes the place of `python`."""


class Interpreters:
    """Finds the interpreters of a workspace's tasks. A build is tried once, however many tasks share it."""

    def __init__(self, workspace: WorkspaceFolder) -> None:
        self._workspace = workspace
        self._errors: dict[Path, InputError] = {}

    def declared(self, task: str, binding: Binding, folder: Path) -> TaskInterpreter:
        """Return what a task's binding in `folder` asks for. Nothing is built yet."""
        workspace = self._workspace
        if not isinstance(binding, RunnableBinding) or not (binding.python or binding.requirements):
            return TaskInterpreter(workspace.python)
        python = self._named_python(task, binding.python)
        if not binding.requirements:
            return TaskInterpreter(python)
        has_scans = isinstance(binding, MujocoBinding) and bool(binding.scenery or binding.parts)
        for_workers = [*_WORKER_PACKAGES, *_ENGINE_PACKAGES[binding.kind], *(["trimesh", "scipy"] if has_scans else [])]
        requirements = Requirements.read(binding.requirements, folder)
        requirements += Requirements.read([*workspace.settings.rollout.requirements, *for_workers], workspace.root)
        return TaskInterpreter(environment=Environment(requirements, python))

    def _named_python(self, task: str, written: str | None) -> str | None:
        return self._workspace.interpreter_path(written)

    def executable(self, task: str, interpreter: TaskInterpreter) -> str | None:
        """Return the program to start, or None for simgate's own. Its environment is built if it is not there yet."""
        if interpreter.environment:
            return self._build(interpreter.environment)
        python = interpreter.python
        if python and python != self._workspace.python and not shutil.which(python):
            raise InputError(f"python: there is no interpreter {python}.")
        return python

    def _build(self, environment: Environment) -> str:
        folder = environment.folder
        if folder in self._errors:
            raise self._errors[folder]
        try:
            return environment.python(self._workspace.log("environments"))
        except InputError as error:
            self._errors[folder] = error
            raise
        except OSError as error:
            raise InputError(
                f"requirements: {folder} cannot be written: {error.strerror}. Name another folder for environments in "
                "the variable SIMGATE_ENVIRONMENTS."
            ) from error


class RecordedInterpreters(Interpreters):
    """The interpreters of a restored decision's tasks. A built environment gets the versions that are on record."""

    def __init__(
        self,
        restored: WorkspaceFolder,
        current: WorkspaceFolder,
        current_pythons: Mapping[str, str],
        versions: Mapping[str, Mapping[str, str]],
    ) -> None:
        """`current_pythons` are what today's tasks name, and `versions` are the decision's. Both are by task."""
        super().__init__(restored)
        self._current = current
        self._current_pythons = current_pythons
        self._versions = versions

    def _named_python(self, task: str, written: str | None) -> str | None:
        """Prefer today's, since the restored binding names an interpreter on the machine that made the decision."""
        return self._current.interpreter_path(written and self._current_pythons.get(task, written))

    def executable(self, task: str, interpreter: TaskInterpreter) -> str | None:
        environment = interpreter.environment
        pins = {name: version for name, version in self._versions.get(task, {}).items() if name not in _NO_PACKAGES}
        if not environment or not pins or (environment.is_built and environment.versions() == pins):
            return super().executable(task, interpreter)
        pinned = replace(environment, pins=pins)
        has_failed = pinned.folder in self._errors
        try:
            return self._build(pinned)
        except InputError as error:
            if not has_failed:
                note(f"The recorded versions for {task} do not install, so today's are used. {error}")
            return self._build(environment)


_NO_PACKAGES = ("simgate", "platform")
"""The entries of a runtime's versions that are not installed in its environment."""
