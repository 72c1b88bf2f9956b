"""The folder of scenarios that people keep in git."""

import re
from pathlib import Path

from simgate import documents
from simgate.errors import InputError
from simgate.file_kinds import holds_no_evidence
from simgate.hashing import files_in
from simgate.scenarios.schema import Scenario
from simgate.text import decode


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


def load_library(folder: Path) -> list[Scenario]:
    return [scenario for _, scenario in load_files(folder)]


def load_files(*folders: Path) -> list[tuple[Path, Scenario]]:
    """Every scenario below the folders, by id, with its file. The error lists the problems of all files."""
    found: dict[str, tuple[Path, Scenario]] = {}
    problems = []
    for path in (path for folder in folders if folder.is_dir() for path in files_in(folder)):
        if not is_scenario_file(path):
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
