"""Load the library: the folder of scenarios that people keep in git."""

import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from simgate.errors import InputError
from simgate.scenarios.schema import Scenario
from simgate.system.file_kinds import contains_no_evidence
from simgate.system.hashing import files_in
from simgate.system.text import decode
from simgate.tasks.registry import TaskRegistry, tasks_of
from simgate.workspace import documents
from simgate.workspace.folder import WorkspaceFolder

_TASK_KEY = r"""\btask["']?\s*[:=,;]"""
"""Every scenario has a `task`, so this finds one that was written in another format."""


def is_scenario_file(path: Path) -> bool:
    """Return whether a file of this name is read as scenarios."""
    return path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith(".")


def stray_files(folder: Path) -> list[Path]:
    """Return the files below a folder that are not read as scenarios, but may be meant as one."""
    strays = []
    for path in files_in(folder):
        if not path.is_file() or is_scenario_file(path) or _is_litter(path) or contains_no_evidence(path.name):
            continue
        with path.open("rb") as file:
            text = decode(file.read(documents.MAX_BYTES))
        if re.search(_TASK_KEY, text):
            strays.append(path)
    return strays


def load_library(workspace: WorkspaceFolder, needed: Collection[str] = ()) -> list[Scenario]:
    """Return the scenarios of the workspace's library, sorted by id. `needed` is as `load_scenario_files` takes it."""
    return [scenario for _, scenario in load_scenario_files(tasks_of(workspace), [workspace.scenarios], needed)]


def load_scenario_files(
    tasks: TaskRegistry, folders: Iterable[Path], needed: Collection[str] = ()
) -> list[tuple[Path, Scenario]]:
    """Return every scenario below the folders with its file, sorted by id. One error lists the problems of all files.

    If only some tasks are `needed`, the scenarios of any other task that does not open are left out, with a note.
    """
    loaded: dict[str, tuple[Path, Scenario]] = {}
    problems = []
    for path in _scenario_files(folders):
        try:
            scenarios = _load_file(path, tasks, needed)
        except InputError as error:
            problems.append(str(error))
            continue
        for scenario in scenarios:
            if scenario.id in loaded:
                first_path, _ = loaded[scenario.id]
                problems.append(f"{path}: the id '{scenario.id}' is already used in {first_path}.")
            else:
                loaded[scenario.id] = (path, scenario)
    if problems:
        raise InputError("\n".join(dict.fromkeys(problems)))
    return [loaded[scenario_id] for scenario_id in sorted(loaded)]


def _is_litter(path: Path) -> bool:
    """Return whether an editor or the operating system left this file, or it is an editor's JSON Schema."""
    return path.name.startswith(("._", ".#", "#")) or path.name.endswith(("~", "schema.json"))


def _scenario_files(folders: Iterable[Path]) -> Iterator[Path]:
    for folder in folders:
        if folder.is_dir():
            yield from filter(is_scenario_file, files_in(folder))


def _load_file(path: Path, tasks: TaskRegistry, needed: Collection[str]) -> list[Scenario]:
    skipped_tasks = []

    def should_load(document: object) -> bool:
        task = document.get("task") if isinstance(document, dict) else None
        if needed and isinstance(task, str) and task in tasks and task not in needed and tasks.skip_if_broken(task):
            skipped_tasks.append(task)
            return False
        return True

    scenarios = documents.load_all(path, Scenario, should_load, specs=tasks.specs)
    if not scenarios and not skipped_tasks:
        raise InputError(f"{path} contains no scenario. Write one in it, or delete it.")
    return scenarios
