"""Store and read the results of `simgate expand`, and the proposed scenarios that wait for a person."""

import operator
import shutil
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import Field

from simgate.errors import InputError, suggest
from simgate.scenarios.library import load_scenario_files
from simgate.scenarios.log_fits import LogFit
from simgate.scenarios.schema import Reproduction, Scenario
from simgate.system.hashing import hash_value
from simgate.tasks.registry import tasks_of
from simgate.workspace import documents
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import Record, write_atomic

ACCEPTED_FOLDER = "incidents"
"""The folder in the library to which accepted proposals go."""
_ACCEPTANCES_FOLDER = "accepted"
"""The folder, among the expansions, of the records of who accepted what."""
_PLOT_SUFFIX = ".svg"

ExpansionOutcome = Literal["reproduced", "covered", "not_reproduced", "not_searched"]
CauseStatus = Literal["identified", "consistent", "unexplained"]
"""
- `identified`: the faults fit the log, and their rivals do not. They make the same failure, or are seen to begin.
- `consistent`: the faults make the same failure, but there is no log to test them on, or rivals fit it as well.
- `unexplained`: no candidate cause accounts for the incident.
"""


class Expansion(Record):
    """The result of searching for the cause of one group of incidents."""

    at: datetime
    incidents: tuple[str, ...]
    modes: tuple[str, ...]
    checkpoint_sha256: str | None = None
    outcome: ExpansionOutcome
    """A `not_searched` result is shown, but never stored."""
    reason: str
    cause: CauseStatus | None = None
    """None if there was no search, and in the records of earlier releases. Neither counts as identified."""
    faults: tuple[str, ...] = ()
    """The names of the faults that make the failure. A parameter of the task goes by its own name."""
    fit: LogFit | None = None
    """What the first incident's log shows. None if there is no log."""
    merged_fits: tuple[LogFit, ...] = ()
    """The same for each further incident, without `ruled_out`."""
    caveats: tuple[str, ...] = ()
    """What limits the result, in whole sentences."""
    scenario: str | None = None
    conditions: str | None = None
    """The scenario's hash. It ties the incidents to the scenario under any name, until that tests something else."""
    reproduction: Reproduction | None = None
    rivals: tuple[str, ...] = ()
    """Other faults that the evidence does not rule out."""
    switched_off: tuple[str, ...] = ()
    """Faults that were left out of the scenario, because the failure did not need them."""
    episodes: int = 0


class Acceptance(Record):
    """A person's word that a scenario may cover incidents whose cause is not identified."""

    at: datetime
    by: str
    reason: str | None = None
    scenario: str
    conditions: str
    """The scenario's hash. The acceptance survives a new name, and ends when the scenario tests something else."""
    incidents: tuple[str, ...]


class ExpansionRecord(Record):
    """All the proposals, expansions and acceptances of a workspace."""

    proposals: tuple[Scenario, ...] = ()
    expansions: tuple[Expansion, ...] = ()
    """Oldest first."""
    acceptances: tuple[Acceptance, ...] = Field(default=(), exclude_if=operator.not_)
    """Oldest first."""

    def latest_by_incident(self) -> dict[str, Expansion]:
        """Return the latest expansion of each incident, by the incident's id."""
        return {incident: expansion for expansion in self.expansions for incident in expansion.incidents}

    def acceptances_in_force(self) -> dict[tuple[str, str], Acceptance]:
        """Return the acceptances by the scenario's hash and the incident's id.

        One lapses when a later search of the incident ends with another scenario, or with none.
        """
        latest_expansions = self.latest_by_incident()
        in_force = {}
        for acceptance in self.acceptances:
            for incident in acceptance.incidents:
                latest = latest_expansions.get(incident)
                if latest and (latest.conditions == acceptance.conditions or latest.at <= acceptance.at):
                    in_force[acceptance.conditions, incident] = acceptance
        return in_force


def read_expansions(workspace: WorkspaceFolder, needed: Collection[str] = ()) -> ExpansionRecord:
    """Read the workspace's proposals and expansions. `needed` is as `load_scenario_files` takes it."""
    expansions = _oldest_first(workspace)
    loaded = load_scenario_files(tasks_of(workspace), [workspace.proposals], needed, skipped=workspace.search_proposals)
    proposals = [scenario for _, scenario in loaded]
    acceptances = [Acceptance.read(path) for path in sorted(workspace.expansions.glob(f"{_ACCEPTANCES_FOLDER}/*.json"))]
    acceptances.sort(key=lambda acceptance: acceptance.at)
    return ExpansionRecord(proposals=tuple(proposals), expansions=tuple(expansions), acceptances=tuple(acceptances))


def latest_expansion(workspace: WorkspaceFolder, incident: str) -> Expansion | None:
    """Return what the latest search for an incident's cause found, if there has been one."""
    return ExpansionRecord(expansions=tuple(_oldest_first(workspace))).latest_by_incident().get(incident)


def _oldest_first(workspace: WorkspaceFolder) -> list[Expansion]:
    expansions = [Expansion.read(path) for path in sorted(workspace.expansions.glob("*.json"))]
    return sorted(expansions, key=lambda expansion: expansion.at)


def read_search_proposals(workspace: WorkspaceFolder, needed: Collection[str] = ()) -> list[Scenario]:
    """Read the proposals of `simgate search`, as scenarios that only inform. `read_expansions` leaves them out."""
    loaded = load_scenario_files(tasks_of(workspace), [workspace.search_proposals], needed)
    return [scenario.model_copy(update={"informs_only": True, "accept": None}) for _, scenario in loaded]


@dataclass(frozen=True)
class SavedFiles:
    """The files that were written for people to read."""

    scenario: Path | None = None
    plot: Path | None = None


def save_expansion(
    workspace: WorkspaceFolder, expansion: Expansion, scenarios: Sequence[Scenario], plot: bytes | None = None
) -> SavedFiles:
    """Save an expansion, and save its scenario and that scenario's neighbours as one file.

    `plot` is an SVG file. It goes beside the scenario, or beside the record if there is no new scenario.
    """
    record_path = workspace.expansions / _file_name(expansion)
    scenario_path = None
    if scenarios:
        folder = workspace.scenarios / ACCEPTED_FOLDER if workspace.settings.expand.accept else workspace.proposals
        scenario_path = folder / f"{scenarios[0].id}.yaml"
    plot_path = None
    if plot:
        plot_path = (scenario_path or record_path).with_suffix(_PLOT_SUFFIX)
        write_atomic(plot_path, plot)
    if scenario_path:
        _write_scenarios(scenario_path, scenarios, plot_path)
    expansion.write(record_path)
    return SavedFiles(scenario_path, plot_path)


def save_acceptance(workspace: WorkspaceFolder, acceptance: Acceptance) -> None:
    """Add an acceptance to the workspace's records."""
    acceptance.write(workspace.expansions / _ACCEPTANCES_FOLDER / _file_name(acceptance))


def _file_name(record: Expansion | Acceptance) -> str:
    digest = hash_value(record.model_dump(mode="json"))[:12]
    return f"{record.at:%Y-%m-%d}-{digest}.json"


def _write_scenarios(path: Path, scenarios: Sequence[Scenario], plot_path: Path | None) -> None:
    yaml_documents = []
    for scenario in scenarios:
        keys = scenario.model_dump(mode="json", exclude_defaults=True)
        yaml_documents.append(documents.dump({"format": 1} | keys))
    link = f"# The log is drawn over the simulation in {plot_path.name}\n" if plot_path else ""
    write_atomic(path, (link + "---\n".join(yaml_documents)).encode())


def accept_proposals(workspace: WorkspaceFolder, names: Sequence[str] | None) -> dict[str, Path]:
    """Move the named proposals into the library, or all of them if `names` is None.

    A proposal's neighbours share its file, so they move with it, as does its plot. Return each scenario's new path.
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
        is_from_search = source.is_relative_to(workspace.search_proposals)
        folder = workspace.search_proposals.name if is_from_search else ACCEPTED_FOLDER
        destinations[source] = workspace.scenarios / folder / source.name

    plots = {
        source.with_suffix(_PLOT_SUFFIX): target.with_suffix(_PLOT_SUFFIX)
        for source, target in destinations.items()
        if source.with_suffix(_PLOT_SUFFIX).is_file()
    }
    _move_files(destinations | plots)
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
