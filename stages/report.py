"""Write the report, the safety case, and the summaries for a pull request and for CI."""

from simgate.errors import SimgateError
from simgate.fleet.records import INCIDENTS, TRIALS
from simgate.fleet.summary import IngestSummary
from simgate.gate.criteria import AcceptanceCriteria
from simgate.gate.decision import Decision
from simgate.gate.history import History
from simgate.gate.risks import RiskEstimates
from simgate.gate.validity.records import Validity
from simgate.identification.pins import LatestFits, PinnedFits
from simgate.policies.lineup import Lineups
from simgate.report.changes import DecisionChanges
from simgate.report.contents import TREND_DECISIONS, ReportContents, TaskHistory
from simgate.report.page import render_case, render_report
from simgate.report.replays import Replays
from simgate.report.safety_case import build_case
from simgate.report.summary import as_junit, as_markdown
from simgate.rollout.table import EPISODES
from simgate.scenarios.suite import Suite
from simgate.search.curves import HazardCurves
from simgate.search.tail.records import Searches
from simgate.system.terminal import note
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import ResultPaths, WorkspaceFolder
from simgate.workspace.storage import write_atomic


def run(workspace: WorkspaceFolder) -> None:
    """Read what the earlier stages wrote, and render it as HTML, JSON, Markdown and JUnit XML."""
    results = workspace.results
    decision = Decision.read(results.decision)
    history = History.read(results.history)
    contents = ReportContents(
        decision=decision,
        lineups=Lineups.read(results.lineup),
        specs=tasks_of(workspace).specs,
        suite=Suite.read(results.suite),
        criteria=AcceptanceCriteria.read(results.criteria),
        episodes=EPISODES.read(results.episodes),
        trials=TRIALS.read(results.trials),
        incidents=INCIDENTS.read(results.incidents),
        ingest_summary=IngestSummary.read(results.ingest_summary),
        fits=LatestFits.read(results.fits),
        pins=PinnedFits.read(results.pins),
        history=history,
        validity=Validity.read(results.validity),
        task_history=_read_recent_decisions(workspace, history.before(decision.evidence, decision.candidate.tasks)),
        curves=HazardCurves.read(results.curves).curves,
        replays=Replays.read(results.replays).replays,
        searches=Searches.read(results.searches),
        risks=RiskEstimates.read(results.risks).stored,
    )
    case = build_case(contents)
    changes = DecisionChanges.of(contents)

    case.write(results.safety_case)
    write_atomic(results.safety_case_page, render_case(case).encode())
    write_atomic(results.report, render_report(contents, case, changes).encode())
    write_atomic(results.summary, as_markdown(decision, changes, contents.replays).encode())
    write_atomic(results.junit, as_junit(decision))


def _read_recent_decisions(workspace: WorkspaceFolder, history: History) -> TaskHistory | None:
    """Return the last few decisions of the history, or None if there are none or they cannot be read."""
    recent = [ResultPaths(workspace.decisions / entry.id) for entry in history.decisions[-TREND_DECISIONS:]]
    if not recent:
        return None
    try:
        decisions = [Decision.read(paths.decision) for paths in recent]
        criteria = AcceptanceCriteria.read(recent[-1].criteria)
        ingest_summary = IngestSummary.read(recent[-1].ingest_summary)
        return TaskHistory(decisions, criteria, ingest_summary)
    except SimgateError as error:
        note(f"The report leaves out what has changed. {error}")
        return None
