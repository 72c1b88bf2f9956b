"""Join the library, the proposals and the provisional scenarios into the suite."""

from functools import partial

from simgate.experiments.curves import check_curves
from simgate.fleet.identify.pins import Pins, fleet_range
from simgate.fleet.records import INCIDENTS
from simgate.policies.lineup import Lineups
from simgate.scenarios.expansions import Growth
from simgate.scenarios.hazards import Register
from simgate.scenarios.library import load_library
from simgate.scenarios.suite import Earned, build_suite
from simgate.tasks.registry import tasks_of
from simgate.workspace import Workspace


def run(workspace: Workspace) -> None:
    results = workspace.results
    tasks = Lineups.read(results.lineup).candidate.tasks
    suite = build_suite(
        tasks_of(workspace).specs,
        load_library(workspace, tasks),
        INCIDENTS.read(results.incidents),
        tasks,
        Earned.read(results.earned).conditions,
        workspace.settings.suite,
        partial(fleet_range, Pins.read(results.pins)),
        Growth.read(results.growth),
        Register.read(results.hazards).hazards,
        workspace.settings.cell.keep_out.values(),
    )
    check_curves(suite.hazards, [entry.scenario for entry in suite.entries], workspace)
    suite.write(results.suite)
