"""The safety case: from the claim to each hazard, its scenarios and their evidence, and the holes in that."""

from collections.abc import Iterator
from datetime import date
from typing import get_args

import polars as pl

from simgate.gate.checks.check import Check, Status, Verdict, by_scenario, gravest
from simgate.gate.checks.hazards import HazardCoverage
from simgate.gate.rates import Rate
from simgate.gate.trial_series import is_fresh, usable_trials
from simgate.gate.validity.records import Level
from simgate.policies.lineup import Lineup
from simgate.report.contents import ReportContents
from simgate.scenarios.hazards import Hazard, Severity
from simgate.scenarios.suite import SuiteEntry
from simgate.search.curves import HazardCurve
from simgate.system.text import count, some
from simgate.workspace.storage import Record, RecordPart

NOTICE = (
    "This document supports the team's own risk assessment. It certifies nothing, "
    "and claims conformity with no standard."
)
_HOLES = {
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
"""By kind of check: what it is called as a hole, unless it passes."""


class ScenarioEvidence(RecordPart):
    """A scenario of a hazard, with its evidence."""

    scenario: str
    description: str
    faults: str
    flaw: str | None
    """Why it does not cover the hazard."""
    status: Status
    success: Check | None
    violations: Check | None
    stratum: str | None
    trials: Rate | None
    """Success in the candidate's real, held-out and recent trials of that stratum."""
    scored_trials: int
    """Those of them that have only scores."""
    incidents: tuple[str, ...]
    """The real ones that it was shown to reproduce."""

    @property
    def is_real(self) -> bool:
        return bool(self.trials or self.scored_trials or self.incidents)


class HazardArgument(RecordPart):
    hazard: Hazard
    task: str
    covered: bool
    status: Status
    reason: str
    scenarios: tuple[ScenarioEvidence, ...]
    curves: tuple[HazardCurve, ...]


class ArgumentGap(RecordPart):
    kind: str
    text: str
    subjects: tuple[str, ...] = ()


class SafetyCase(Record):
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
    """By task: the simulator's."""
    arguments: tuple[HazardArgument, ...]
    """The gravest hazard first."""
    holes: tuple[ArgumentGap, ...]
    trials: tuple[Check, ...]
    inputs: dict[str, str]


def build_case(contents: ReportContents) -> SafetyCase:
    decision, candidate = contents.decision, contents.decision.candidate
    arguments = [one for lineup in contents.lineups.tasks for one in _arguments(contents, lineup)]
    arguments.sort(key=lambda one: (-get_args(Severity).index(one.hazard.severity), gravest(one.status)))
    return SafetyCase(
        **decision.model_dump(include={"date", "verdict", "demonstration", "inputs"}),
        decision=decision.id,
        candidate=candidate.name,
        sha256=candidate.sha256,
        claim=(
            f"On {some(candidate.tasks)}, {candidate.name} meets the team's criteria for each hazard in its register."
        ),
        confidence=decision.settings.confidence,
        levels={task: contents.validity.of_task(task).level for task in candidate.tasks},
        arguments=tuple(arguments),
        holes=(*_argument_holes(contents, arguments), *_incident_holes(contents), *_check_holes(contents)),
        trials=tuple(
            sorted((check for check in decision.checks if check.kind in ("trials", "score")), key=lambda c: c.name)
        ),
    )


def _arguments(contents: ReportContents, lineup: Lineup) -> Iterator[HazardArgument]:
    decision, task, sha256 = contents.decision, lineup.task, lineup.candidate.sha256
    checks, settings = [check for check in decision.checks if check.task == task], decision.settings
    own = contents.episodes.filter(task=task, use="gate", checkpoint_sha256=sha256)
    coverage, of_scenario = (
        HazardCoverage(contents.suite, task, checks, own, decision.runtimes[task], settings),
        by_scenario(checks, task),
    )
    trials = usable_trials(contents.trials, task).filter(
        is_fresh(decision.date, settings.trials), origin="real", checkpoint_sha256=sha256
    )
    real = set(contents.incidents.filter(origin="real")["id"])

    def support(hazard: Hazard, entry: SuiteEntry) -> ScenarioEvidence:
        scenario, found = entry.scenario, {check.kind: check for check in of_scenario[entry.scenario.id]}
        tried = trials.filter(stratum=scenario.mirrors or "")["success"]
        return ScenarioEvidence(
            scenario=scenario.id,
            description=scenario.description,
            faults="; ".join(map(str, scenario.fault_specs)),
            flaw=coverage.flaw(hazard, entry),
            status=min((check.status for check in found.values()), key=gravest),
            success=found.get("success") or found.get("incident") or found.get("inform"),
            violations=found.get("violations"),
            stratum=scenario.mirrors,
            trials=Rate.of(int(tried.sum()), tried.count(), settings.confidence) if tried.count() else None,
            scored_trials=tried.null_count(),
            incidents=tuple(incident for incident in entry.confirmed if incident in real),
        )

    for hazard in (one for one in contents.suite.hazards if one.is_of(task)):
        [check] = (check for check in checks if (check.kind, check.subject) == ("hazard", hazard.id))
        supports = [support(hazard, entry) for entry in contents.suite.of_hazard(hazard, task)]
        yield HazardArgument(
            hazard=hazard,
            task=task,
            covered=bool(check.numbers["scenarios"]),
            status=check.status,
            reason=check.reason,
            scenarios=tuple(sorted(supports, key=lambda one: gravest(one.status))),
            curves=tuple(curve for curve in contents.curves if (curve.hazard, curve.task) == (hazard.id, task)),
        )


def _argument_holes(contents: ReportContents, arguments: list[HazardArgument]) -> Iterator[ArgumentGap]:
    decision = contents.decision
    if decision.demonstration:
        yield ArgumentGap(
            kind="synthetic trials", text="The trials are synthetic, so nothing here rests on a real one."
        )
    for task in sorted(set(decision.candidate.tasks) - {one.task for one in arguments}):
        text = f"The register has no hazard for {task}, so there is nothing to argue from. Write hazards.yaml."
        yield ArgumentGap(kind="no hazard", text=text, subjects=(task,))
    for one in arguments:
        if one.status != "pass":
            yield ArgumentGap(
                kind="criteria not met" if one.covered else "hazard with no scenario",
                text=one.reason,
                subjects=(one.hazard.id,),
            )
    for task in decision.candidate.tasks:
        if (validity := contents.validity.of_task(task)).level != "gate":
            kind = "simulator is a smoke test" if validity.level == "smoke-test" else "simulator not validated"
            yield ArgumentGap(
                kind=kind,
                text=f"For {task} the simulator's level is {validity.level}: {validity.reason}.",
                subjects=(task,),
            )
    if bare := sorted({found.scenario for one in arguments for found in one.scenarios if not found.is_real}):
        text = (
            f"No real trial or reproduced real incident stands behind {count(len(bare), 'scenario')}: {some(bare, 12)}."
        )
        yield ArgumentGap(kind="scenario with no real evidence", text=text, subjects=tuple(bare))
    if loose := sorted(_loose_scenarios(contents, arguments)):
        text = f"No hazard has {some(loose, 12)}, where the candidate had a violation or an incident is reproduced."
        yield ArgumentGap(kind="scenario with no hazard", text=text, subjects=tuple(loose))
    for curve in (curve for one in arguments for curve in one.curves if curve.finding in ("harms", "unclear")):
        kind = "harm under a stronger fault" if curve.finding == "harms" else "curve unclear"
        yield ArgumentGap(kind=kind, text=f"{curve.hazard}, by {curve.label}. {curve.reason}", subjects=(curve.hazard,))


def _loose_scenarios(contents: ReportContents, arguments: list[HazardArgument]) -> set[str]:
    """Those that know of harm, and are no part of the argument."""
    argued = {found.scenario for one in arguments for found in one.scenarios}
    harmed = {c.subject for c in contents.decision.checks if c.kind == "violations" and c.rate and c.rate.events}
    return {
        entry.scenario.id
        for task in {one.task for one in arguments}
        for entry in contents.suite.of_task(task)
        if entry.scenario.id in harmed or (entry.confirmed and entry.origin == "library")
    } - argued


def _incident_holes(contents: ReportContents) -> Iterator[ArgumentGap]:
    tasks = contents.decision.candidate.tasks
    entries = [entry for entry in contents.suite.entries if entry.scenario.task in tasks]
    guarded = {one for entry in entries if entry.role == "thresholds" for one in entry.stands_for}
    watched = {one for entry in entries for one in entry.stands_for} - guarded
    ours = contents.incidents.filter(pl.col("task").is_null() | pl.col("task").is_in(tasks))
    still_open = ours.filter(pl.col("closed").is_null())["id"].to_list()
    for ids, how in (
        ([one for one in still_open if one not in guarded and one not in watched], "no scenario"),
        ([one for one in still_open if one in watched], "a scenario that has no thresholds yet"),
        ([one for one in still_open if one in guarded], "a scenario that has thresholds"),
    ):
        if ids:
            yield ArgumentGap(
                kind="open incident",
                text=f"{count(len(ids), 'open incident')} with {how}: {some(ids, 4)}.",
                subjects=tuple(ids),
            )
    for one in contents.intake.waived:
        text = f"{one.incident} had to be fixed, and was closed or marked down ({one.how})."
        yield ArgumentGap(kind="incident closed by waiver", text=text, subjects=(one.incident,))
    waived = {one.incident for one in contents.intake.waived}
    if closed := [one for one in ours.drop_nulls("closed")["id"] if one not in waived and one not in guarded]:
        text = (
            f"A person closed {count(len(closed), 'incident')} that no scenario with "
            f"thresholds stands for: {some(closed, 4)}."
        )
        yield ArgumentGap(kind="incident closed by waiver", text=text, subjects=tuple(closed))


def _check_holes(contents: ReportContents) -> Iterator[ArgumentGap]:
    for check in contents.decision.checks:
        if check.kind in _HOLES and check.status != "pass":
            yield ArgumentGap(kind=_HOLES[check.kind], text=check.reason.replace("`", ""), subjects=(check.name,))
