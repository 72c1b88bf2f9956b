"""Find the files that a workspace task depends on, from the modules that opening it has imported."""

import functools
import importlib.metadata
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from simgate.system.hashing import hash_code, hash_file_once
from simgate.tasks.source import TaskSource

_IGNORED_MODULES = ("simgate", "__main__", "__mp_main__", "_remote_module_non_scriptable")
"""These are simgate itself, and a module that torch writes anew each time."""
_SIMGATE_FINDER_PREFIX = "__editable___simgate"
"""An editable install finds simgate by a module with this prefix. A task must not change with simgate's install."""
_SIMULATOR_PREFIXES = ("isaac", "omni", "carb", "pxr", "warp", "newton")
"""Simulators may be installed from their sources, and are still not the user's code."""


@dataclass(frozen=True)
class TaskDependencies:
    """The files that a task depends on."""

    hashes: dict[str, str]
    """The hash of every file, by its path. An installed package counts by its list of files."""
    outlines: dict[str, str]
    """The outline of each file that the user wrote, by a name that is the same on any machine."""


def find_dependencies(source: TaskSource, assets: Iterable[str]) -> TaskDependencies:
    """Return what an open task depends on. `assets` are the files that it reads besides its code, such as meshes."""
    declared_packages = {name.partition(".")[0] for name in source.binding.get("modules", ())}
    standard_library = sysconfig.get_path("stdlib")
    user_files = {Path(file): Path(file).name for file in assets}
    files = set(user_files)
    installed_packages = set()
    for module, file in _imported_files():
        package = module.partition(".")[0]
        if package in _IGNORED_MODULES:
            continue
        is_declared = package in declared_packages
        is_installed = "-packages/" in file
        is_standard = package in sys.stdlib_module_names or (file.startswith(standard_library) and not is_installed)
        if is_installed and not is_declared:
            if not package.startswith(_SIMGATE_FINDER_PREFIX):
                installed_packages.add(package)
        elif not is_standard:
            files.add(Path(file))
            if is_declared or not package.startswith(_SIMULATOR_PREFIXES):
                user_files[Path(file)] = module
    files |= _record_files(installed_packages)
    outlines = _outlines(source, user_files)
    hashes = {str(path): hash_file_once(path) for path in sorted(files) if path.is_file()}
    return TaskDependencies(hashes, outlines)


def _imported_files() -> Iterator[tuple[str, str]]:
    """Yield the name and the file of each imported module that has a file."""
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if hasattr(module, "__dict__") else None
        if isinstance(file, str) and Path(file).is_absolute() and Path(file).is_file():
            yield name, file


def _record_files(packages: set[str]) -> set[Path]:
    """Return the RECORD, which lists and hashes its files, of each distribution that provides one of the packages."""
    records: set[Path] = set()
    for place in sys.path:
        for provided, record in _records_in(place):
            if not packages.isdisjoint(provided):
                records.add(record)
    return records


@functools.cache
def _records_in(place: str) -> list[tuple[set[str], Path]]:
    """Return each RECORD of the distributions in one entry of `sys.path`, after the packages that it provides."""
    records = []
    for distribution in importlib.metadata.distributions(path=[place]):
        lines = (distribution.read_text("RECORD") or "").splitlines()
        paths = [line.partition(",")[0] for line in lines]
        provided = {path.partition("/")[0].partition(".")[0] for path in paths}
        for path in paths:
            if path.endswith(".dist-info/RECORD"):
                records.append((provided, Path(str(distribution.locate_file(path)))))
    return records


def _outlines(source: TaskSource, user_files: Mapping[Path, str]) -> dict[str, str]:
    """Return the outline of each file, by its path in the workspace or else by its label in `user_files`.

    Files in the task's own folder are left out, since that folder is hashed as a whole.
    """
    folder = Path(source.folder).resolve()
    root = Path(source.root).resolve()
    outlines = {}
    for path, label in user_files.items():
        resolved = path.resolve()
        if resolved.is_relative_to(folder) and (folder / "task.yaml").is_file():
            continue
        name = resolved.relative_to(root).as_posix() if resolved.is_relative_to(root) else f"outside/{label}"
        outlines[name] = hash_code(path)
    return outlines
