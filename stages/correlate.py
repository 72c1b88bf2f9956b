"""Measure how well the simulator predicts the trials."""

from simgate.fleet.records import TRIALS
from simgate.gate.pairing import correlate
from simgate.policies.lineup import Lineups
from simgate.rollout.episodes import EPISODES
from simgate.scenarios.suite import Suite
from simgate.workspace import Workspace


def run(workspace: Workspace) -> None:
    results = workspace.results
    validity = correlate(
        Suite.read(results.suite),
        Lineups.read(results.lineup).tasks,
        EPISODES.read(results.episodes),
        TRIALS.read(results.trials),
        workspace.settings.correlation,
    )
    validity.write(results.validity)
