"""What `simgate expand` has found, and the proposals that wait for a person."""

import shutil
from collections.abc import Collection, Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal

from simgate.errors import InputError, suggest
from simgate.scenarios.library import load_files
from simgate.scenarios.schema import Reproduction, Scenario
from simgate.system.hashing import hash_value
from simgate.tasks.registry import tasks_of
from simgate.workspace import documents
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import Record, write_atomic

ACCEPTED = "incidents"
"""The library's folder for what was a proposal."""


class Expansion(Record):
    """What became of one group of incidents."""

    at: datetime
    incidents: tuple[str, ...]
    modes: tuple[str, ...]
    checkpoint_sha256: str | None = None
    outcome: Literal["reproduced", "covered", "not_reproduced", "not_searched"]
    """The last is shown, and not stored."""
    reason: str
    scenario: str | None = None
    conditions: str | None = None
    """The scenario's. They tie the incidents to it under any name, and no longer once it tests something else."""
    reproduction: Reproduction | None = None
    rivals: tuple[str, ...] = ()
    """Other faults that the evidence does not rule out."""
    switched_off: tuple[str, ...] = ()
    episodes: int = 0


class ExpansionRecord(Record):
    proposals: tuple[Scenario, ...] = ()
    expansions: tuple[Expansion, ...] = ()
    """The oldest first."""

    def latest(self) -> dict[str, Expansion]:
        """By incident."""
        return {incident: expansion for expansion in self.expansions for incident in expansion.incidents}


def read_growth(workspace: WorkspaceFolder, needed: Collection[str] = ()) -> ExpansionRecord:
    expansions = sorted(map(Expansion.read, sorted(workspace.expansions.glob("*.json"))), key=lambda one: one.at)
    return ExpansionRecord(
        proposals=tuple(scenario for _, scenario in load_files(tasks_of(workspace), [workspace.proposals], needed)),
        expansions=tuple(expansions),
    )


def keep(workspace: WorkspaceFolder, expansion: Expansion, scenarios: Sequence[Scenario]) -> Path | None:
    """Store the record, and the scenario with its neighbours as one file. Returns that file."""
    path = None
    if scenarios:
        folder = workspace.scenarios / ACCEPTED if workspace.settings.expand.accept else workspace.proposals
        written = ({"format": 1} | one.model_dump(mode="json", exclude_defaults=True) for one in scenarios)
        write_atomic(path := folder / f"{scenarios[0].id}.yaml", "---\n".join(map(documents.dump, written)).encode())
    name = f"{expansion.at:%Y-%m-%d}-{hash_value(expansion.model_dump(mode='json'))[:12]}.json"
    expansion.write(workspace.expansions / name)
    return path


def accept(workspace: WorkspaceFolder, names: Sequence[str] | None) -> dict[str, Path]:
    """Move proposals, or all of them, into the library. Neighbours go along. Returns each scenario's new file."""
    found = {one.id: path for path, one in load_files(tasks_of(workspace), [workspace.scenarios, workspace.proposals])}
    files = {name: path for name, path in found.items() if path.is_relative_to(workspace.proposals)}
    for name in names or ():
        if name not in files:
            hint = "It is in the library already." if name in found else suggest(name, files)
            raise InputError(f"There is no proposal '{name}'. {hint}")
    moves = {
        files[name]: workspace.scenarios / ACCEPTED / files[name].name for name in (files if names is None else names)
    }
    for source, target in moves.items():
        if target.exists() or list(moves.values()).count(target) > 1:
            raise InputError(f"{target} exists already. Rename {source}.")
    for source, target in moves.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source, target)
    return {name: moves[path] for name, path in files.items() if path in moves}
