"""Ingest what is new in the inbox, and hand on the fleet's whole record."""

from simgate.fleet.ingest import ingest_files
from simgate.fleet.logs.latest_motion import MOTION, LatestMotion
from simgate.fleet.mapping import MappingRules
from simgate.fleet.records import FAILURES, INCIDENTS, TRIALS
from simgate.fleet.summary import summarise_ingest
from simgate.fleet.triage.view import failure_modes, triaged_incidents
from simgate.policies.lineup import Lineups
from simgate.system.terminal import progress_bar
from simgate.workspace.folder import WorkspaceFolder


def run(workspace: WorkspaceFolder) -> None:
    """Read the inbox, then write the tables of incidents, trials, failures and motion, and a summary."""
    results = workspace.results
    mappings = MappingRules(workspace.mappings)
    lineups = Lineups.read(results.lineup)
    with progress_bar("files", after_s=2.0) as on_progress:
        ingested = ingest_files(
            workspace, [workspace.inbox], mappings.for_file, lineups.checkpoints, retry=False, on_progress=on_progress
        )

    baseline_name = lineups.baseline.name if lineups.baseline else None
    incidents = triaged_incidents(workspace, ingested.store, baseline_name)
    INCIDENTS.write(incidents, results.incidents)

    trials = ingested.store.trials()
    TRIALS.write(trials, results.trials)
    FAILURES.write(failure_modes(workspace, trials), results.failures)

    MOTION.write(LatestMotion(workspace.motion).table(), results.motion)
    summarise_ingest(workspace, ingested, incidents, lineups.checkpoints).write(results.ingest_summary)
