"""Join the library, the proposals and the provisional scenarios into the suite."""

from functools import partial

from simgate.fleet.records import INCIDENTS
from simgate.identification.pins import PinnedFits, fleet_range
from simgate.policies.lineup import Lineups
from simgate.scenarios.expansions import ExpansionRecord
from simgate.scenarios.hazards import HazardRegister
from simgate.scenarios.library import load_library
from simgate.scenarios.mild_faults import read_declared_causes
from simgate.scenarios.suite import PromotedScenarios, build_suite
from simgate.search.curves import check_curves
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import WorkspaceFolder


def run(workspace: WorkspaceFolder) -> None:
    """Build the suite for the candidate's tasks, check the curves that its hazards ask for, and write suite.json."""
    results = workspace.results
    settings = workspace.settings
    tasks = Lineups.read(results.lineup).candidate.tasks
    specs = tasks_of(workspace).specs
    library = load_library(workspace, tasks)
    incidents = INCIDENTS.read(results.incidents)
    promoted = PromotedScenarios.read(results.promoted).conditions
    measured_range = partial(fleet_range, PinnedFits.read(results.pins))
    expansions = ExpansionRecord.read(results.expansions)
    hazards = HazardRegister.read(results.hazards).hazards
    zones = settings.cell.keep_out.values()
    declared_causes = partial(read_declared_causes, workspace)

    suite = build_suite(
        specs,
        library,
        incidents,
        tasks,
        promoted,
        settings.suite,
        measured_range,
        expansions,
        hazards,
        zones,
        declared_causes,
    )
    scenarios = [entry.scenario for entry in suite.entries]
    check_curves(suite.hazards, scenarios, workspace)
    suite.write(results.suite)
