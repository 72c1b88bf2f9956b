"""Reach the verdict."""

from simgate.fleet.identify.pins import Fits, Pins
from simgate.fleet.records import TRIALS
from simgate.fleet.summary import Intake
from simgate.gate.decision import Evidence, Today, decide
from simgate.gate.history import History
from simgate.gate.leaks import MARKS, Training
from simgate.gate.soundness import Soundness
from simgate.gate.standard import Shipped, Standard
from simgate.gate.validity import Validity
from simgate.gate.waivers import Waivers
from simgate.hashing import hash_file
from simgate.policies.lineup import Lineups
from simgate.rollout.episodes import EPISODES
from simgate.rollout.runtime import Runtimes
from simgate.scenarios.suite import Suite
from simgate.workspace import Workspace


def run(workspace: Workspace) -> None:
    results = workspace.results
    lineups, suite, trials = Lineups.read(results.lineup), Suite.read(results.suite), TRIALS.read(results.trials)
    standard = Standard.of(
        suite, workspace.settings, trials, lineups.candidate.tasks, [one.task for one in lineups.tasks if one.baseline]
    )
    standard.write(results.standard)
    inputs = (
        results.code,
        results.sources,
        results.soundness,
        results.waivers,
        results.training,
        results.marks,
        results.lineup,
        results.suite,
        results.episodes,
        results.trials,
        results.incidents,
        results.intake,
        results.fits,
        results.pins,
        results.standard,
        results.validity,
    )
    evidence = Evidence(
        lineups=lineups,
        suite=suite,
        runtimes=Runtimes.read(results.runtime).tasks,
        episodes=EPISODES.read(results.episodes),
        trials=trials,
        intake=Intake.read(results.intake),
        fits=Fits.read(results.fits),
        pins=Pins.read(results.pins),
        standard=standard,
        shipped=Shipped.read(results.shipped),
        history=History.read(results.history),
        soundness=Soundness.read(results.soundness),
        waivers=Waivers.read(results.waivers),
        training=Training.read(results.training),
        marks=MARKS.read(results.marks),
        validity=Validity.read(results.validity),
        today=Today.read(results.today).date,
        sha256={workspace.label(path): hash_file(path) for path in inputs},
    )
    decide(evidence, workspace.settings.gate).write(results.decision)
