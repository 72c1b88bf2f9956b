"""Measure how well the simulator predicts the trials, and say where the two part."""

from simgate.experiments.gaps import Sources, with_gaps
from simgate.fleet.identify.pins import Fits, Pins, latest_fits
from simgate.fleet.records import FAILURES, INCIDENTS, TRIALS
from simgate.gate.pairing import correlate
from simgate.policies.lineup import Lineups
from simgate.rollout.episodes import EPISODES
from simgate.scenarios.suite import Suite
from simgate.tasks.registry import tasks_of
from simgate.workspace import Workspace


def run(workspace: Workspace) -> None:
    results, settings = workspace.results, workspace.settings
    found = Sources(
        suite=Suite.read(results.suite),
        episodes=EPISODES.read(results.episodes),
        trials=TRIALS.read(results.trials),
        failures=FAILURES.read(results.failures),
        incidents=INCIDENTS.read(results.incidents),
        robots=latest_fits(Fits.read(results.fits), Pins.read(results.pins)),
        settings=settings.gate,
        specs=tasks_of(workspace).specs,
    )
    lineups = Lineups.read(results.lineup).tasks
    validity = correlate(found.suite, lineups, found.episodes, found.trials, settings.correlation)
    with_gaps(validity, found).write(results.validity)
