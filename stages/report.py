"""Write the page that people read."""

from simgate.fleet.identify.pins import Fits, Pins
from simgate.fleet.records import INCIDENTS
from simgate.fleet.summary import Intake
from simgate.gate.decision import Decision
from simgate.gate.history import History
from simgate.gate.validity import Validity
from simgate.policies.lineup import Lineups
from simgate.report.page import Contents, render
from simgate.rollout.episodes import EPISODES
from simgate.scenarios.suite import Suite
from simgate.storage import write_atomic
from simgate.workspace import Workspace


def run(workspace: Workspace) -> None:
    results = workspace.results
    contents = Contents(
        decision=Decision.read(results.decision),
        lineups=Lineups.read(results.lineup),
        suite=Suite.read(results.suite),
        episodes=EPISODES.read(results.episodes),
        incidents=INCIDENTS.read(results.incidents),
        intake=Intake.read(results.intake),
        fits=Fits.read(results.fits),
        pins=Pins.read(results.pins),
        history=History.read(results.history),
        validity=Validity.read(results.validity),
    )
    write_atomic(results.report, render(contents).encode())
