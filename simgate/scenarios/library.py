"""Load the library: the folder of scenarios that people keep in git."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from simgate.errors import InputError, as_clause
from simgate.scenarios.schema import Scenario, id_for_task
from simgate.system.file_kinds import contains_no_evidence
from simgate.system.hashing import files_in
from simgate.system.text import decode, short_list
from simgate.tasks.registry import TaskRegistry, tasks_of
from simgate.workspace import documents
from simgate.workspace.documents import ParsedDocument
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
    tasks: TaskRegistry, folders: Iterable[Path], needed: Collection[str] = (), skipped: Path | None = None
) -> list[tuple[Path, Scenario]]:
    """Return every scenario below the folders with its file, sorted by id. One error lists the problems of all files.

    If only some tasks are `needed`, the scenarios of any other task that does not open are left out, with a note.
    Files below the folder `skipped` are not read.
    """
    written = {}
    problems = []
    for path in _scenario_files(folders):
        if skipped and path.is_relative_to(skipped):
            continue
        try:
            written[path] = _parse_file(path)
        except InputError as error:
            problems.append(str(error))
    tasks.open_all(_named_tasks(chain.from_iterable(written.values()), tasks))

    loaded: dict[str, tuple[Path, Scenario]] = {}
    for path, parsed in written.items():
        try:
            scenarios = [
                scenario for document in parsed for scenario in _validate_for_each_task(document, tasks, needed)
            ]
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


def _parse_file(path: Path) -> list[ParsedDocument]:
    parsed = documents.parse_all(path)
    if not parsed:
        raise InputError(f"{path} contains no scenario. Write one in it, or delete it.")
    return parsed


def _named_tasks(parsed: Iterable[ParsedDocument], tasks: TaskRegistry) -> Iterator[str]:
    """Yield the tasks that the documents select. Validating a document reports what is wrong with its `task`."""
    for document in parsed:
        with suppress(InputError):
            yield from tasks.select(_selectors(document))


def _selectors(document: ParsedDocument) -> list[str]:
    written = document.value.get("task") if isinstance(document.value, dict) else None
    return [str(selector) for selector in (written if isinstance(written, list) else [written])]


def _validate_for_each_task(document: ParsedDocument, tasks: TaskRegistry, needed: Collection[str]) -> list[Scenario]:
    """Return the scenario of each task that a document applies to. A problem that several share is reported once."""
    selectors = document.value.get("task") if isinstance(document.value, dict) else None
    if not isinstance(selectors, str | list) or (isinstance(selectors, str) and selectors in tasks):
        is_skipped = isinstance(selectors, str) and _is_skipped(selectors, tasks, needed)
        return [] if is_skipped else [document.validate(Scenario, specs=tasks.specs)]

    try:
        names = tasks.select(_selectors(document))
    except InputError as error:
        raise InputError(document.describe_problem(["task"], as_clause(error))) from error
    scenarios = []
    problems: dict[str, str] = {}
    for name in names:
        if _is_skipped(name, tasks, needed):
            continue
        try:
            keys = _keys_for_task(document.value, name, is_imported=tasks[name].kind == "imported")
            variant = document.variant(keys, f"for the task {name}")
            scenarios.append(variant.validate(Scenario, specs=tasks.specs))
        except InputError as error:
            problems[name] = str(error)
    if problems:
        first_problem = next(iter(problems.values()))
        others = list(problems)[1:]
        raise InputError(first_problem + (f" It also fails for {short_list(others)}." if others else ""))
    return scenarios


def _is_skipped(task: str, tasks: TaskRegistry, needed: Collection[str]) -> bool:
    return bool(needed) and task not in needed and tasks.skip_if_broken(task)


def _keys_for_task(keys: dict[str, Any], task: str, is_imported: bool) -> dict[str, Any]:
    """Return the keys of a scenario of many tasks, as they would be written for one of them."""
    for_task = keys | {"task": task}
    for key in ("id", "neighbour_of"):
        if isinstance(keys.get(key), str | int | float):
            for_task[key] = id_for_task(str(keys[key]), task)
    if is_imported and not keys.get("condition") and "id" in keys:
        for_task["condition"] = keys["id"]  # The imported files know it by the id that is written.
    return for_task
