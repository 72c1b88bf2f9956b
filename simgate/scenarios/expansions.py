"""Store and read the results of `simgate expand`, and the proposed scenarios that wait for a person."""

import shutil
from collections.abc import Collection, Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal

from simgate.errors import InputError, suggest
from simgate.scenarios.library import load_scenario_files
from simgate.scenarios.schema import Reproduction, Scenario
from simgate.system.hashing import hash_value
from simgate.tasks.registry import tasks_of
from simgate.workspace import documents
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import Record, write_atomic

ACCEPTED_FOLDER = "incidents"
"""The folder in the library to which accepted proposals go."""

ExpansionOutcome = Literal["reproduced", "covered", "not_reproduced", "not_searched"]


class Expansion(Record):
    """The result of searching for the cause of one group of incidents."""

    at: datetime
    incidents: tuple[str, ...]
    modes: tuple[str, ...]
    checkpoint_sha256: str | None = None
    outcome: ExpansionOutcome
    """A `not_searched` result is shown, but never stored."""
    reason: str
    scenario: str | None = None
    conditions: str | None = None
    """The scenario's hash. It ties the incidents to the scenario under any name, until that tests something else."""
    reproduction: Reproduction | None = None
    rivals: tuple[str, ...] = ()
    """Other faults that the evidence does not rule out."""
    switched_off: tuple[str, ...] = ()
    """Faults that were left out of the scenario, because the failure did not need them."""
    episodes: int = 0


class ExpansionRecord(Record):
    """All the proposals and expansions of a workspace."""

    proposals: tuple[Scenario, ...] = ()
    expansions: tuple[Expansion, ...] = ()
    """Oldest first."""

    def latest_by_incident(self) -> dict[str, Expansion]:
        """Return the latest expansion of each incident, by the incident's id."""
        return {incident: expansion for expansion in self.expansions for incident in expansion.incidents}


def read_expansions(workspace: WorkspaceFolder, needed: Collection[str] = ()) -> ExpansionRecord:
    """Read the workspace's proposals and expansions. `needed` is as `load_scenario_files` takes it."""
    expansions = [Expansion.read(path) for path in sorted(workspace.expansions.glob("*.json"))]
    expansions.sort(key=lambda expansion: expansion.at)
    proposals = [scenario for _, scenario in load_scenario_files(tasks_of(workspace), [workspace.proposals], needed)]
    return ExpansionRecord(proposals=tuple(proposals), expansions=tuple(expansions))


def save_expansion(workspace: WorkspaceFolder, expansion: Expansion, scenarios: Sequence[Scenario]) -> Path | None:
    """Save an expansion, and save its scenario and that scenario's neighbours as one file.

    Return the path of the scenario file, or None if there are no scenarios.
    """
    scenario_path = _save_scenarios(workspace, scenarios) if scenarios else None
    digest = hash_value(expansion.model_dump(mode="json"))[:12]
    expansion.write(workspace.expansions / f"{expansion.at:%Y-%m-%d}-{digest}.json")
    return scenario_path


def _save_scenarios(workspace: WorkspaceFolder, scenarios: Sequence[Scenario]) -> Path:
    folder = workspace.scenarios / ACCEPTED_FOLDER if workspace.settings.expand.accept else workspace.proposals
    path = folder / f"{scenarios[0].id}.yaml"
    yaml_documents = []
    for scenario in scenarios:
        keys = scenario.model_dump(mode="json", exclude_defaults=True)
        yaml_documents.append(documents.dump({"format": 1} | keys))
    write_atomic(path, "---\n".join(yaml_documents).encode())
    return path


def accept_proposals(workspace: WorkspaceFolder, names: Sequence[str] | None) -> dict[str, Path]:
    """Move the named proposals into the library, or all of them if `names` is None.

    A proposal's neighbours share its file, so they move with it. Return the new path of each scenario, by id.
    """
    loaded = load_scenario_files(tasks_of(workspace), [workspace.scenarios, workspace.proposals])
    paths = {scenario.id: path for path, scenario in loaded}
    proposal_paths = {name: path for name, path in paths.items() if path.is_relative_to(workspace.proposals)}
    if names is None:
        names = list(proposal_paths)

    destinations = {}
    for name in names:
        if name not in proposal_paths:
            hint = "It is in the library already." if name in paths else suggest(name, proposal_paths)
            raise InputError(f"There is no proposal '{name}'. {hint}")
        source = proposal_paths[name]
        destinations[source] = workspace.scenarios / ACCEPTED_FOLDER / source.name

    _move_files(destinations)
    return {name: destinations[path] for name, path in proposal_paths.items() if path in destinations}


def _move_files(destinations: dict[Path, Path]) -> None:
    """Move each file to its destination. If any move would overwrite a file, move none."""
    targets = list(destinations.values())
    for source, target in destinations.items():
        if target.exists() or targets.count(target) > 1:
            raise InputError(f"{target} exists already. Rename {source}.")
    for source, target in destinations.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source, target)
