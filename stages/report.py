"""Write the report, the safety case, and the summaries for a pull request and for CI."""

from simgate.errors import SimgateError
from simgate.experiments.curves import Curves
from simgate.fleet.identify.pins import Fits, Pins
from simgate.fleet.records import INCIDENTS, TRIALS
from simgate.fleet.summary import Intake
from simgate.gate.decision import Decision
from simgate.gate.history import History
from simgate.gate.standard import Standard
from simgate.gate.validity import Validity
from simgate.policies.lineup import Lineups
from simgate.report.case import build_case
from simgate.report.changes import Changes
from simgate.report.contents import RECENT, Before, Contents
from simgate.report.page import render, render_case
from simgate.report.replays import Replays
from simgate.report.summary import as_junit, as_markdown
from simgate.rollout.episodes import EPISODES
from simgate.scenarios.suite import Suite
from simgate.storage import write_atomic
from simgate.tasks.registry import tasks_of
from simgate.terminal import note
from simgate.workspace import Results, Workspace


def run(workspace: Workspace) -> None:
    results = workspace.results
    decision, history = Decision.read(results.decision), History.read(results.history)
    contents = Contents(
        decision=decision,
        lineups=Lineups.read(results.lineup),
        specs=tasks_of(workspace).specs,
        suite=Suite.read(results.suite),
        standard=Standard.read(results.standard),
        episodes=EPISODES.read(results.episodes),
        trials=TRIALS.read(results.trials),
        incidents=INCIDENTS.read(results.incidents),
        intake=Intake.read(results.intake),
        fits=Fits.read(results.fits),
        pins=Pins.read(results.pins),
        history=history,
        validity=Validity.read(results.validity),
        before=_before(workspace, history.before(decision.evidence, decision.candidate.tasks)),
        curves=Curves.read(results.curves).curves,
        replays=Replays.read(results.replays).replays,
    )
    case, changes = build_case(contents), Changes.of(contents)
    case.write(results.case)
    write_atomic(results.case_page, render_case(case).encode())
    write_atomic(results.report, render(contents, case, changes).encode())
    write_atomic(results.summary, as_markdown(decision, changes, contents.replays).encode())
    write_atomic(results.junit, as_junit(decision))


def _before(workspace: Workspace, history: History) -> Before | None:
    if not (recent := [Results(workspace.decisions / one.id) for one in history.decisions[-RECENT:]]):
        return None
    try:
        decisions = [Decision.read(files.decision) for files in recent]
        return Before(decisions, Standard.read(recent[-1].standard), Intake.read(recent[-1].intake))
    except SimgateError as error:
        note(f"The report leaves out what has changed. {error}")
        return None
