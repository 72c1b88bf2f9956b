"""Build a Python environment from requirements, once for each machine.

An environment's folder is named by a hash of what was asked for, so workspaces that ask for the same share it. It is
built under another name and then renamed, so a folder of that name is always complete.
"""

import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from simgate.errors import InputError
from simgate.system.hashing import hash_value
from simgate.system.locks import file_lock
from simgate.system.requirements import Requirements
from simgate.system.terminal import note
from simgate.system.text import printable, short_list

FOLDER_VARIABLE = "SIMGATE_ENVIRONMENTS"
_REQUIREMENTS_FILE = "simgate-requirements.txt"
"""What an environment was built from. It also marks the environment as one of simgate's."""
_ERROR_LINES = 12


@dataclass(frozen=True)
class Environment:
    """An environment to build."""

    requirements: Requirements
    base_python: str | None = None
    """The interpreter that it is made from. By default it is simgate's."""
    pins: Mapping[str, str] = field(default_factory=dict)
    """The version that each of these packages must have, if it is needed at all."""

    @property
    def folder(self) -> Path:
        """Where it is once it is built."""
        identities = sorted({line.identity for line in self.requirements.lines})
        key = hash_value([str(self._base.resolve()), identities, dict(self.pins)])
        return environments_folder() / key[:16]

    @property
    def _base(self) -> Path:
        path = shutil.which(self.base_python) if self.base_python else sys.executable
        if not path:
            raise InputError(f"python: there is no interpreter {self.base_python}.")
        return Path(path)

    @property
    def is_built(self) -> bool:
        """Whether it is ready to use."""
        return _python_in(self.folder).is_file()

    def python(self, log: Path) -> str:
        """Return its interpreter. If it is not built, build it, or wait for the process that is building it."""
        folder = self.folder
        if not self.is_built:
            with file_lock(folder.with_suffix(".lock"), lambda: note(f"Waiting for another process to build {folder}")):
                if not self.is_built:
                    self._build(folder, log)
        return str(_python_in(folder))

    def versions(self) -> dict[str, str]:
        """Return the version of each package in it. It must be built."""
        return versions_in(self.folder)

    def _build(self, folder: Path, log: Path) -> None:
        lines = [line.text for line in self.requirements.lines]
        note(printable(f"Installing {short_list(lines, 3)} in {folder}. This happens once."))
        for leftover in folder.parent.glob(f"{folder.name}*/"):  # A build was killed, or the base interpreter has gone.
            shutil.rmtree(leftover, ignore_errors=True)
        partial = Path(tempfile.mkdtemp(prefix=f"{folder.name}.partial-", dir=folder.parent))
        try:
            _run_uv(["venv", "--relocatable", "--no-project", "--python", self._base, partial], log)
            (partial / _REQUIREMENTS_FILE).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
            (partial / "pins.txt").write_text("".join(f"{name}=={version}\n" for name, version in self.pins.items()))
            # A worker writes no bytecode, and would otherwise compile every module at each start.
            install: list[str | Path] = ["pip", "install", "--compile-bytecode", "--python", _python_in(partial)]
            pins = ["--constraints", "pins.txt"] if self.pins else []
            _run_uv([*install, "--requirements", _REQUIREMENTS_FILE, *pins], log, partial)
            partial.chmod(folder.parent.stat().st_mode)  # A temporary folder is private.
            partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def environments_folder() -> Path:
    """Return the folder of all the environments that simgate builds on this machine."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get(FOLDER_VARIABLE) or cache / "simgate" / "environments").expanduser().absolute()


def built_versions() -> dict[str, str]:
    """Return the version of each package in the running interpreter if simgate built it, and otherwise none."""
    prefix = Path(sys.prefix)
    return versions_in(prefix) if (prefix / _REQUIREMENTS_FILE).is_file() else {}


def versions_in(folder: Path) -> dict[str, str]:
    """Return the version of each package in the environment in a folder."""
    places = [str(place) for place in folder.glob("lib/python*/site-packages")]
    versions = {}
    for distribution in importlib.metadata.distributions(path=places):
        metadata = distribution.metadata
        versions[re.sub(r"[-_.]+", "-", metadata["Name"]).lower()] = metadata["Version"]
    versions.pop("simgate", None)  # A worker runs the code of the simgate that starts it.
    return dict(sorted(versions.items()))


def _python_in(folder: Path) -> Path:
    return folder / "bin" / "python"


def _run_uv(arguments: list[str | Path], log: Path, folder: Path | None = None) -> None:
    import uv

    command = [uv.find_uv_bin(), "--color", "never", "--no-python-downloads", *arguments]
    done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    with log.open("ab") as file:
        file.write(done.stdout + done.stderr)
    if done.returncode:
        last_lines = done.stderr.decode(errors="replace").strip().splitlines()[-_ERROR_LINES:]
        heading = f"requirements: they could not be installed. The whole log is {log}. It ends:"
        raise InputError(printable("\n".join([heading, *last_lines])))
