"""The folder of scenarios that people keep in git."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from simgate.errors import InputError
from simgate.scenarios.schema import Scenario
from simgate.system.file_kinds import holds_no_evidence
from simgate.system.hashing import files_in
from simgate.system.text import decode
from simgate.tasks.registry import TaskRegistry, tasks_of
from simgate.workspace import documents
from simgate.workspace.folder import WorkspaceFolder


def is_scenario_file(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith(".")


def stray_files(folder: Path) -> list[Path]:
    """Return the other files below a folder that may be meant as scenarios. Every scenario has a `task`."""
    strays = []
    for path in files_in(folder):
        is_litter = path.name.startswith(("._", ".#", "#")) or path.name.endswith(("~", "schema.json"))
        if path.is_file() and not (is_scenario_file(path) or is_litter or holds_no_evidence(path.name)):
            with path.open("rb") as file:
                if re.search(r"""\btask["']?\s*[:=,;]""", decode(file.read(documents.MAX_BYTES))):
                    strays.append(path)
    return strays


def load_library(workspace: WorkspaceFolder, needed: Collection[str] = ()) -> list[Scenario]:
    """`needed` is as `load_files` takes it."""
    return [scenario for _, scenario in load_files(tasks_of(workspace), [workspace.scenarios], needed)]


def load_files(
    tasks: TaskRegistry, folders: Iterable[Path], needed: Collection[str] = ()
) -> list[tuple[Path, Scenario]]:
    """Return every scenario below the folders, by id, with its file. The error lists the problems of all files.

    Where only some tasks are `needed`, the scenarios of any other that does not open are left out, with a note.
    """
    found: dict[str, tuple[Path, Scenario]] = {}
    problems = []
    left_out = []

    def can_be_checked(document: object) -> bool:
        task = document.get("task") if isinstance(document, dict) else None
        if needed and isinstance(task, str) and task in tasks and task not in needed and tasks.is_passed_over(task):
            left_out.append(path)
            return False
        return True

    for path in (path for folder in folders if folder.is_dir() for path in files_in(folder)):
        if not is_scenario_file(path):
            continue
        try:
            scenarios = documents.load_all(path, Scenario, can_be_checked, specs=tasks.specs)
        except InputError as error:
            problems.append(str(error))
            continue
        if not scenarios and path not in left_out:
            problems.append(f"{path} holds no scenario. Write one in it, or delete it.")
        for scenario in scenarios:
            first, kept = found.setdefault(scenario.id, (path, scenario))
            if kept is not scenario:
                problems.append(f"{path}: the id '{scenario.id}' is already used in {first}.")
    if problems:
        raise InputError("\n".join(dict.fromkeys(problems)))
    return [found[name] for name in sorted(found)]
