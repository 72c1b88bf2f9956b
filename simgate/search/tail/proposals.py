"""Write each confirmed failure as a scenario, which waits for a person and until then bears on no decision."""

from collections.abc import Sequence
from pathlib import Path

from simgate.scenarios.fault_specs import FaultSpec, write_faults
from simgate.scenarios.library import load_scenario_files
from simgate.scenarios.schema import Scenario
from simgate.search.tail.space import kind_of
from simgate.system.text import slug
from simgate.tasks.registry import tasks_of
from simgate.tasks.spec import TaskSpec
from simgate.workspace import documents
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import write_atomic

_LONGEST_NAMES = 70
_HASH_LENGTH = 6


class ProposalWriter:
    """Writes the proposals of one search. Making one reads the workspace's scenarios, and raises if any is invalid."""

    def __init__(self, workspace: WorkspaceFolder, task: TaskSpec) -> None:
        self._workspace = workspace
        self._task = task
        self._existing = load_scenario_files(
            tasks_of(workspace), [workspace.scenarios, workspace.proposals], [task.name]
        )

    def propose(self, faults: Sequence[FaultSpec], description: str) -> tuple[str, Path]:
        """Return the id and the file of the scenario with these faults. It is written unless the workspace has it."""
        scenario = Scenario.of(self._task, id="search", description=description, faults=write_faults(faults))
        for path, existing in self._existing:
            if existing.conditions == scenario.conditions:
                return existing.id, path

        # An earlier proposal that a person has edited keeps its id, and this one gets a longer hash.
        taken = {existing.id for _, existing in self._existing}
        names = slug(" ".join(sorted(map(kind_of, faults))))[:_LONGEST_NAMES].strip("-") or "no-fault"
        ids = (f"search-{names}-{scenario.conditions[:length]}" for length in range(_HASH_LENGTH, 64))
        scenario_id = next(candidate for candidate in ids if candidate not in taken)

        keys = scenario.model_dump(mode="json", exclude_defaults=True) | {"id": scenario_id}
        path = self._workspace.search_proposals / f"{scenario_id}.yaml"
        write_atomic(path, documents.dump({"format": 1} | keys).encode())
        return scenario_id, path
