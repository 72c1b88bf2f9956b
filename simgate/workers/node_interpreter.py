"""Give a node of a Ray cluster the interpreter in which a task runs on the runner."""

import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

from simgate.errors import InputError
from simgate.system.environments import Environment, versions_in
from simgate.system.hashing import files_in, hash_file, hash_files
from simgate.system.requirements import Requirement
from simgate.tasks.registry import Task

_FILE_URI = re.compile(r"file://(/[^\s;\[]*)")


@dataclass(frozen=True)
class NodeInterpreter:
    """How a node comes by a task's interpreter: it has it already, is sent its wrapper script, or builds it."""

    python: str | None
    """The interpreter on the runner, or None for simgate's own."""
    script_sha256: str = ""
    """The hash of `python`, if that is a script in the workspace."""
    environment: Environment | None = None
    """The environment to build, with each package pinned to the runner's version."""
    files: tuple[Path, ...] = ()
    """What the node must be sent first, unless `is_present` there."""

    @classmethod
    def of(cls, task: Task, root: Path) -> "NodeInterpreter":
        """Describe the task's interpreter. `root` is the workspace's."""
        python = task.python
        environment = task.interpreter.environment
        if python and environment:
            lines = []
            files: list[Path] = []
            for line in environment.requirements.lines:
                portable_line, line_files = _portable(line, root)
                lines.append(portable_line)
                files += line_files
            requirements = replace(environment.requirements, lines=tuple(lines))
            pinned = replace(environment, requirements=requirements, pins=versions_in(_prefix_of(python)))
            return cls(python, environment=pinned, files=tuple(files))
        if python and Path(python).is_relative_to(root) and _is_script(Path(python)):
            return cls(python, script_sha256=hash_file(Path(python)), files=(Path(python),))
        return cls(python)

    @property
    def is_present(self) -> bool:
        """Whether this node needs none of `files`."""
        if self.environment:
            return self.environment.is_built
        script = Path(self.python or "")
        return not self.script_sha256 or (script.is_file() and hash_file(script) == self.script_sha256)

    def prepare(self, local_path: Callable[[str], str], log: Path) -> str | None:
        """Return the interpreter on this node, building it if need be. `local_path` says where a sent file is."""
        if self.environment:
            lines = tuple(self._relocated(local_path))
            requirements = replace(self.environment.requirements, lines=lines)
            return replace(self.environment, requirements=requirements).python(log)
        if self.python and not self.is_present:
            return local_path(self.python)
        if self.python and not shutil.which(self.python):
            raise InputError(
                f"there is no interpreter {self.python}. Install it at that path on every node, or give the task "
                "`requirements`, from which each node builds its own."
            )
        return self.python

    def builds(self, path: str) -> bool:
        """Return whether one of the runner's files is in the environment, which a node has in a place of its own."""
        return bool(self.environment and self.python and Path(path).is_relative_to(_prefix_of(self.python)))

    def _relocated(self, local_path: Callable[[str], str]) -> Iterator[Requirement]:
        """Point each line at the copy of what it names, where one was sent. A line's identity stays as it is."""
        assert self.environment
        for line in self.environment.requirements.lines:
            path = _path_in(line)
            if path and any(file.is_relative_to(path) for file in self.files):
                yield replace(line, text=line.text.replace(path.as_uri(), Path(local_path(str(path))).as_uri()))
            else:
                yield line


def _portable(line: Requirement, root: Path) -> tuple[Requirement, list[Path]]:
    """Return a line of requirements as a node installs it, with the local files that it needs for that.

    An editable package in the workspace is installed as a copy, under the hash of its files. One elsewhere is the
    node's to have, as any outside file is.
    """
    path = _path_in(line)
    if not path or not path.exists():
        return line, []
    if path.is_file():
        return line, [path]
    if not line.text.startswith("-e "):
        wheels = files_in(path)
        return Requirement(line.text, f"-f {hash_files(path, wheels)}"), wheels
    if root.resolve() not in path.parents:
        return line, []
    files = [file for file in files_in(path) if not file.relative_to(path).parts[0].startswith(".")]
    extras = line.text.partition(path.as_uri())[2]
    return Requirement(line.text.removeprefix("-e "), hash_files(path, files) + extras), files


def _path_in(line: Requirement) -> Path | None:
    match = _FILE_URI.search(line.text)
    return Path(unquote(match[1])) if match else None


def _prefix_of(python: str) -> Path:
    return Path(python).parents[1]


def _is_script(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(2) == b"#!"
