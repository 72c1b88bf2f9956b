"""From the evidence to a decision."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import ClassVar

import polars as pl

from simgate.fleet.summary import IngestSummary
from simgate.gate.adverse import AdverseRecord, Circumstances
from simgate.gate.checks.adverse import (
    check_earlier_results,
    check_lost_failures,
    check_stray_scenarios,
    check_twins,
    check_weakening,
)
from simgate.gate.checks.check import Check, Verdict, gravest, verdict_of, with_questions
from simgate.gate.checks.evidence import check_coverage, check_errors, check_simulator, check_unconfirmed
from simgate.gate.checks.fleet import check_fleet
from simgate.gate.checks.hazards import HazardCoverage
from simgate.gate.checks.idle import check_idle
from simgate.gate.checks.ingest import check_harm, check_intake, check_unread
from simgate.gate.checks.leaks import TrainingRecord, check_training
from simgate.gate.checks.measurement import (
    check_crashes,
    check_identical,
    check_lighter_bodies,
    check_limits,
    check_reach,
)
from simgate.gate.checks.plugins import TaskEvidence, check_with_plugins
from simgate.gate.checks.probes import check_probes, probe_requests
from simgate.gate.checks.repeats import RepeatSamples, check_repeats
from simgate.gate.checks.scenarios import ScenarioChecks
from simgate.gate.checks.tasks import check_identity, check_task
from simgate.gate.checks.trials import TrialChecks, check_sessions
from simgate.gate.criteria import AcceptanceCriteria, ShippedCriteria
from simgate.gate.history import Attempts, EarlierDecision, History
from simgate.gate.integrity import LedgerIntegrity, check_overrides, check_soundness
from simgate.gate.metric_tests import metric_values
from simgate.gate.outcomes import outcomes_of
from simgate.gate.rates import with_violations
from simgate.gate.sheets import check_sheets, committed_rules
from simgate.gate.trial_series import series_of, usable_trials
from simgate.gate.upgrades import GATE, check_upgrades
from simgate.gate.validity.records import Validity
from simgate.gate.waivers import Waivers
from simgate.identification.pins import LatestFits, PinnedFits
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.lineup import Lineup, Lineups
from simgate.rollout.flat_table import flat_table
from simgate.rollout.runtime import Runtime
from simgate.rollout.table import digest
from simgate.scenarios.suite import Suite
from simgate.system.hashing import hash_value
from simgate.tasks.registry import Specs
from simgate.workspace.registration import Plugin
from simgate.workspace.settings import GateSettings
from simgate.workspace.storage import Record

EXIT_STATUSES = {"ship": 0, "hold": 10, "insufficient": 11}
DEMONSTRATION_EXIT_STATUS = 12


class Today(Record):
    """The date is an input of the gate, so that a cached verdict does not outlive its evidence."""

    date: date


@dataclass(frozen=True)
class GateEvidence:
    lineups: Lineups
    suite: Suite
    runtimes: Mapping[str, Runtime]
    specs: Specs
    own_checks: Mapping[str, Plugin]
    episodes: pl.DataFrame
    trials: pl.DataFrame
    intake: IngestSummary
    fits: LatestFits
    pins: PinnedFits
    standard: AcceptanceCriteria
    shipped: ShippedCriteria
    history: History
    soundness: LedgerIntegrity
    waivers: Waivers
    training: TrainingRecord
    marks: pl.DataFrame
    validity: Validity
    idle: pl.DataFrame
    """The episodes in which nothing was done."""
    repeats: RepeatSamples
    adverse: AdverseRecord
    today: date
    sha256: dict[str, str]
    """Of each file that the above came from, by its path in the workspace."""

    @property
    def gate_version(self) -> int:
        """Of the rules to judge by, which for a restored decision are those that it had."""
        return self.standard.behaviour[GATE]


class Decision(Record):
    format: int = 2
    migrations: ClassVar = {1: with_questions}

    id: str
    """The date, then a hash of all else."""
    date: date
    verdict: Verdict
    demonstration: bool
    """Whether it rests on synthetic trials."""
    candidate: Checkpoint
    baselines: dict[str, Checkpoint]
    """By task, where it has one."""
    checks: tuple[Check, ...]
    """The gravest first."""
    earned: tuple[str, ...]
    """The conditions of the watched scenarios that gain thresholds from this decision."""
    attempts: Attempts
    evidence: str
    """A hash of the date, the inputs and the settings."""
    settings: GateSettings
    runtimes: dict[str, Runtime]
    """By task."""
    digest: str
    inputs: dict[str, str]

    @property
    def exit_status(self) -> int:
        return (
            DEMONSTRATION_EXIT_STATUS if self.demonstration and self.verdict == "ship" else EXIT_STATUSES[self.verdict]
        )

    def as_earlier(self) -> EarlierDecision:
        return EarlierDecision(
            **{name: getattr(self, name) for name in ("id", "evidence", "date", "verdict", "demonstration", "recheck")},
            sha256=self.candidate.sha256,
            tasks=tuple(self.candidate.tasks),
            checks=tuple(check for check in self.checks if check.design or check.kind == "simulator"),
        )

    @property
    def recheck(self) -> bool:
        """Whether the candidate is its own baseline, as the checkpoint in production is."""
        return [one.sha256 for one in self.baselines.values()] == [self.candidate.sha256] * len(self.candidate.tasks)

    @property
    def against(self) -> str:
        return ", ".join(dict.fromkeys(baseline.name for baseline in self.baselines.values()))

    @property
    def engines(self) -> str:
        return ", ".join(dict.fromkeys(runtime.engine for runtime in self.runtimes.values()))

    @property
    def label(self) -> str:
        """The verdict as it is shown anywhere."""
        return f"{self.verdict} (demonstration)" if self.demonstration else self.verdict


def decide(evidence: GateEvidence, settings: GateSettings) -> Decision:
    """`ship` takes every check of every task, so several tasks need no correction for it."""
    lineups = evidence.lineups.tasks
    candidate = evidence.lineups.candidate
    waivers = evidence.waivers
    other_holds = evidence.adverse.other_holds
    checks = [
        *check_weakening(
            evidence.shipped, other_holds, evidence.standard, evidence.specs, waivers, evidence.intake.settled
        ),
        *check_upgrades([old.behaviour for old in evidence.shipped.standards], evidence.standard.behaviour),
        *check_soundness(evidence.soundness, waivers),
        *check_overrides(evidence.lineups),
        *check_identity(evidence.lineups),
        *check_sheets(evidence.trials, candidate.sha256, evidence.intake.last_unrun, waivers),
        *check_training(evidence.training, evidence.marks, evidence.episodes, evidence.trials),
    ]
    key = hash_value([str(evidence.today), evidence.sha256, settings.model_dump(mode="json")])[:32]
    history = evidence.history.before(key, candidate.tasks)
    earned = []
    for lineup in lineups:
        of_task, conditions = _check_task(evidence, lineup, history, settings)
        checks += (check.on(lineup.task, named=len(lineups) > 1) for check in of_task)
        earned += conditions
    checks += check_coverage(evidence.suite)
    checks += check_unconfirmed(evidence.suite, waivers)
    checks += check_intake(evidence.intake, candidate)
    demonstration = any(evidence.validity.of_task(lineup.task).synthetic for lineup in lineups)
    baselines = {lineup.task: lineup.baseline for lineup in lineups if lineup.baseline}
    if evidence.gate_version >= 2:
        checks += _check_bad_news(evidence, checks, baselines, demonstration)
    verdict = verdict_of(checks)
    decision = Decision(
        id="",
        date=evidence.today,
        verdict=verdict,
        demonstration=demonstration,
        candidate=candidate,
        baselines=baselines,
        checks=tuple(sorted(checks, key=lambda check: gravest(check.status))),
        earned=tuple(earned) if verdict == "ship" and not demonstration else (),
        attempts=history.attempts(candidate.sha256, demonstration, settings.confidence),
        evidence=key,
        settings=settings,
        runtimes=dict(evidence.runtimes),
        digest=digest(evidence.episodes),
        inputs=evidence.sha256,
    )
    return decision.model_copy(update={"id": f"{evidence.today}-{hash_value(decision.model_dump(mode='json'))[:12]}"})


def _check_bad_news(
    evidence: GateEvidence, checks: Sequence[Check], baselines: Mapping[str, Checkpoint], demonstration: bool
) -> list[Check]:
    """Check what may count against the candidate, and what has. `checks` are all the decision's others."""
    adverse = evidence.adverse
    waivers = evidence.waivers
    sha256 = evidence.lineups.candidate.sha256
    family = [sha256, *adverse.twins]
    circumstances = Circumstances(evidence.suite, evidence.standard, baselines, evidence.runtimes)
    return [
        *check_unread(evidence.intake, family),
        *check_harm(evidence.intake, family, waivers),
        *check_stray_scenarios(adverse, waivers),
        *check_lost_failures(adverse, evidence.shipped, evidence.standard, waivers),
        *check_earlier_results(adverse, checks, circumstances, waivers, evidence.intake.closed, sha256, demonstration),
    ]


def _check_measurements(
    evidence: GateEvidence, lineup: Lineup, episodes: pl.DataFrame, settings: GateSettings
) -> Iterator[Check]:
    """Check that one task's episodes are evidence at all."""
    task = lineup.task
    entries = evidence.suite.of_task(task)
    waivers = evidence.waivers
    yield from check_repeats(evidence.repeats, lineup)
    yield from check_crashes(lineup, episodes, waivers)
    yield from check_idle(entries, evidence.idle.filter(task=task), waivers, settings)
    yield from check_identical(entries, lineup.candidate, episodes, waivers)
    yield from check_lighter_bodies(entries, evidence.specs[task])
    yield from check_limits(task, evidence.runtimes[task], settings, waivers)


def _check_task(
    evidence: GateEvidence, lineup: Lineup, history: History, settings: GateSettings
) -> tuple[list[Check], list[str]]:
    """And the conditions that a `ship` would give thresholds."""
    task, sha256, suite = lineup.task, lineup.candidate.sha256, evidence.suite
    runtime, validity, entries = evidence.runtimes[task], evidence.validity.of_task(task), suite.of_task(task)
    episodes, trusted = with_violations(evidence.episodes.filter(task=task), settings), validity.level == "gate"
    outcomes, trials = outcomes_of(episodes), usable_trials(evidence.trials, task).filter(checkpoint_sha256=sha256)
    in_simulation = ScenarioChecks(suite, outcomes, lineup, settings, trusted, metric_values(episodes, entries))
    earlier = history.failed_looks({sha256, *trials["recorded_sha256"].drop_nulls()}, task, validity.synthetic)
    on_hardware = TrialChecks(
        settings,
        trusted,
        earlier,
        len(lineup.candidate.tasks),
        validity.synthetic,
        committed_rules(trials, settings.trials),
    )
    checks = [
        *in_simulation,
        *check_reach(entries, evidence.specs[task], lineup.candidate, episodes),
        *check_probes(probe_requests(suite, lineup, runtime, settings), outcomes, episodes, runtime, settings),
        *on_hardware.checks(series_of(trials, entries, evidence.today, settings.trials, episodes)),
        check_simulator(validity, settings.trials),
        *check_task(lineup, evidence.specs[task], runtime, entries),
        *check_fleet(evidence.fits, evidence.pins, entries, task),
        *check_errors(episodes),
    ]
    if evidence.gate_version >= 2:
        checks += _check_measurements(evidence, lineup, episodes, settings)
        checks += check_twins(evidence.adverse, usable_trials(evidence.trials, task), settings.trials, evidence.waivers)
        checks += check_sessions(trials, settings.trials)
    own = episodes.filter(use="gate", checkpoint_sha256=sha256)
    checks += HazardCoverage(suite, task, checks, own, runtime, settings).checks()
    show = partial(_shown_to_plugins, evidence, lineup, episodes, trials)
    checks += check_with_plugins(evidence.standard.plugins, evidence.own_checks, show)
    return checks, in_simulation.earned()


def _shown_to_plugins(
    evidence: GateEvidence, lineup: Lineup, episodes: pl.DataFrame, trials: pl.DataFrame
) -> TaskEvidence:
    def of(checkpoint: Checkpoint | None) -> pl.DataFrame:
        judged = episodes.filter(use="gate", checkpoint_sha256=checkpoint.sha256 if checkpoint else "")
        return flat_table(judged, {lineup.task: evidence.specs[lineup.task]})

    shown_trials = trials.select("time", "robot", "stratum", "origin", "success", "scores", "notes")
    return TaskEvidence(lineup.task, lineup.candidate.name, of(lineup.candidate), of(lineup.rival), shown_trials)
