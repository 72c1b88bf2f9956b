"""Take in what is new in the inbox, and hand on the fleet's whole record."""

from simgate.fleet.intake import take_in
from simgate.fleet.mapping import MappingRules
from simgate.fleet.records import INCIDENTS, TRIALS
from simgate.fleet.summary import summarise
from simgate.policies.checkpoints import Lineup
from simgate.workspace import Workspace


def run(workspace: Workspace) -> None:
    results = workspace.results
    checkpoints = Lineup.read(results.lineup).checkpoints
    taken = take_in(workspace, [workspace.inbox], MappingRules(workspace.mappings).for_file, checkpoints, retry=False)
    INCIDENTS.write(taken.store.incidents(), results.incidents)
    TRIALS.write(taken.store.trials(), results.trials)
    summarise(taken, checkpoints).write(results.intake)
