"""Measure how well the simulator predicts the trials, and say where the two disagree."""

from simgate.fleet.records import FAILURES, INCIDENTS, TRIALS
from simgate.gate.validity.gaps import GapEvidence, with_gap_rankings
from simgate.gate.validity.pairing import correlate
from simgate.identification.pins import LatestFits, PinnedFits, latest_fits
from simgate.policies.lineup import Lineups
from simgate.rollout.table import EPISODES
from simgate.scenarios.suite import Suite
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import WorkspaceFolder


def run(workspace: WorkspaceFolder) -> None:
    """Compare the episodes with the real trials, and write validity.json."""
    results = workspace.results
    settings = workspace.settings
    evidence = GapEvidence(
        suite=Suite.read(results.suite),
        episodes=EPISODES.read(results.episodes),
        trials=TRIALS.read(results.trials),
        failures=FAILURES.read(results.failures),
        incidents=INCIDENTS.read(results.incidents),
        robots=latest_fits(LatestFits.read(results.fits), PinnedFits.read(results.pins)),
        settings=settings.gate,
        specs=tasks_of(workspace).specs,
    )
    lineups = Lineups.read(results.lineup).tasks
    validity = correlate(evidence.suite, lineups, evidence.episodes, evidence.trials, settings)
    with_gap_rankings(validity, evidence).write(results.validity)
