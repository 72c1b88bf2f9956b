"""The safety case: the argument from the claim to each hazard, its scenarios and their evidence, and the gaps in it.

The page and safety-case.json call a gap a "hole".
"""

import operator
from collections.abc import Iterator
from datetime import date
from typing import get_args

import polars as pl
from pydantic import Field

from simgate.gate.checks.check import Check, Status, Verdict, checks_by_scenario, status_rank
from simgate.gate.checks.hazards import HazardCoverage
from simgate.gate.circumstances import TRIAL_KINDS
from simgate.gate.rates import Rate
from simgate.gate.risks import RiskEstimate
from simgate.gate.trial_series import is_fresh, usable_trials
from simgate.gate.validity.records import Level
from simgate.policies.lineup import Lineup
from simgate.report.contents import ReportContents
from simgate.scenarios.hazards import Hazard, Severity
from simgate.scenarios.suite import SuiteEntry
from simgate.search.curves import HazardCurve
from simgate.system.text import count, short_list
from simgate.workspace.storage import Record, RecordPart

NOTICE = (
    "This document supports the team's own risk assessment. It certifies nothing, "
    "and claims conformity with no standard."
)
_SCENARIOS_NAMED = 12
_INCIDENTS_NAMED = 4
_GAP_KINDS = {
    "register": "unknown hazard",
    "weakened": "weakened suite",
    "ledger": "damaged ledger",
    "override": "override",
    "training": "training data",
    "revoked": "revoked approval",
    "imported": "imported episodes",
    "unverified": "unverified checkpoint",
    "reproduction": "incident not reproduced",
    "unconfirmed": "unconfirmed scenario",
    "cause": "cause not identified",
    "quarantine": "unread data",
    "inbox": "unread data",
    "unread": "unread data",
    "unattributed": "unread data",
    "library": "unread data",
    "earlier": "earlier bad news",
    "twin": "earlier bad news",
    "harm": "harm in a trial",
    "repeats": "episodes that do not repeat",
    "idle": "scenario that measures nothing",
    "identical": "scenario that measures nothing",
    "unmeasured": "limit not applied",
    "dismissed": "unread data",
    "drift": "robot has drifted",
    "range": "fleet outside the scenarios",
    "probe": "probe",
}
"""By kind of check: the kind of gap that it leaves in the argument, unless it passes."""


class ScenarioEvidence(RecordPart):
    """One scenario of a hazard, with its results in simulation and the real evidence behind it."""

    scenario: str
    description: str
    faults: str
    flaw: str | None
    """Why the scenario does not cover the hazard, or None if it does."""
    status: Status
    success: Check | None
    violations: Check | None
    stratum: str | None
    """The stratum of trials that the scenario mirrors."""
    trials: Rate | None
    """Success in the candidate's real, held-out and recent trials of that stratum."""
    scored_trials: int
    """The number of those trials that have only scores."""
    incidents: tuple[str, ...]
    """The real incidents that the scenario was shown to reproduce."""

    @property
    def is_real(self) -> bool:
        """Whether a real trial or a real incident stands behind the scenario."""
        return bool(self.trials or self.scored_trials or self.incidents)


class HazardArgument(RecordPart):
    """The argument for one hazard on one task: the gate's result for it, and its scenarios, the gravest first."""

    hazard: Hazard
    task: str
    covered: bool
    status: Status
    reason: str
    scenarios: tuple[ScenarioEvidence, ...]
    curves: tuple[HazardCurve, ...]


class RareFailureEvidence(RecordPart):
    """An estimate by `simgate risk`, with the gate's check on it."""

    path: str
    estimate: RiskEstimate
    check: Check
    is_stale: bool
    hazards: tuple[str, ...]
    """Those that its scenario names."""


class ArgumentGap(RecordPart):
    """A place where the evidence does not support the claim."""

    kind: str
    text: str
    subjects: tuple[str, ...] = ()


class SafetyCase(Record):
    """The safety case for one decision, as it is stored in safety-case.json."""

    notice: str = NOTICE
    decision: str
    date: date
    verdict: Verdict
    demonstration: bool
    candidate: str
    sha256: str
    claim: str
    confidence: float
    levels: dict[str, Level]
    """The simulator's level on each task."""
    arguments: tuple[HazardArgument, ...]
    """The most severe hazard comes first."""
    rare_failures: tuple[RareFailureEvidence, ...] = Field(default=(), exclude_if=operator.not_)
    """The gravest comes first."""
    holes: tuple[ArgumentGap, ...]
    trials: tuple[Check, ...]
    inputs: dict[str, str]


def build_case(contents: ReportContents) -> SafetyCase:
    """Arrange a decision's checks and evidence by hazard, and list the gaps. Nothing is judged anew."""
    decision = contents.decision
    candidate = decision.candidate
    arguments: list[HazardArgument] = []
    for lineup in contents.lineups.tasks:
        arguments += _hazard_arguments(contents, lineup)
    arguments.sort(key=_severest_first)

    gaps = (
        *_hazard_gaps(contents, arguments),
        *_simulator_gaps(contents),
        *_scenario_gaps(contents, arguments),
        *_curve_gaps(arguments),
        *_incident_gaps(contents),
        *_check_gaps(contents),
    )
    trial_checks = [check for check in decision.checks if check.kind in TRIAL_KINDS]
    claim = (
        f"On {short_list(candidate.tasks)}, {candidate.name} meets the team's criteria for each hazard in its register."
    )
    return SafetyCase(
        decision=decision.id,
        date=decision.date,
        verdict=decision.verdict,
        demonstration=decision.demonstration,
        candidate=candidate.name,
        sha256=candidate.sha256,
        claim=claim,
        confidence=decision.settings.confidence,
        levels={task: contents.validity.of_task(task).level for task in candidate.tasks},
        arguments=tuple(arguments),
        rare_failures=tuple(_rare_failures(contents)),
        holes=gaps,
        trials=tuple(sorted(trial_checks, key=lambda check: check.name)),
        inputs=dict(decision.inputs),
    )


def _severest_first(argument: HazardArgument) -> tuple[int, int]:
    severity = get_args(Severity).index(argument.hazard.severity)
    return -severity, status_rank(argument.status)


def _hazard_arguments(contents: ReportContents, lineup: Lineup) -> Iterator[HazardArgument]:
    """Yield the argument for each hazard of one task."""
    decision = contents.decision
    settings = decision.settings
    task = lineup.task
    sha256 = lineup.candidate.sha256
    checks = [check for check in decision.checks if check.task == task]
    scenario_checks = checks_by_scenario(checks, task)
    episodes = contents.episodes.filter(task=task, use="gate", checkpoint_sha256=sha256)
    coverage = HazardCoverage(contents.suite, task, checks, episodes, decision.runtimes[task], settings)
    real_trials = usable_trials(contents.trials, task).filter(
        is_fresh(decision.date, settings.trials), origin="real", checkpoint_sha256=sha256
    )
    real_incidents = set(contents.incidents.filter(origin="real")["id"])

    def evidence_of(hazard: Hazard, entry: SuiteEntry) -> ScenarioEvidence:
        scenario = entry.scenario
        gravest_first = sorted(scenario_checks[scenario.id], key=lambda check: status_rank(check.status))
        by_kind = {check.kind: check for check in reversed(gravest_first)}  # The gravest of each kind stays.
        # `success` is null for a trial that has only scores, and `count` leaves those out.
        success = real_trials.filter(stratum=scenario.mirrors or "")["success"]
        trial_rate = Rate.of(int(success.sum()), success.count(), settings.confidence) if success.count() else None
        return ScenarioEvidence(
            scenario=scenario.id,
            description=scenario.description,
            faults="; ".join(map(str, scenario.fault_specs)),
            flaw=coverage.why_not_covered(hazard, entry),
            status=gravest_first[0].status,
            success=by_kind.get("success") or by_kind.get("incident") or by_kind.get("inform"),
            violations=by_kind.get("violations"),
            stratum=scenario.mirrors,
            trials=trial_rate,
            scored_trials=success.null_count(),
            incidents=tuple(incident for incident in entry.confirmed if incident in real_incidents),
        )

    for hazard in contents.suite.hazards:
        if not hazard.applies_to(task):
            continue
        [hazard_check] = [check for check in checks if check.kind == "hazard" and check.subject == hazard.id]
        scenarios = [evidence_of(hazard, entry) for entry in contents.suite.of_hazard(hazard, task)]
        scenarios.sort(key=lambda evidence: status_rank(evidence.status))
        yield HazardArgument(
            hazard=hazard,
            task=task,
            covered=bool(hazard_check.numbers["scenarios"]),
            status=hazard_check.status,
            reason=hazard_check.reason,
            scenarios=tuple(scenarios),
            curves=tuple(curve for curve in contents.curves if curve.hazard == hazard.id and curve.task == task),
        )


def _rare_failures(contents: ReportContents) -> Iterator[RareFailureEvidence]:
    """Yield the estimates that can be read. One whose scenario the suite does not have counts as stale."""
    stored_by_id = {stored.id: stored for stored in contents.risks}
    hazards = {entry.scenario.id: entry.scenario.hazards for entry in contents.suite.entries}
    for check in contents.decision.checks:
        if check.kind != "risk":
            continue
        stored = stored_by_id[check.subject.rpartition("/")[2]]
        if stored.estimate:
            yield RareFailureEvidence(
                path=stored.path,
                estimate=stored.estimate,
                check=check,
                is_stale=bool(check.numbers.get("stale", True)),
                hazards=hazards.get(check.scenario, ()),
            )


def _hazard_gaps(contents: ReportContents, arguments: list[HazardArgument]) -> Iterator[ArgumentGap]:
    """Yield the gaps at the top of the argument: no real trial, no hazard, or a hazard that does not pass."""
    decision = contents.decision
    if decision.demonstration:
        text = "The trials are synthetic, so nothing here rests on a real one."
        yield ArgumentGap(kind="synthetic trials", text=text)

    tasks_with_hazards = {argument.task for argument in arguments}
    for task in sorted(set(decision.candidate.tasks) - tasks_with_hazards):
        text = f"The register has no hazard for {task}, so there is nothing to argue from. Write hazards.yaml."
        yield ArgumentGap(kind="no hazard", text=text, subjects=(task,))

    for argument in arguments:
        if argument.status != "pass":
            kind = "criteria not met" if argument.covered else "hazard with no scenario"
            yield ArgumentGap(kind=kind, text=argument.reason, subjects=(argument.hazard.id,))


def _simulator_gaps(contents: ReportContents) -> Iterator[ArgumentGap]:
    """Yield the tasks and families whose simulator is not validated, and the tasks that rest on it alone."""
    decision = contents.decision
    tasks_by_scope: dict[str, list[str]] = {}
    for task in decision.candidate.tasks:
        tasks_by_scope.setdefault(decision.settings.family_of(task) or task, []).append(task)
    for scope, tasks in tasks_by_scope.items():
        validity = contents.validity.of_task(tasks[0])  # The tasks of a family share its level.
        if validity.level != "gate":
            kind = "simulator is a smoke test" if validity.level == "smoke-test" else "simulator not validated"
            text = f"For {scope} the simulator's level is {validity.level}: {validity.reason}."
            yield ArgumentGap(kind=kind, text=text, subjects=tuple(tasks))
    for check in decision.checks:
        if check.kind == "basis":
            yield ArgumentGap(kind="task with no real bound", text=check.reason, subjects=check.members)


def _scenario_gaps(contents: ReportContents, arguments: list[HazardArgument]) -> Iterator[ArgumentGap]:
    """Yield the scenarios that have no real evidence, and those that show harm but belong to no hazard."""
    in_argument = [evidence for argument in arguments for evidence in argument.scenarios]
    simulated_only = sorted({evidence.scenario for evidence in in_argument if not evidence.is_real})
    if simulated_only:
        scenarios = count(len(simulated_only), "scenario")
        names = short_list(simulated_only, _SCENARIOS_NAMED)
        text = f"No real trial or reproduced real incident stands behind {scenarios}: {names}."
        yield ArgumentGap(kind="scenario with no real evidence", text=text, subjects=tuple(simulated_only))

    showing_harm = _scenarios_showing_harm(contents, tasks={argument.task for argument in arguments})
    without_hazard = sorted(showing_harm - {evidence.scenario for evidence in in_argument})
    if without_hazard:
        names = short_list(without_hazard, _SCENARIOS_NAMED)
        text = f"No hazard has {names}, where the candidate had a violation or an incident is reproduced."
        yield ArgumentGap(kind="scenario with no hazard", text=text, subjects=tuple(without_hazard))


def _scenarios_showing_harm(contents: ReportContents, tasks: set[str]) -> set[str]:
    """Return the scenarios in which the candidate had a violation, and the library's that reproduce an incident."""
    with_violation = set()
    for check in contents.decision.checks:
        if check.kind == "violations" and check.rate and check.rate.events:
            with_violation.add(check.subject)
    scenario_ids = set()
    for task in tasks:
        for entry in contents.suite.of_task(task):
            reproduces_incident = entry.confirmed and entry.origin == "library"
            if entry.scenario.id in with_violation or reproduces_incident:
                scenario_ids.add(entry.scenario.id)
    return scenario_ids


def _curve_gaps(arguments: list[HazardArgument]) -> Iterator[ArgumentGap]:
    for argument in arguments:
        for curve in argument.curves:
            if curve.finding in ("harms", "unclear"):
                kind = "harm under a stronger fault" if curve.finding == "harms" else "curve unclear"
                text = f"{curve.hazard}, by {curve.label}. {curve.reason}"
                yield ArgumentGap(kind=kind, text=text, subjects=(curve.hazard,))


def _incident_gaps(contents: ReportContents) -> Iterator[ArgumentGap]:
    """Yield the open incidents by how well a scenario covers them, and then those that a person signed away."""
    tasks = contents.decision.candidate.tasks
    entries = [entry for entry in contents.suite.entries if entry.scenario.task in tasks]
    covered = {incident for entry in entries for incident in entry.covered_incidents}
    with_thresholds = {
        incident for entry in entries if entry.role == "thresholds" for incident in entry.covered_incidents
    }
    only_watched = covered - with_thresholds

    incidents = contents.incidents.filter(pl.col("task").is_null() | pl.col("task").is_in(tasks))
    open_ids = incidents.filter(pl.col("closed").is_null())["id"].to_list()
    open_by_cover = {
        "no scenario": [incident for incident in open_ids if incident not in covered],
        "a scenario that has no thresholds yet": [incident for incident in open_ids if incident in only_watched],
        "a scenario that has thresholds": [incident for incident in open_ids if incident in with_thresholds],
    }
    for cover, ids in open_by_cover.items():
        if ids:
            text = f"{count(len(ids), 'open incident')} with {cover}: {short_list(ids, _INCIDENTS_NAMED)}."
            yield ArgumentGap(kind="open incident", text=text, subjects=tuple(ids))

    for waiver in contents.ingest_summary.waived:
        text = f"{waiver.incident} had to be fixed, and was closed or marked down ({waiver.how})."
        yield ArgumentGap(kind="incident closed by waiver", text=text, subjects=(waiver.incident,))

    accounted_for = with_thresholds | {waiver.incident for waiver in contents.ingest_summary.waived}
    closed_ids = [incident for incident in incidents.drop_nulls("closed")["id"] if incident not in accounted_for]
    if closed_ids:
        closed = count(len(closed_ids), "incident")
        names = short_list(closed_ids, _INCIDENTS_NAMED)
        text = f"A person closed {closed} that no scenario with thresholds covers: {names}."
        yield ArgumentGap(kind="incident closed by waiver", text=text, subjects=tuple(closed_ids))


def _check_gaps(contents: ReportContents) -> Iterator[ArgumentGap]:
    for check in contents.decision.checks:
        if check.kind in _GAP_KINDS and check.status != "pass":
            text = check.reason.replace("`", "")
            yield ArgumentGap(kind=_GAP_KINDS[check.kind], text=text, subjects=(check.name,))
        elif check.kind == "risk" and check.status != "info":
            yield ArgumentGap(kind="rare failure", text=check.reason.replace("`", ""), subjects=(check.name,))
