"""Take in what is new in the inbox, and hand on the fleet's whole record."""

from simgate.fleet.ingest import take_in
from simgate.fleet.logs.latest_motion import MOTION, LatestMotion
from simgate.fleet.mapping import MappingRules
from simgate.fleet.records import FAILURES, INCIDENTS, TRIALS
from simgate.fleet.summary import summarise
from simgate.fleet.triage.view import failure_modes, standing_incidents
from simgate.policies.lineup import Lineups
from simgate.system.terminal import progress_bar
from simgate.workspace.folder import WorkspaceFolder


def run(workspace: WorkspaceFolder) -> None:
    results, rules = workspace.results, MappingRules(workspace.mappings)
    lineup = Lineups.read(results.lineup)
    with progress_bar("files", after_s=2.0) as on_progress:
        taken = take_in(workspace, [workspace.inbox], rules.for_file, lineup.checkpoints, False, on_progress)
    incidents = standing_incidents(workspace, taken.store, lineup.baseline.name if lineup.baseline else None)
    INCIDENTS.write(incidents, results.incidents)
    TRIALS.write(trials := taken.store.trials(), results.trials)
    FAILURES.write(failure_modes(workspace, trials), results.failures)
    MOTION.write(LatestMotion(workspace.motion).table(), results.motion)
    summarise(workspace, taken, incidents, lineup.checkpoints).write(results.intake)
