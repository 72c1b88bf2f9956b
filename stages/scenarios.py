"""Join the library, the proposals and the provisional scenarios into the suite."""

from functools import partial

from simgate.fleet.records import INCIDENTS
from simgate.identification.pins import PinnedFits, fleet_range
from simgate.policies.lineup import Lineups
from simgate.scenarios.expansions import ExpansionRecord
from simgate.scenarios.hazards import HazardRegister
from simgate.scenarios.library import load_library
from simgate.scenarios.suite import PromotedScenarios, build_suite
from simgate.search.curves import check_curves
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import WorkspaceFolder


def run(workspace: WorkspaceFolder) -> None:
    results = workspace.results
    tasks = Lineups.read(results.lineup).candidate.tasks
    suite = build_suite(
        tasks_of(workspace).specs,
        load_library(workspace, tasks),
        INCIDENTS.read(results.incidents),
        tasks,
        PromotedScenarios.read(results.earned).conditions,
        workspace.settings.suite,
        partial(fleet_range, PinnedFits.read(results.pins)),
        ExpansionRecord.read(results.growth),
        HazardRegister.read(results.hazards).hazards,
        workspace.settings.cell.keep_out.values(),
    )
    check_curves(suite.hazards, [entry.scenario for entry in suite.entries], workspace)
    suite.write(results.suite)
