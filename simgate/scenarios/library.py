"""The folder of scenarios that people keep in git."""

from pathlib import Path

from simgate import documents
from simgate.errors import InputError
from simgate.hashing import files_in
from simgate.scenarios.schema import Scenario


def load_library(folder: Path) -> list[Scenario]:
    return [scenario for _, scenario in load_files(folder)]


def load_files(*folders: Path) -> list[tuple[Path, Scenario]]:
    """Every scenario below the folders, by id, with its file. The error lists the problems of all files."""
    found: dict[str, tuple[Path, Scenario]] = {}
    problems = []
    for path in (path for folder in folders if folder.is_dir() for path in files_in(folder)):
        if path.suffix.lower() not in (".yaml", ".yml") or path.name.startswith("."):
            continue
        try:
            scenarios = documents.load_all(path, Scenario)
        except InputError as error:
            problems.append(str(error))
            continue
        if not scenarios:
            problems.append(f"{path} holds no scenario. Write one in it, or delete it.")
        for scenario in scenarios:
            first, kept = found.setdefault(scenario.id, (path, scenario))
            if kept is not scenario:
                problems.append(f"{path}: the id '{scenario.id}' is already used in {first}.")
    if problems:
        raise InputError("\n".join(problems))
    return [found[name] for name in sorted(found)]
